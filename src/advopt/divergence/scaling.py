"""Brings events in any units to the scale of one."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from advopt.data import lists
from advopt.data.images import is_image
from advopt.errors import InputError

LINEAR_RANGE = 4.0  # beyond this many spreads from the median, the scale is logarithmic
QUANTILE_VALUES = 1 << 18  # about this many values are read to find medians and spreads
CHUNK_VALUES = 1 << 20  # `in_chunks` handles about this many values at a time, which stays in cache
LIST_EVENTS = 16_384  # lists from which a particle's features are measured
ALIKE = 4.0  # a cell whose scale is within this factor of its channel's is taken to have the same unit
UNBOUNDED = 1e300  # not infinity, which an average of a model's states would turn into NaN
FEWEST = 16  # values that differ from a cell's median: fewer do not tell its scale


class Scales(NamedTuple):
    """The buffers of a `Scaler`, in the events' own units."""

    centre: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Scaler(nn.Module):
    """Centres and scales each column, cell of an image or feature of a particle, and gives float32.

    Values are first clipped to the range seen in `fit`, so that no outlier is extrapolated. The result is
    differentiable in the events.
    """

    centre: Tensor
    spread: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, event_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.event_shape = tuple(event_shape)
        shape = (event_shape[-1] - 1,) if lists.is_list(event_shape) else event_shape
        for name in Scales._fields:
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_load_state_dict_pre_hook(_expand_channels)

    @classmethod
    def fit(cls, events: np.ndarray) -> "Scaler":
        scaler = cls(events.shape[1:])
        if lists.is_list(scaler.event_shape):
            if len(particles := lists.unpack(events[:: -(-len(events) // LIST_EVENTS)])[2]) == 0:
                particles = np.zeros((1, scaler.centre.numel()))
            events = particles
        cells = events.shape[-2] * events.shape[-1] if is_image(scaler.event_shape) else 1
        grouped = events.reshape(len(events), -1, cells)
        enough = max(QUANTILE_VALUES // events[0].size, 1024 // cells, 2 * FEWEST)
        sample = grouped[:: max(len(events) // enough, 1)].astype(np.float64)
        low, high = grouped.min(axis=0).astype(np.float64), grouped.max(axis=0).astype(np.float64)
        scales = _of_groups(sample, low, high)
        if cells > 1:
            scales = _of_cells(scales, sample, low, high)
        for name, array in scales._asdict().items():
            getattr(scaler, name).view(-1).copy_(torch.from_numpy(array.ravel()))
        return scaler

    def unclipped(self) -> Self:
        """For events that will leave the range seen so far: clipped, they would have no gradient."""
        self.low.fill_(-UNBOUNDED)
        self.high.fill_(UNBOUNDED)
        return self

    def checked(self, events: Tensor) -> Tensor:
        """The events, if they have the shape that was fitted. Lists may have any number of slots."""
        events = events[:, None] if events.ndim == 1 else events
        shape, expected = tuple(events.shape[1:]), self.event_shape
        if shape != expected and not (all(map(lists.is_list, (shape, expected))) and shape[3] == expected[3]):
            raise InputError(f"events have the shape {shape}, but the discriminator was built for {expected}")
        return events

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """It follows a model to a device, but not to a precision, which could round a spread away."""
        return super()._apply(lambda buffer: buffer.to(fn(buffer).device), recurse)

    def forward(self, events: Tensor) -> Tensor:
        events = events.to(torch.promote_types(events.dtype, torch.float32))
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
        excess = scaled - linear
        return linear.add_(excess.abs().add_(1).log_().copysign_(excess))


def _of_groups(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> Scales:
    """Shape (groups, 1), from events (n, groups, cells) and each cell's extremes. A column is one cell."""
    values = sample.transpose(1, 0, 2).reshape(sample.shape[1], -1)
    below, centre, above = np.quantile(values, [0.16, 0.5, 0.84], axis=1)
    low, high, spread = low.min(axis=1), high.max(axis=1), (above - below) / 2
    flat = spread == 0  # mostly one value: measure the others
    deviation, others = _deviations(values[flat].T, centre[flat], 0.5)
    spread[flat] = np.where(others > 0, deviation, (high - low)[flat])
    return Scales(*(array[:, None] for array in (centre, np.where(spread > 0, spread, 1), low, high)))


def _of_cells(channel: Scales, sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> Scales:
    """Shape (channels, cells). An image's cells share a unit and a matrix's need not, but they look the same.

    So a cell keeps its channel's scale while that suits it, which leaves an image's geometry as it is. From a
    mismatch of ALIKE to one of ALIKE², it moves over to its own scale: firm thresholding, in logarithms.
    """
    median = np.median(sample, axis=0)
    deviation, others = _deviations(sample, median, 0.68)  # past the half that may all be 0
    own = np.where(others >= FEWEST, deviation, channel.spread)
    ratio, offset = own / channel.spread, median - channel.centre
    mismatch = np.max([ratio, 1 / ratio, np.abs(offset) / own], axis=0)
    share = np.clip(np.log(mismatch) / np.log(ALIKE) - 1, 0, 1)
    centre, spread = median - (1 - share) * offset, channel.spread * ratio**share
    # One range for the channel, since a sparse cell has not shown all that it can hold.
    lowest = ((low - centre) / spread).min(axis=1, keepdims=True)
    highest = ((high - centre) / spread).max(axis=1, keepdims=True)
    return Scales(centre, spread, centre + lowest * spread, centre + highest * spread)


def _deviations(values: np.ndarray, centre: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Of the values (n, ...) that are off the centre: a quantile of their distances, and their number."""
    descending = np.sort(np.abs(values - centre), axis=0)[::-1]
    others = np.count_nonzero(descending, axis=0)
    return np.take_along_axis(descending, (others[None] * (1 - level)).astype(int), axis=0)[0], others


def _expand_channels(scaler: Scaler, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """A checkpoint from advopt 0.2 has one scale for each channel of an image, of shape (..., 1, 1)."""
    for key in (prefix + name for name in Scales._fields):
        if key in state and state[key].shape == (*scaler.event_shape[:-2], 1, 1):
            state[key] = state[key].expand(scaler.event_shape)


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
