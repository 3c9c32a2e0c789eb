"""Brings events in any units to the scale of one."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from advopt.data import lists
from advopt.data.images import is_image

LINEAR_RANGE = 4.0  # beyond this many spreads from the median, the scale is logarithmic
QUANTILE_VALUES = 1 << 18  # about this many values are read to find medians and spreads
CHUNK_VALUES = 1 << 20  # `in_chunks` handles about this many values at a time, which stays in cache
LIST_EVENTS = 16_384  # lists from which a particle's features are measured


class Scaler(nn.Module):
    """Centres and scales each column, channel of an image or feature of a particle, and gives float32.

    Values are first clipped to the range seen in `fit`, so that no outlier is extrapolated.
    """

    centre: Tensor
    spread: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, event_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.event_shape = tuple(event_shape)
        shape = (*event_shape[:-2], 1, 1) if is_image(event_shape) else event_shape
        if lists.is_list(event_shape):
            shape = (event_shape[-1] - 1,)
        for name in ("centre", "spread", "low", "high"):
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    @classmethod
    def fit(cls, events: np.ndarray) -> "Scaler":
        scaler = cls(events.shape[1:])
        if lists.is_list(scaler.event_shape):
            if len(particles := lists.unpack(events[:: -(-len(events) // LIST_EVENTS)])[2]) == 0:
                particles = np.zeros((1, scaler.centre.numel()))
            events = particles
        grouped = events.reshape(len(events), scaler.centre.numel(), -1)
        enough = max(QUANTILE_VALUES // events[0].size, 1024 // grouped.shape[2], 16)
        values = grouped[:: max(len(events) // enough, 1)].transpose(1, 0, 2).reshape(grouped.shape[1], -1)
        below, centre, above = np.quantile(values.astype(np.float64), [0.16, 0.5, 0.84], axis=1)
        low, high = grouped.min(axis=(0, 2)), grouped.max(axis=(0, 2))
        spread = (above - below) / 2
        for column in np.flatnonzero(spread == 0):  # mostly one value: measure the others
            others = np.abs(values[column] - centre[column])
            spread[column] = (
                np.median(others[others > 0]) if others.any() else high[column] - low[column] or 1
            )
        for name, array in {"centre": centre, "spread": spread, "low": low, "high": high}.items():
            getattr(scaler, name).view(-1).copy_(torch.from_numpy(array))
        return scaler

    def forward(self, events: Tensor) -> Tensor:
        if not lists.is_list(self.event_shape):
            return self._scaled(events)
        slots = events.reshape(-1, events.shape[-1])
        filled = slots[:, 0].nonzero()[:, 0]
        rows = slots.index_select(0, filled)
        rows = torch.cat([rows[:, :1].float(), self._scaled(rows[:, 1:])], dim=1)
        return rows.new_zeros(slots.shape).index_copy_(0, filled, rows).view(events.shape)

    def _scaled(self, events: Tensor) -> Tensor:
        def scale(values: Tensor) -> Tensor:
            return (values - self.centre.to(values.dtype)).div_(self.spread.to(values.dtype)).float()

        low, high = scale(self.low), scale(self.high)
        scaled = scale(events).clamp_(low, high)
        if low.min() >= -LINEAR_RANGE and high.max() <= LINEAR_RANGE:
            return scaled
        linear = scaled.clamp(-LINEAR_RANGE, LINEAR_RANGE)
        excess = scaled.sub_(linear)
        return linear.add_(excess.abs().add_(1).log_().copysign_(excess))


@torch.no_grad()
def in_chunks(function: Callable[[Tensor], Tensor], events: np.ndarray | Tensor) -> Tensor:
    """Apply a function to many events without holding its intermediate values for all of them."""
    size = min(max(CHUNK_VALUES // int(np.prod(events.shape[1:])), 1), 2048)
    output = torch.empty(0)
    for start in range(0, len(events), size):
        chunk = events[start : start + size]
        # NumPy chunks are copied: the user's array may be read-only or have negative strides.
        part = function(chunk if isinstance(chunk, Tensor) else torch.from_numpy(chunk.copy()))
        if start == 0:
            output = part.new_empty((len(events), *part.shape[1:]))
        output[start : start + size] = part
    return output
