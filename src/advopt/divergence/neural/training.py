"""The one place where a Trainer is built and a network is trained."""

import logging
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import Tensor

from advopt.divergence.neural.data import EventData
from advopt.divergence.neural.discriminator import Discriminator
from advopt.divergence.scaling import Scaler, in_chunks
from advopt.errors import InputError


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def check_model(model: Discriminator, event_shape: tuple[int, ...]) -> None:
    """Refuse a discriminator that cannot take these events, before any is simulated."""
    if not isinstance(model, Discriminator):
        raise InputError(f"the model must be an instance of a Discriminator subclass, got {model!r}")
    with torch.random.fork_rng(devices=[]):
        deepcopy(model).prepare(Scaler(event_shape), outputs=3, classify=False)


def train(
    model: Discriminator, data: EventData, callbacks: Sequence[Callback], *, steps: int, seed: int
) -> Discriminator:
    """A trained copy of the model, in evaluation mode. A model that was trained before goes on from there."""
    model = deepcopy(model).train()
    with _quiet(), torch.random.fork_rng(), torch.inference_mode(False), torch.enable_grad():
        torch.manual_seed(seed)
        trainer = Trainer(
            accelerator=device(),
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
    model.trainer = None  # the trainer holds the training events
    return model.to(device()).eval()


def predict(model: Discriminator, events: np.ndarray) -> Tensor:
    """The outputs for events in their own units, on the CPU."""
    return in_chunks(lambda chunk: model(chunk.to(model.device)).cpu(), events)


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
