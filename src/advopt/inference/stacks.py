"""A channel's data beside its processes, before and after the fit, for the report."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from advopt.analysis.channel import Channel
from advopt.data.histograms import Histogram, Histograms
from advopt.data.histograms.collection import CHUNK
from advopt.data.histograms.table import Normalization
from advopt.data.samples import Samples
from advopt.result.yields import Stack
from advopt.summaries.generated import Generated

MOST_COLUMNS, MOST_BINS = 8, 40
DRAWN = 100_000  # events of each process
BAND = 12  # posterior draws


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
    tables = channel.observed
    if isinstance(tables, Samples):
        simulated = [part.at(mode, DRAWN / 10, np.random.default_rng(0)) for part in late]
        if not (found := _tables(tables, Samples.concatenate(simulated), channel.has_rates)):
            return []
        tables = Histograms(found)
    before, after = _filled(tables, early, prior)[0], _filled(tables, late, mode)
    others = [_filled(tables, late, point)[0].sum(0) for point in draws[:: -(-len(draws) // BAND)]]
    band = np.sqrt(np.var(others, axis=0) + after[1].sum(0))
    errors = np.where(tables.poisson, np.sqrt(tables.values.clip(0)), tables.errors)
    return [
        Stack(
            table.name if table.observable in (None, table.name) else f"{table.observable} ({table.name})",
            "events" if table.poisson or isinstance(channel.observed, Samples) else "value",
            table.edges,
            table.values,
            errors[bins],
            before[:, bins],
            after[0][:, bins],
            band[bins],
        )
        for table, bins in zip(tables.tables, tables.slices, strict=True)
    ]


def _filled(tables: Histograms, parts: Sequence[Generated], point: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Each process's part (p, k) in the tables' units, and its variance."""
    sums = np.zeros((2, len(parts), len(tables) + 1))
    for own, part in zip(sums.transpose(1, 0, 2), parts, strict=True):
        for events in part.at(point, DRAWN, np.random.default_rng(0)).chunks(CHUNK):
            terms = (
                np.pad(tables.counts(events), [(0, 0), (0, 1)], constant_values=1)
                * events.event_weights[:, None]
            )
            own += terms.sum(0), np.square(terms).sum(0)
    total, factors = sums[0].sum(0), []
    for table, bins in zip(tables.tables, tables.slices, strict=True):
        divisor = {"absolute": 1, "area": total[bins].sum() / (table.area or 1)}.get(
            table.normalization, total[-1]
        )
        factors.append(1 / (divisor or 1) / table.divisors)
    return sums[0, :, :-1] * np.concatenate(factors), sums[1, :, :-1] * np.concatenate(factors) ** 2


def _tables(observed: Samples, simulated: Samples, has_rates: bool) -> list[Histogram]:
    """A histogram of each of the first columns."""
    if not observed.is_rows or not (len(simulated) or len(observed)):
        return []
    tables, weights = [], observed.event_weights
    bins = int(np.clip(2 * len(observed) ** (1 / 3), 8, MOST_BINS))
    for number, name in enumerate(list(observed.observables())[:MOST_COLUMNS]):
        data, both = (
            observed.values[:, number],
            np.r_[observed.values[:, number], simulated.values[:, number]],
        )
        low, high = np.quantile(both, [0.001, 0.999])
        edges = np.linspace(low - (low == high), high + (low == high), bins + 1)
        if not (both % 1).any():  # whole numbers get whole bins
            step = np.ceil((high - low + 1) / MOST_BINS)
            edges = np.arange(np.floor(low) - 0.5, high + step, step)
        values, squares = (np.histogram(data, edges, weights=w)[0] for w in (weights, weights**2))
        errors = None if observed.weights is None else np.sqrt(np.maximum(squares, np.mean(weights**2)))
        kind: Normalization = "absolute" if has_rates else "area"
        if has_rates or (len(values) > 1 and values.sum() > 0):
            tables.append(
                Histogram(
                    name,
                    edges,
                    values,
                    errors,
                    normalization=kind,
                    density=False,
                    observable=name if observed.columns else number,
                )
            )
    return tables
