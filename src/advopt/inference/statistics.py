"""Learnt statistics to plain arrays and back. Only classes that are listed here are ever built from a file.

The array `layout` is JSON that describes each channel's modules. The others are their `state_dict()`s.
"""

import json
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from advopt.divergence.neural.devices import seeded
from advopt.divergence.neural.discriminator import CNN, MLP, Discriminator, checked_model
from advopt.divergence.neural.particle_network import ParticleNetwork
from advopt.divergence.scaling import Scaler
from advopt.emulators.fitted import within
from advopt.errors import StoreError
from advopt.result.statistics import Statistics
from advopt.summaries.bases import Basis
from advopt.summaries.score import Score

FORMAT_VERSION = 1
BASES = {kind.__name__: kind for kind in Basis.__subclasses__()}
NETWORKS = {kind.__name__: kind for kind in (Discriminator, MLP, CNN, ParticleNetwork)}
TOLERANCE = 1e-3  # of a rebuilt network's outputs, which are of order one; CPUs differ by far less


def recorded(scores: Sequence[Score | None]) -> Statistics:
    layout = {"format_version": FORMAT_VERSION, "channels": [score and _layout(score) for score in scores]}
    arrays = {"layout": np.array(json.dumps(layout, default=lambda value: np.asarray(value).tolist()))}
    for number, score in enumerate(scores):
        for name, tensor in (score.state_dict() if score else {}).items():
            if isinstance(tensor, Tensor):  # NumPy lacks bfloat16
                plain = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
                arrays[f"{number}.{name}"] = plain.numpy().copy()
    return Statistics(arrays, list(scores))


def restored(statistics: Statistics) -> list[Score | None]:
    try:
        layout = json.loads(str(statistics.arrays["layout"]))
        if (version := layout["format_version"]) != FORMAT_VERSION:
            raise StoreError(f"the statistic has format {version}; this advopt reads format {FORMAT_VERSION}")
        with torch.inference_mode(False), seeded("cpu", 0):
            state = {name: torch.tensor(a) for name, a in statistics.arrays.items() if name != "layout"}
            return [
                own and _score(own, within(state, str(number)), statistics.model)
                for number, own in enumerate(layout["channels"])
            ]
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise StoreError(f"the stored statistic is damaged: {type(error).__name__}: {error}") from None


def _layout(score: Score) -> dict[str, Any]:
    return {
        "names": score.names,
        "columns": score.columns,
        "event_shape": score.scaler.event_shape,
        "bases": list(map(_basis_layout, score.bases)),
        "networks": list(map(_network_layout, score.networks)),
    }


def _score(layout: Mapping[str, Any], state: Mapping[str, Tensor], model: Discriminator | None) -> Score:
    scaler = Scaler(layout["event_shape"])
    scaler.load_state_dict(within(state, "scaler"))
    bases = [_basis(own, within(within(state, "bases"), str(i))) for i, own in enumerate(layout["bases"])]
    networks = [
        _network(own, within(within(state, "networks"), str(i)), scaler, model)
        for i, own in enumerate(layout["networks"])
    ]
    return Score(scaler, bases, networks, state["weight"], state["bias"], layout["names"], layout["columns"])


def _basis_layout(basis: nn.Module) -> dict[str, Any]:
    return {
        "class": type(basis).__name__,
        "numbers": {name: value for name, value in vars(basis).items() if type(value) is int},
        "bases": {name: _basis_layout(part) for name, part in basis.named_children()},
    }


def _basis(layout: Mapping[str, Any], state: Mapping[str, Tensor]) -> Basis:
    """Its constructor would fit it to events, so its attributes are set instead."""
    basis = object.__new__(BASES[layout["class"]])
    Basis.__init__(basis)
    parts = {name: _basis(own, within(state, name)) for name, own in layout["bases"].items()}
    tensors = {name: tensor for name, tensor in state.items() if "." not in name}
    for name, value in (layout["numbers"] | parts | tensors).items():
        setattr(basis, name, value)
    return basis


def _network_layout(model: Any) -> dict[str, Any]:
    supplied = type(model) in NETWORKS.values()
    return {
        "class": type(model).__name__,
        "arguments": dict(model.hparams) if supplied else None,
        "outputs": model.outputs,
        "probe": _probe(model).tolist(),
    }


def _network(
    layout: Mapping[str, Any], state: Mapping[str, Tensor], scaler: Scaler, model: Discriminator | None
) -> Discriminator:
    name = layout["class"]
    if layout["arguments"] is not None:
        model = NETWORKS[name](**layout["arguments"])
    elif model is None:
        raise StoreError(
            f"the statistic holds networks of your class {name}, and only their weights are stored. "
            f"Repeat the finished call, or use Result.load(path, model={name}(...))"
        )
    network = deepcopy(checked_model(model))
    network.prepare(scaler, layout["outputs"], classify=False)
    try:
        network.load_state_dict(
            state, strict=False
        )  # extra state is not stored; the probe tells if it counts
        same = torch.allclose(_probe(network.eval()), torch.tensor(layout["probe"]), TOLERANCE, TOLERANCE)
    except RuntimeError:
        same = False
    if not same:
        raise StoreError(
            f"with the stored weights, this {type(model).__name__} does not give the outputs of the run's "
            f"{name}. It must have the same arguments, and keep all its tensors as parameters or buffers"
        )
    return network


@torch.no_grad()
def _probe(model: Discriminator) -> Tensor:
    """The outputs for two made-up events."""
    shape = (2, *model.scaler.event_shape)
    return model.network(torch.arange(math.prod(shape)).view(shape) % 7 / 7).float()
