"""Where a network trains: on CUDA if its steps are heavy enough to gain from it.

The work of a step is counted, not timed, so a seeded run always makes the same choice on one machine.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.flop_counter import FlopCounterMode

from advopt.divergence.checks import check_option
from advopt.divergence.neural.data import EventData
from advopt.divergence.neural.discriminator import Discriminator
from advopt.errors import InputError

Choice = Literal["auto", "cpu", "cuda"]

VARIABLE = "ADVOPT_DEVICE"  # not an argument, since a run may be continued on another machine
COUNTED_EVENTS = 16  # enough to tell how full lists of particles are
VALUE_COST = 250  # operations that take a CPU as long as one kept value does; see benchmarks/devices.py
CUDA_WORK = 2.5e8  # from here, a GPU repays its start within a fit, against one thread; likewise measured


def requested_device() -> str:
    """What the user asks for: "auto", "cpu" or "cuda"."""
    choice = os.environ.get(VARIABLE) or "auto"
    check_option(VARIABLE, choice, Choice)
    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError(f"{VARIABLE} is 'cuda', but torch {torch.__version__} finds no CUDA device")
    return choice


def choose_device(model: Discriminator, data: EventData) -> str:
    """Where a prepared model should train on these events."""
    if (choice := requested_device()) != "auto":
        return choice
    least = CUDA_WORK * torch.get_num_threads() ** 0.5  # threads share so small a step poorly
    return "cuda" if torch.cuda.is_available() and step_work(model, data) >= least else "cpu"


def step_work(model: Discriminator, data: EventData) -> float:
    """The arithmetic of a batch's forward pass, with a charge for each value kept for the backward pass."""
    sample, training = data.training.thinned(COUNTED_EVENTS).events.to(model.device), model.training
    weights, kept = {weight.untyped_storage().data_ptr() for weight in model.parameters()}, []

    def keep(tensor: Tensor) -> None:
        if tensor.untyped_storage().data_ptr() not in weights:
            kept.append(tensor.numel())

    with FlopCounterMode(display=False) as counter, saved_tensors_hooks(keep, torch.clone):
        model.eval().network(sample)
    model.train(training)
    per_event = (counter.get_total_flops() + VALUE_COST * sum(kept)) / len(sample)
    return per_event * min(data.batch_size, len(data.training.events))


@contextmanager
def seeded(device: str, seed: int) -> Iterator[None]:
    """Seeds one device's generator, and restores it afterwards. For the CPU, no GPU is touched."""
    with torch.random.fork_rng(devices=[0] if device == "cuda" else []):
        (torch.cuda.default_generators[0] if device == "cuda" else torch.default_generator).manual_seed(seed)
        yield


@contextmanager
def exact(device: str) -> Iterator[None]:
    """Convolutions in full float32 and with repeatable results, neither of which is cuDNN's default."""
    with ExitStack() as stack:
        if device == "cuda":
            stack.enter_context(
                torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
            )
        yield
