"""A channel's data over its stacked processes, before and after the fit. The page sets the names as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from advopt.report.figures import DECADES, address, band, bin_axis, log_axis, new_figure, off_scale, steps
from advopt.result.result import ONE_SIGMA
from advopt.result.yields import Stack, Yields

# Matplotlib's "petroff10", which colour-blind readers can tell apart.
COLOURS = ["#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"]
COLOURS += ["#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"]
PALE, DARK = 0.55, "#24292f"  # the opacity of a stacked process, and the colour of the total and its band
SMALL = 0.25  # of the total's height: a lower process is also drawn alone
DEPTH = 1e-7  # of its top, a logarithmic axis reaches down to at most this


@dataclass(frozen=True)
class Pair:
    """One stack's two pictures, on the same scales.

    Attributes:
        alone: Whether some process is also drawn as a line.
    """

    label: str
    before: str
    after: str
    alone: bool


@dataclass(frozen=True)
class Section:
    """`observed` and `expected` are the counts that the channel has: without rates, it expects none."""

    yields: Yields
    observed: float | None
    expected: dict[str, float]
    colours: dict[str, str]
    pairs: list[Pair]


def sections(channels: Sequence[Yields]) -> list[Section]:
    """A process's name has the same colour in all channels, as long as the colours last."""
    names, found = list(dict.fromkeys(name for channel in channels for name in channel.expected)), []
    for channel in channels:
        palette = dict(zip(names if len(names) <= len(COLOURS) else channel.expected, cycle(COLOURS)))
        colours, pairs = {name: palette[name] for name in channel.expected}, []
        for stack in channel.stacks:
            before, after = (address(figure(stack, [*colours.values()], fitted)) for fitted in (False, True))
            pairs.append(Pair(stack.label, before, after, bool(_small(stack.before) or _small(stack.after))))
        found.append(Section(channel, *_counts(channel), colours, pairs))
    return found


def _counts(channel: Yields) -> tuple[float | None, dict[str, float]]:
    """Of events, or within the bins of a channel's only table, if that holds counts."""
    if channel.observed is None and [stack.unit for stack in channel.stacks] == ["events"]:
        (stack,) = channel.stacks
        return stack.data.sum(), dict(zip(channel.expected, stack.after.sum(1), strict=True))
    return channel.observed, {} if [*channel.expected.values()] == [1] else channel.expected


def figure(stack: Stack, colours: Sequence[str], fitted: bool) -> Figure:
    """The largest process lies lowest, so that a signal shows as an excess."""
    drawn = new_figure(3.3, bottom=0.08)
    top, bottom = drawn.subplots(2, sharex=True, height_ratios=(2.6, 1), gridspec_kw={"hspace": 0.08})
    edges, parts, bars = stack.edges, stack.after if fitted else stack.before, error_bars(stack)
    low, high, logarithmic = _scale(stack)
    total = np.zeros(len(edges))
    for number in np.argsort(-stack.after.sum(1), kind="stable").tolist():
        places, below = steps(edges, total)
        total = total + parts[number]
        top.fill_between(
            places, below, steps(edges, total)[1], color=colours[number], alpha=PALE, linewidth=0
        )
    top.plot(*steps(edges, total), color=DARK, linewidth=0.6)
    for number in _small(parts):
        top.plot(*steps(edges, parts[number]), color="white", linewidth=2.4)
        top.plot(*steps(edges, parts[number]), color=colours[number], linewidth=1.3)
    _points(top, edges, stack.data, bars)
    top.set(ylim=(low, high), ylabel=stack.unit + " per bin" * stack.unit.endswith("events"))
    if logarithmic:
        log_axis(top, "y")
    else:
        top.locator_params(axis="y", nbins=5)

    reach, divisors = _reach(stack), np.where(total > 0, total, np.nan)
    ratios, window = stack.data / divisors, (max(1 - reach, -0.08 * reach), 1 + reach)
    inside = off_scale(bottom, edges.mean(1), ratios, window)
    _points(bottom, edges, np.where(inside, ratios, np.nan), bars / divisors)
    bottom.axhline(1, color=DARK, linewidth=0.6)
    bottom.set(ylim=window, ylabel="data / total")
    bottom.locator_params(axis="y", nbins=4)
    if fitted:
        band(top, edges, total, stack.band, DARK)
        band(bottom, edges, np.ones(len(edges)), stack.band / divisors, DARK)
    bin_axis(bottom, edges)
    drawn.align_ylabels()
    return drawn


def error_bars(stack: Stack) -> np.ndarray:
    """Down and up (2, k). Counts get Garwood's interval, in which an empty bin has an upper end."""
    if stack.unit != "events":
        return np.stack([stack.errors] * 2)
    counts, tail = stack.data, (1 - ONE_SIGMA) / 2
    lower = np.where(counts > 0, stats.gamma.ppf(tail, np.maximum(counts, 1)), 0)
    return np.stack([counts - lower, stats.gamma.isf(tail, counts + 1) - counts])


def _small(parts: np.ndarray) -> list[int]:
    """Of the processes' parts (p, k), those that the others dwarf, unless they have vanished."""
    peaks, height = np.abs(parts).max(1), np.abs(parts.sum(0)).max()
    return np.flatnonzero((peaks > DEPTH * height) & (peaks < SMALL * height)).tolist()


def _scale(stack: Stack) -> tuple[float, float, bool]:
    """The ends of the vertical axis, and whether the bins or the processes span enough for a logarithm."""
    bars, totals = error_bars(stack), np.stack([stack.before.sum(0), stack.after.sum(0)])
    high = max((stack.data + bars[1]).max(), totals.max(), (totals[1] + stack.band).max())
    # A signal that the fit has removed must not stretch the axis.
    peaks = np.maximum(stack.before / 10, stack.after).max(1)
    sizes = np.concatenate([stack.data, peaks, totals[1][totals[1] > stack.band]])
    least = sizes[sizes > 0].min(initial=np.inf)
    if min(stack.data.min(), totals.min()) >= 0 and max(stack.data.max(), totals[1].max()) > DECADES * least:
        low = max(least / 3, DEPTH * high)
        return low, high * (high / low) ** 0.06, True
    low = min((stack.data - bars[0]).min(), totals.min(), stack.before.min(), stack.after.min(), 0)
    return low - 0.03 * (high - low) * (low < 0 or stack.data.min() == 0), high + 0.08 * (high - low), False


def _reach(stack: Stack) -> float:
    """How far the ratio panels go from 1: far enough for most bins."""
    totals = np.stack([stack.before.sum(0), stack.after.sum(0)])
    offsets = (np.abs(stack.data - totals) + error_bars(stack)[1]) / np.where(totals > 0, totals, np.inf)
    return float(np.clip(1.25 * np.quantile(offsets, 0.8, axis=1).max(), 0.02, 1.5))


def _points(axes: Axes, edges: np.ndarray, values: np.ndarray, bars: np.ndarray) -> None:
    axes.errorbar(edges.mean(1), values, bars, fmt="k.", markersize=4, elinewidth=0.8, zorder=3)
