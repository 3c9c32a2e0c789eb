"""The one place where a Trainer is built and a network is trained."""

import logging
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from copy import deepcopy

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers.logger import DummyLogger
from torch import Tensor

from advopt.data.samples import Samples
from advopt.divergence.neural.callbacks import CapacitySchedule
from advopt.divergence.neural.data import EventData, TwoSamples
from advopt.divergence.neural.devices import choose_device, exact, requested_device, seeded
from advopt.divergence.neural.discriminator import Discriminator, checked_model
from advopt.divergence.neural.options import SWITCHES, TrainerOptions
from advopt.divergence.scaling import Scaler, in_chunks
from advopt.errors import InputError

TRIAL_EVENTS = 16  # a few for each side of a classifier
_OPTIONS: ContextVar[TrainerOptions | None] = ContextVar("trainer options", default=None)


@contextmanager
def training_with(options: TrainerOptions) -> Iterator[None]:
    """Every network that is trained meanwhile gets these options, whichever method or family trains it."""
    token = _OPTIONS.set(options)
    try:
        yield
    finally:
        _OPTIONS.reset(token)


def check_model(model: Discriminator, event_shape: tuple[int, ...]) -> None:
    """Refuse a discriminator that cannot take these events, or a missing device, before any is simulated."""
    requested_device()
    with seeded("cpu", 0):
        deepcopy(checked_model(model)).prepare(Scaler(event_shape), outputs=3, classify=False)
    if (options := _OPTIONS.get()) and options.given:
        _try_out(options, model, event_shape)


def _try_out(options: TrainerOptions, model: Discriminator, event_shape: tuple[int, ...]) -> None:
    """One step on made-up events, which the user's callbacks, loggers and profiler do not see."""
    unseen = {"callbacks": None, "profiler": None, "logger": DummyLogger() if options.logs else None}
    brief = {"limit_val_batches": 1 if options.monitored else None, "min_steps": None, "min_epochs": None}
    brief |= dict.fromkeys([*SWITCHES, "val_check_interval", "check_val_every_n_epoch"])
    logged: set[str] = set()
    watcher = LambdaCallback(on_train_end=lambda trainer, _: logged.update(trainer.callback_metrics))
    events = np.random.default_rng(0).uniform(0.5, 1.5, (TRIAL_EVENTS, *event_shape))
    p, q = map(Samples, np.split(events, 2))
    data = TwoSamples((p, p), (q, q))
    try:
        with _quiet():
            _trainer(options, model, data, [], steps=1, device="cpu")
        with training_with(TrainerOptions(options.given | unseen | brief)):
            train(model, data, [CapacitySchedule(), watcher], steps=1, seed=0)
    except Exception as error:
        raise InputError(f"trainer: a trial step with these options failed: {error}") from error
    if missing := sorted(options.monitored - logged):
        raise InputError(f"trainer: a callback monitors {missing[0]!r}, but only {sorted(logged)} are logged")


def train(
    model: Discriminator,
    data: EventData,
    callbacks: Sequence[Callback],
    *,
    steps: int,
    seed: int,
    device: str | None = None,
) -> Discriminator:
    """A trained copy of the model, in evaluation mode. A model that was trained before goes on from there.

    It trains on `device`, by default the one that suits it, and stays there.
    """
    options = _OPTIONS.get() or TrainerOptions()
    with torch.inference_mode(False), torch.enable_grad(), seeded("cpu", seed):
        model = deepcopy(model).train()
        model.prepare_for(data)
        device = device or options.device or choose_device(model, data)
        with seeded("cuda", seed) if device == "cuda" else nullcontext(), exact(device), _quiet():
            _fit(options, model, data, callbacks, steps, device)
        return model.to(device).eval()  # Lightning leaves it on the CPU


def predict(model: Discriminator, events: np.ndarray) -> Tensor:
    """The outputs for events in their own units, on the CPU."""
    with exact(model.device.type):
        return in_chunks(lambda chunk: model(chunk.to(model.device)).cpu(), events)


def _trainer(
    options: TrainerOptions,
    model: Discriminator,
    data: EventData,
    callbacks: Sequence[Callback],
    steps: int,
    device: str,
) -> Trainer:
    validates = bool(options.loggers) and type(model).validation_step is not Discriminator.validation_step
    arguments = options.arguments(steps, len(data.train_dataloader()), validates)
    arguments.update(accelerator=device, callbacks=[*callbacks, *options.callbacks])
    return Trainer(**arguments)


def _fit(
    options: TrainerOptions,
    model: Discriminator,
    data: EventData,
    callbacks: Sequence[Callback],
    steps: int,
    device: str,
) -> None:
    options.reset_callbacks()
    trainer = _trainer(options, model, data, callbacks, steps, device)
    # As after a checkpoint, loggers count on from the earlier fits. `global_step` still starts at zero.
    trainer.fit_loop.epoch_loop.on_load_checkpoint({"_batches_that_stepped": options.steps})
    try:
        trainer.fit(model, datamodule=data)
    except SystemExit as stop:  # Lightning's answer to Ctrl-C, and to SIGTERM, where its status is 0
        cause = stop.__context__
        if trainer.received_sigterm and not isinstance(cause, KeyboardInterrupt):
            raise SystemExit(128 + signal.SIGTERM) from None
        raise KeyboardInterrupt(*cause.args if cause else ()) from None
    options.steps += trainer.global_step
    model.trainer = data.trainer = None  # the trainer holds the events on the device


@contextmanager
def _quiet() -> Iterator[None]:
    """Without Lightning's banners and advice, which would repeat for each of many short fits."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
