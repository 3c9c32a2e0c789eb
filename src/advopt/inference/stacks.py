"""A channel's data beside its processes, before and after the fit, for the report."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from advopt.analysis.channel import Channel
from advopt.data.histograms import Histogram, Histograms
from advopt.data.histograms.collection import CHUNK
from advopt.data.histograms.table import Normalization
from advopt.data.plotted import plotted
from advopt.data.samples import Samples
from advopt.result.yields import Stack
from advopt.summaries.generated import Generated

MOST_COLUMNS, FEWEST_BINS, MOST_BINS = 8, 8, 40
TAIL = 0.001  # of the events on each side go into the outer bins, so that an outlier cannot set the scale
DRAWN = 200_000  # events of each process
BAND, BAND_EVENTS = 32, 40_000  # posterior draws, and the events of each process that are moved to them
UNITS = {"event": "entries per event", "mean": "mean", "profile": "mean"}

Reader = Callable[[Samples], Samples]


def stacks(
    channel: Channel,
    early: Sequence[Generated],
    late: Sequence[Generated],
    prior: Tensor,
    mode: Tensor,
    draws: Tensor,
) -> list[Stack]:
    """From each process's events as simulated over the prior, and at the estimate.

    Args:
        prior, mode, draws: The prior's centre (d,), the best fit (d,), and posterior draws (n, d).
    """
    observed = channel.observed
    if isinstance(observed, Samples):
        simulated = [part.at(mode, DRAWN / 20, np.random.default_rng(0)) for part in late]
        if not (binned := _binned(observed, simulated, channel.has_rates)):
            return []
        tables, read = binned
    else:
        tables, read = observed, lambda events: events
    before, (after, noise) = _filled(tables, read, early, prior)[0], _filled(tables, read, late, mode)
    few = [_subset(part, BAND_EVENTS) for part in late]
    totals = [_filled(tables, read, few, point)[0].sum(0) for point in draws[:: -(-len(draws) // BAND)]]
    band = np.sqrt(np.var(totals, axis=0) + noise.sum(0))
    errors = np.where(tables.poisson, np.sqrt(tables.values.clip(0)), tables.errors)
    return [
        Stack(
            table.name if _is_named_as_its_axis(table) else f"{table.observable} ({table.name})",
            _unit(table, isinstance(observed, Samples)),
            table.edges,
            table.values,
            errors[bins],
            before[:, bins],
            after[:, bins],
            band[bins],
        )
        for table, bins in zip(tables.tables, tables.slices, strict=True)
    ]


def _is_named_as_its_axis(table: Histogram) -> bool:
    return not isinstance(table.observable, str) or table.observable == table.name


def _unit(table: Histogram, of_events: bool) -> str:
    if table.poisson or of_events:
        return "events" if table.poisson else "weighted events"
    return UNITS.get(table.normalization, "value") + " / bin width" * table.density


def _subset(part: Generated, count: int) -> Generated:
    """The same events at every point, so that the choice of them adds nothing to the band."""
    if len(part.events) <= count:
        return part
    rows = np.sort(np.random.default_rng(0).choice(len(part.events), count, replace=False))
    sizes = part.sizes * count / len(part.events)
    return replace(
        part, events=part.events[rows], blocks=part.blocks[rows], folds=part.folds[rows], sizes=sizes
    )


def _filled(
    tables: Histograms, read: Reader, parts: Sequence[Generated], point: Tensor
) -> tuple[np.ndarray, np.ndarray]:
    """Each process's part (p, k) in the tables' units, and its variance."""
    sums, squares = np.zeros((2, len(parts), tables.ratios.width))
    for number, part in enumerate(parts):
        seen = part.at(point, DRAWN, np.random.default_rng(0))
        for events in seen.chunks(CHUNK) if seen else ():
            entries, weights = tables.sums(read(events)), events.event_weights
            scale = np.abs(weights).max()  # cross sections may be too small to square in float32
            shares = (weights / scale).astype(entries.dtype)
            sums[number] += scale * (shares @ entries).astype(float)
            squares[number] += scale**2 * (shares**2 @ entries**2).astype(float)
    ratios, bins = tables.ratios, len(tables)
    factors = ratios.scales(sums.sum(0))
    # A profile's sums are taken about the data, of which each process has its share of the entries.
    shares = (sums @ ratios.denominators * ratios.inverses(sums.sum(0)))[:, ratios.groups]
    return sums[:, :bins] * factors + shares * ratios.offsets, squares[:, :bins] * factors**2


def _binned(
    observed: Samples, simulated: Sequence[Samples], has_rates: bool
) -> tuple[Histograms, Reader] | None:
    """A histogram of each of the first columns, and what turns events into their entries."""
    if not (filled := [part for part in (observed, *simulated) if part]):
        return None
    columns = plotted(replace(Samples.concatenate(filled), columns=observed.columns))
    bins = int(np.clip(2 * len(observed) ** (1 / 3), FEWEST_BINS, MOST_BINS))
    edges = {name: _edges(columns[name], bins) for name in list(columns)[:MOST_COLUMNS]}

    def read(events: Samples) -> Samples:
        own = plotted(replace(events, columns=observed.columns))
        inside = [own[name].astype(float).clip(e[:2].mean(), e[-2:].mean()) for name, e in edges.items()]
        return Samples(np.column_stack(inside))

    tables, weights = [], observed.event_weights
    data = read(observed).values if observed else np.zeros((0, len(edges)))
    for number, (name, own) in enumerate(edges.items()):
        values, squares = (np.histogram(data[:, number], own, weights=w)[0] for w in (weights, weights**2))
        weighted = observed.weights is not None and len(observed)
        errors = np.sqrt(np.where(squares > 0, squares, np.mean(weights**2))) if weighted else None
        kind: Normalization = "absolute" if has_rates else "area"
        if has_rates or (len(values) > 1 and values.sum() > 0):
            tables.append(
                Histogram(name, own, values, errors, normalization=kind, density=False, observable=number)
            )
    return (Histograms(tables), read) if tables else None


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Equal bins between round numbers. Whole numbers get whole bins."""
    low, high = np.quantile(values.astype(float), [TAIL, 1 - TAIL], method="nearest")
    if low == high:
        return low + max(abs(low), 1) * np.array([-0.5, 0.5])
    if not (values % 1).any() and max(-low, high) < 2**50:
        step = np.ceil((high - low + 1) / max(bins, MOST_BINS // 2))
        return low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    unit = 10 ** np.floor(np.log10((high - low) / 30))
    return np.linspace(unit * np.floor(low / unit), unit * np.ceil(high / unit), bins + 1)
