"""The learnt statistic as a user gets it: a module from events to their scores, ∂ log p(x | θ) / ∂θ."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from advopt.data.samples import Samples
from advopt.divergence.scaling import CHUNK_VALUES, Scaler
from advopt.summaries.bases import FEATURES
from advopt.summaries.statistic import Statistic


class Score(nn.Module):
    """From n events in their own units to (n, len(names)). It is linear in the bases' and networks' outputs.

    Its weights are frozen, and it stays in evaluation mode inside a module that trains.

    Attributes:
        names: The parameter of each output.
        columns: The names of the observed columns, if they had any, in the order that a tensor must have.
    """

    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        scaler: Scaler,
        bases: Sequence[nn.Module],
        networks: Sequence[nn.Module],
        weight: Tensor,
        bias: Tensor,
        names: Sequence[str],
        columns: Sequence[str] | None,
    ) -> None:
        super().__init__()
        self.scaler, self.bases, self.networks = scaler, nn.ModuleList(bases), nn.ModuleList(networks)
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)
        self.names, self.columns = list(names), list(columns) if columns else None
        self.requires_grad_(False).eval()

    @classmethod
    def of(
        cls, statistic: Statistic, matrix: Tensor, offset: Tensor, observed: Samples, names: Sequence[str]
    ) -> "Score":
        """`statistic(events) @ matrix + offset`, for events laid out as the observed ones."""
        linears = [(fit.origin, fit.mean) for _, fit in statistic.fits]
        networks = []
        if statistic.network:
            pair, fit = statistic.network
            linears += [(origin + fit.origin, fit.mean / len(pair.models)) for origin in pair.origins]
            networks = [m if m.device.type == "cpu" else deepcopy(m).cpu() for m in pair.models]
        linears.append((torch.zeros(0), torch.zeros(0, len(matrix))))  # there may be no others
        origin, weight = (torch.cat(parts).double() for parts in zip(*linears, strict=True))
        scaler, bases = deepcopy((statistic.scaler, [basis for basis, _ in statistic.fits]))
        return cls(
            scaler,
            bases,
            networks,
            weight @ matrix,
            offset - origin @ weight @ matrix,
            names,
            observed.columns,
        )

    def forward(self, events: Any) -> Tensor:
        """Events take any form that observed ones do. A tensor, or a dict of them, keeps its graph."""
        values = self._tensor(events).to(self.weight.device)
        size = max(CHUNK_VALUES // max(math.prod(values.shape[1:]), FEATURES), 1)
        with torch.autocast(values.device.type, enabled=False):
            return torch.cat([self._scores(chunk) for chunk in values.split(size)]).to(values.dtype)

    def _scores(self, events: Tensor) -> Tensor:
        scaled = self.scaler(events)
        features = [*(basis(scaled) for basis in self.bases), *(network(events) for network in self.networks)]
        joined = torch.cat([scaled.new_zeros(len(events), 0), *features], dim=1)
        return torch.addmm(self.bias, joined.to(self.weight.dtype), self.weight)

    def _tensor(self, events: Any) -> Tensor:
        shape = self.scaler.event_shape
        if isinstance(events, Mapping) and self.columns:
            columns = [events.get(name) for name in self.columns]
            if len(tensors := [c for c in columns if isinstance(c, Tensor) and c.ndim == 1]) == len(columns):
                events = torch.stack(tensors, dim=1)
        if isinstance(events, Tensor) and events.ndim:
            events = events[:, None] if events.ndim == 1 else events
            if events.shape[1:] == shape:
                return events if events.dtype == torch.float64 else events.float()
        layout = Samples(np.zeros((0, *shape)), columns=self.columns)
        return torch.from_numpy(Samples.of(events, allow_empty=True).matching(layout).values.copy())

    def train(self, mode: bool = True) -> Self:
        return super().train(False)
