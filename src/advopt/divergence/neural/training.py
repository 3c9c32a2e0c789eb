"""The one place where a Trainer is built and a network is trained."""

import logging
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from advopt.divergence.neural.data import EventData
from advopt.divergence.neural.devices import choose_device, exact, requested_device, seeded
from advopt.divergence.neural.discriminator import Discriminator, checked_model
from advopt.divergence.scaling import Scaler, in_chunks


def check_model(model: Discriminator, event_shape: tuple[int, ...]) -> None:
    """Refuse a discriminator that cannot take these events, or a missing device, before any is simulated."""
    requested_device()
    with seeded("cpu", 0):
        deepcopy(checked_model(model)).prepare(Scaler(event_shape), outputs=3, classify=False)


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
    with torch.inference_mode(False), torch.enable_grad(), seeded("cpu", seed):
        model = deepcopy(model).train()
        model.prepare_for(data)
        device = device or choose_device(model, data)
        with seeded("cuda", seed) if device == "cuda" else nullcontext(), exact(device), _quiet():
            _fit(model, data, callbacks, steps, device)
        return model.to(device).eval()  # Lightning leaves it on the CPU


def predict(model: Discriminator, events: np.ndarray) -> Tensor:
    """The outputs for events in their own units, on the CPU."""
    with exact(model.device.type):
        return in_chunks(lambda chunk: model(chunk.to(model.device)).cpu(), events)


def _fit(
    model: Discriminator, data: EventData, callbacks: Sequence[Callback], steps: int, device: str
) -> None:
    trainer = Trainer(
        accelerator=device,
        devices=1,
        plugins=[LightningEnvironment()],  # or a batch job's variables make Lightning look for a cluster
        callbacks=list(callbacks),
        max_steps=steps,
        max_epochs=-1,
        limit_val_batches=0,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    try:
        trainer.fit(model, datamodule=data)
    except SystemExit as stop:  # Lightning's answer to Ctrl-C, and to SIGTERM, where its status is 0
        cause = stop.__context__
        if trainer.received_sigterm and not isinstance(cause, KeyboardInterrupt):
            raise SystemExit(128 + signal.SIGTERM) from None
        raise KeyboardInterrupt(*cause.args if cause else ()) from None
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
