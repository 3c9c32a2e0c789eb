"""A user's Trainer options, for all the short fits of a run."""

import inspect
from collections.abc import Mapping, Sequence
from copy import deepcopy
from difflib import get_close_matches
from typing import Any

import torch
from lightning.fabric.plugins import ClusterEnvironment
from lightning.pytorch import Callback, Trainer, callbacks
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment

from advopt.errors import InputError

DEFAULTS = {name: argument.default for name, argument in inspect.signature(Trainer).parameters.items()}
UNSET = {"precision": (32, "32", "32-true"), "devices": (1, "1"), "max_epochs": (-1,), "logger": (True,)}
"""Other ways to write what a run does anyway."""
DEVICES = {"cpu": "cpu", "cuda": "cuda", "gpu": "cuda"}

ONE_DEVICE = "a run's networks train in this process, on one device; choose a GPU with CUDA_VISIBLE_DEVICES"
ONE_BATCH = "the capacity schedule and early stopping count one step per batch"
UNTRAINED = "the fit needs trained networks; to shorten their training, set max_steps"
REFUSED = {
    **dict.fromkeys(("devices", "num_nodes", "strategy", "sync_batchnorm"), ONE_DEVICE),
    **dict.fromkeys(("fast_dev_run", "overfit_batches"), UNTRAINED),
    "accumulate_grad_batches": ONE_BATCH,
    "max_time": "a seeded run must be repeatable; set max_steps",
    "barebones": "a run's Trainers already leave out what you do not ask for",
}
REFUSED_CALLBACKS = {
    callbacks.GradientAccumulationScheduler: ONE_BATCH,
    callbacks.BatchSizeFinder: "a run chooses the batch size from the events",
    callbacks.LearningRateFinder: "it would search again in each fit; set the discriminator's learning_rate",
}
LOGGING_CALLBACKS = callbacks.LearningRateMonitor, callbacks.DeviceStatsMonitor
SWITCHES = {
    "enable_checkpointing": callbacks.Checkpoint,
    "enable_progress_bar": callbacks.ProgressBar,
    "enable_model_summary": callbacks.ModelSummary,
}
"""Each is off, unless there is a callback of its kind."""
VALIDATING = {"limit_val_batches", "val_check_interval", "check_val_every_n_epoch", "num_sanity_val_steps"}
LEARNING = {"precision", "gradient_clip_val", "gradient_clip_algorithm", "limit_train_batches"}
LEARNING |= {"max_steps", "min_steps", "max_epochs", "min_epochs"}
"""These change what a network learns, and not only where it trains or what is shown."""


class TrainerOptions:
    """Checks the arguments of `Trainer`, and completes them for each fit.

    Args:
        logged: Whether the run has a logger of its own, which `log_to` adds later.

    Attributes:
        given: The options that differ from the defaults.
        device: The one that was asked for, if any.
        steps: Taken in all fits so far. The loggers count on from there.
    """

    def __init__(self, options: Mapping[str, Any] | None = None, logged: bool = False) -> None:
        self.given = given = _given({} if options is None else options)
        self.callbacks: list[Callback] = _listed(given, "callbacks", Callback)
        self.loggers: list[Logger] = _listed(given, "logger", Logger)
        self.logs = bool(self.loggers) or (logged and given.get("logger") is not False)
        self.device, self.steps = _device(given.get("accelerator")), 0
        for callback in self.callbacks:
            title = type(callback).__name__
            for cause in (cause for kind, cause in REFUSED_CALLBACKS.items() if isinstance(callback, kind)):
                raise InputError(f"trainer: the callback {title} cannot be used: {cause}")
            if isinstance(callback, LOGGING_CALLBACKS) and not self.logs:
                raise InputError(f"trainer: {title} needs a `logger`, or the run a `directory`")
        self.monitored = {name for c in self.callbacks if (name := getattr(c, "monitor", None))}
        self._states = [deepcopy(callback.state_dict()) for callback in self.callbacks]

    def identity(self) -> list[tuple[str, Any]]:
        """What a stored run is tied to."""
        return sorted((name, value) for name, value in self.given.items() if name in LEARNING)

    def log_to(self, logger: Logger) -> None:
        """Add the run's own logger, unless logging is turned off."""
        self.loggers += [logger] if self.logs else []

    def reset_callbacks(self) -> None:
        """Each fit is of another network or other events, so an earlier best loss must not stop it."""
        for callback, state in zip(self.callbacks, self._states, strict=True):
            if state:
                callback.load_state_dict(deepcopy(state))

    def arguments(self, steps: int, batches: int, validates: bool) -> dict[str, Any]:
        """For a fit of at most `steps` steps, with `batches` in an epoch. It adds its device and callbacks.

        Args:
            validates: Whether the model has a validation step of its own, which should then run.
        """
        given, plugins = self.given, _as_list(self.given.get("plugins"))
        if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
            plugins.append(LightningEnvironment())  # or a batch job's variables make Lightning seek a cluster
        defaults = {
            "max_epochs": -1,
            "limit_val_batches": None if validates or self.monitored or VALIDATING & set(given) else 0,
            # A number of steps counts across epochs, which can be as short as one batch.
            "check_val_every_n_epoch": None if isinstance(given.get("val_check_interval"), int) else 1,
            "num_sanity_val_steps": 0,
            **{name: any(isinstance(c, kind) for c in self.callbacks) for name, kind in SWITCHES.items()},
        }
        # The schedules of a fit run up to `max_steps`, so that must be where it ends.
        steps = min(steps, given.get("max_steps", steps), batches * given.get("max_epochs", steps))
        return (
            defaults
            | given
            | {
                "devices": 1,
                "plugins": plugins,
                "logger": self.loggers or False,
                "max_steps": steps,
            }
        )


