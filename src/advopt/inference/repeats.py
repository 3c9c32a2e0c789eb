"""Recognizing simulated events that are not independent of each other.

A simulator that resamples a stored sample repeats its values. So does one whose values are discrete or
rounded, but those keep a distance from each other: the more of them repeat, the coarser their grid. The
values of a stored sample lie at random, and many are far closer to a neighbour than that.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.ndimage import median_filter

from advopt.data.mixed import Ragged
from advopt.data.samples import Samples
from advopt.inference.flags import Flag
from advopt.simulation.tables import Tables

COMPARED_COLUMNS, COMPARED_EVENTS = 256, 512  # of each call, in the search for shared random numbers
IN_STEP = 0.85  # of their bends must agree; a few columns may be the same in every call by design
SEARCHED_COLUMNS, SEARCHED_EVENTS = 32, 200_000  # of all calls, in the search for a stored sample
FEWEST_REPEATED = 16  # values in each stretch of a column in which their share is measured
FEWEST_DISTINCT = 64  # values in a stored sample; fewer may be a list of constants
NEIGHBOURS = 17  # gaps that give the local mean gap
CLOSE = 1 / 4  # of the least gap that a grid with so many repeats would have
ROUNDING = 0.02  # of a close gap; a smaller one may part two roundings of the same number
FEWEST_CLOSE, CLOSE_SHARE = 32, 0.55  # close gaps in all, and of those that a stored sample would have
SHARED = 0.75  # calls share their values if these repeat across calls this often, relative to within one
UNEVEN = 1.6  # ratios of counts also lie irregularly, but some are far likelier than others
ATOMS = 4  # of the commonest values are set aside, such as zero and the ends of a clipped range
FEW_GAPS, RECURRING = 6, 0.4  # so many gaps, if they make this share of all, show a grid
FRESH = 0.99  # of a continuous column's values are distinct
DIGITS = 12  # of a gap survive a shift of the values
NEGLIGIBLE = 20  # a stored sample this many times the tested events adds little to the errors


def repetition_flags(parts: Sequence[Samples], table: Callable[[Samples], np.ndarray]) -> list[Flag]:
    """From the events of several calls, and what turns them into numbers for the fit."""
    if isinstance(parts[0], Tables):  # their summary compares the calls' scatter with their errors
        return []
    if _in_step(parts, table):
        return [
            Flag("repeated events: different calls rise and fall together; is the rng or seed used?", True)
        ]
    columns, flags = dict(_columns(parts)), []
    sizes = {name: size for name, calls in columns.items() if (size := _stored_size(calls))}
    fresh = any(_is_fresh(calls) for name, calls in columns.items() if name not in sizes)
    for name, size in sizes.items():
        text = (
            f"repeated events: the values of column {name!r} repeat as if drawn from a stored sample of "
            f"about {float(f'{size:.2g}'):,.0f}, whose noise is not in the errors. Give that sample as "
            "Process(stored, weight=..., transform=...) in a Channel, instead of resampling it"
        )
        # Beside fresh columns, one that no parameter moves may hold the data's own conditions.
        conditions = fresh and _is_shared(columns[name])
        text += "; but if they are the data's own conditions, all is well" if conditions else ""
        flags.append(Flag(text, not conditions and size < NEGLIGIBLE * sum(map(len, parts))))
    return [max(flags, key=lambda flag: flag.invalidates)] if flags else []


def _in_step(parts: Sequence[Samples], table: Callable[[Samples], np.ndarray]) -> bool:
    """Calls that share their random numbers rise and fall together from one event to the next.

    Sorted events do so only over long steps, and events that take turns only over short ones.
    """
    size = min(*map(len, parts), COMPARED_EVENTS)
    events = np.array([table(part[:size])[:, :COMPARED_COLUMNS] for part in parts], dtype=float)
    for step in (1, 12):
        bends = np.sign(events[:, 2 * step :] - 2 * events[:, step:-step] + events[:, : -2 * step])
        agreements = bends[1:] * bends[:-1]
        if agreements.sum() <= max(IN_STEP * np.count_nonzero(agreements), COMPARED_EVENTS / 10):
            return False
    return True


def _columns(parts: Sequence[Samples]) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Some columns, call by call, but none of counts, nor a fixed design that is the same in each call.

    A list's entries may repeat within an event, so its first stands for it.
    """
    tables = [part[: -(-SEARCHED_EVENTS // len(parts))].observables() for part in parts]
    names = list(tables[0])
    for name in names[:: -(-len(names) // SEARCHED_COLUMNS)]:
        columns = [table[name] for table in tables if name in table]
        firsts = (
            c.entries[(np.cumsum(c.sizes) - c.sizes)[c.sizes > 0]] if isinstance(c, Ragged) else c
            for c in columns
        )
        calls = [np.asarray(column, float) for column in firsts if len(column) > 1]
        if any((call % 1).any() for call in calls) and not (
            len(calls) > 1 and all((call[:2] == calls[0][:2]).all() for call in calls)
        ):
            yield name, calls


def _is_fresh(calls: list[np.ndarray]) -> bool:
    pooled = np.concatenate(calls)
    return len(np.unique(pooled)) > FRESH * len(pooled)


def _is_shared(calls: list[np.ndarray]) -> bool:
    """Whether values repeat across calls, and about as often as within one."""
    pooled = np.concatenate(calls)
    values, counts = np.unique(pooled, return_counts=True)
    calls = [call[~np.isin(call, values[counts.argsort()[-ATOMS:]])] for call in calls]
    pooled = np.concatenate(calls)
    within, possible = sum(map(_equal_pairs, calls)), sum(len(call) * (len(call) - 1) for call in calls)
    across = (_equal_pairs(pooled) - within) / max(len(pooled) * (len(pooled) - 1) - possible, 1)
    return across > SHARED * within / max(possible, 1)


def _stored_size(calls: list[np.ndarray]) -> float | None:
    """How many stored values the calls draw from, if they evidently do."""
    size = _resampled([np.concatenate(calls)] if _is_shared(calls) else calls)
    if size or any(map(_equal_pairs, calls)):
        return size
    # Drawn without replacement, and then shifted or scaled, the values differ, but their gaps repeat.
    for views in (calls, [np.log(np.abs(call[call != 0])) for call in calls]):
        gaps = np.concatenate([np.diff(np.sort(view)) for view in views])
        if _resampled([(gaps / np.abs(np.concatenate(views)).max()).round(DIGITS)]):
            return max(map(len, calls))
    return None


def _equal_pairs(values: np.ndarray) -> float:
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1))


def _resampled(groups: list[np.ndarray]) -> float | None:
    """The size of the stored sample that each group seems drawn from, each with its own smooth transform."""
    tallies = [np.unique(group, return_counts=True) for group in groups]
    tallies = [(values, counts) for values, counts in tallies if len(values) > NEIGHBOURS]
    if sum((counts[1:] > 1).sum() for _, counts in tallies) < FEWEST_REPEATED:
        return None
    quantiles, gaps, means, repeated = np.concatenate(
        [
            [
                np.linspace(0, 1, len(v) - 1),
                np.diff(v),
                median_filter(np.diff(v), NEIGHBOURS) / np.log(2),
                c[1:] > 1,
            ]
            for v, c in tallies
        ],
        axis=1,
    )
    order = quantiles.argsort()
    gaps, means, repeated = gaps[order], means[order], repeated[order]
    stretches = (
        np.cumsum(repeated) * max(repeated.sum() // FEWEST_REPEATED, 1) // (repeated.sum() + 1)
    ).astype(int)
    shares = (np.bincount(stretches, repeated) / np.bincount(stretches))[stretches]
    limits = CLOSE * 2 * shares / (1 + shares)  # about the share of a grid's points that would be taken
    close = (gaps < limits * means) & (gaps > ROUNDING * limits * means)
    if close.sum() < max(FEWEST_CLOSE, CLOSE_SHARE * -np.expm1(-limits).sum()):
        return None
    if _gaps_recur([values for values, _ in tallies]) or _on_grid(tallies, float(np.median(gaps[close]))):
        return None
    return _size([counts for _, counts in tallies])


def _gaps_recur(groups: list[np.ndarray]) -> bool:
    """Whether a few gaps are most of all, as between sums of whole multiples of a few quanta."""
    recurring = 0
    for values in groups:
        counts = np.unique((np.diff(values) / np.ptp(values)).round(DIGITS - 2), return_counts=True)[1]
        recurring += np.sort(counts[counts > 1])[-FEW_GAPS:].sum()
    return recurring > RECURRING * sum(map(len, groups))


def _on_grid(tallies: list[tuple[np.ndarray, np.ndarray]], finest: float) -> bool:
    """Whether the repeated values are a rounded or discrete part of the events, among continuous ones."""
    gaps = np.concatenate([np.diff(values[counts > 1]) for values, counts in tallies])
    if not len(gaps) or gaps.min() < finest:
        return False
    steps = gaps / gaps.min()
    return bool(np.mean(np.abs(steps - steps.round()) < 0.02) > 0.5 or np.median(steps) < 2)


def _size(tallies: list[np.ndarray]) -> float | None:
    """The number of equally likely values that repeat so often. None if they are far from equally likely."""
    moments = np.zeros((2, 2))  # ordered pairs and triples: of equal values, and of any
    for counts in tallies:
        usual = counts[counts <= 3 * np.sort(counts)[-ATOMS - 1] + 3].astype(float)
        for row, n in zip(moments, (usual, usual.sum(keepdims=True)), strict=True):
            row += (n * (n - 1)).sum(), (n * (n - 1) * (n - 2)).sum()
    pairs = moments[0, 0] / moments[1, 0]  # the chance that two events agree
    expected = pairs**2 * moments[1, 1] / 6
    if moments[0, 1] / 6 > UNEVEN * expected + 3 * expected**0.5 + 2 or 1 / pairs < FEWEST_DISTINCT:
        return None
    return float(1 / pairs)