def _given(options: Any) -> dict[str, Any]:
    if not isinstance(options, Mapping):
        raise InputError(
            "`trainer` takes the arguments of a Trainer as a dict, such as {'max_steps': 200}, since a run "
            f"builds one for each network; got {options!r:.80}"
        )
    for name in (name for name in options if name not in DEFAULTS):
        guesses = get_close_matches(str(name), DEFAULTS, n=1)
        raise InputError(
            f"trainer: there is no option {name!r}" + "".join(f"; did you mean {g!r}?" for g in guesses)
        )
    given = {
        name: value
        for name, value in options.items()
        if value not in (None, [], DEFAULTS[name], *UNSET.get(name, ()))
    }
    for name in (name for name in given if name in REFUSED):
        raise InputError(f"trainer: {name}={given[name]!r} cannot be used: {REFUSED[name]}")
    for name in (name for name in ("max_steps", "max_epochs") if name in given):
        if type(given[name]) is not int or given[name] < 1:
            raise InputError(f"trainer: {name} must be a whole number of at least 1, got {given[name]!r}")
    if (batches := given.get("limit_train_batches", 1)) == 0 or (isinstance(batches, float) and batches < 1):
        raise InputError(
            "trainer: limit_train_batches must be a whole number of at least 1: an epoch may have only one"
        )
    if given.get("precision", "16-mixed") not in ("16-mixed", "bf16-mixed", 16, "16", "bf16"):
        raise InputError(
            f"trainer: precision={given['precision']!r} cannot be used: the networks keep float32 weights, "
            "so choose '32-true', 'bf16-mixed' or '16-mixed'"
        )
    return given


def _as_list(value: Any) -> list[Any]:
    return (
        list(value)
        if isinstance(value, Sequence) and not isinstance(value, str)
        else [value]
        if value
        else []
    )


def _listed(given: Mapping[str, Any], name: str, kind: type) -> list[Any]:
    items = _as_list(given.get(name))
    for item in (item for item in items if not isinstance(item, kind)):
        raise InputError(
            f"trainer: `{name}` takes instances of lightning.pytorch's {kind.__name__}, got {item!r}"
        )
    return items


def _device(accelerator: Any) -> str | None:
    if accelerator not in (None, *DEVICES):
        raise InputError(f"trainer: the accelerator is 'auto', 'cpu' or 'cuda', got {accelerator!r}")
    if DEVICES.get(accelerator) == "cuda" and not torch.cuda.is_available():
        raise InputError(f"trainer: the accelerator is {accelerator!r}, but torch finds no CUDA device")
    return DEVICES.get(accelerator)
