"""The corner plot: posterior draws of each parameter alone, and of each pair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special, stats

from advopt.report.figures import BLUE, GREY

SHOWN = 5  # parameters: more panels would be too small to read
MAX_LEVELS = 12  # a number with no more values than this is drawn like a choice
BINS, GRID = 36, 121  # across a panel; a bin is also the width of the kernel that smooths the contours
TAIL = 0.001  # of the draws on each side may lie outside a panel
PADDING = 0.06  # of a panel, on each side: room to show what lies beyond a bound
BAR = 0.7  # of the distance between two values of a choice
LEVELS = {0.95: "#bcd4e9", 0.68: "#629acb"}
RANK_BINS = 8  # for the mutual information of a pair
WIDTH, MAX_SIDE, MARGIN = 8.0, 2.8, 0.8  # inches: all panels together, one panel, and the ticks' labels


@dataclass(frozen=True)
class Axis:
    """One parameter, in the coordinate along which it is drawn: its value, logarithm or place in a list.

    Attributes:
        places: Of the draws, shape (n,).
        edges: Of the histogram. They end at a bound that the draws come near.
        bounds: Infinite where there is none.
    """

    places: np.ndarray
    estimate: float
    edges: np.ndarray
    ticks: dict[float, str]
    bounds: tuple[float, float] = (-np.inf, np.inf)
    discrete: bool = False

    @classmethod
    def of(cls, draws: pd.Series, estimate: Any, bounds: tuple[float, float] | None) -> "Axis":
        if draws.dtype.kind in "iuf" and draws.nunique() > MAX_LEVELS:
            return cls._of_numbers(draws.to_numpy(), estimate, bounds or (-np.inf, np.inf))
        return cls._of_levels(draws, estimate)

    @classmethod
    def _of_levels(cls, draws: pd.Series, estimate: Any) -> "Axis":
        """Numbers in their order, and other values from the most probable one down."""
        numeric = draws.dtype.kind in "iuf"
        values, estimate = (draws, estimate) if numeric else (draws.astype(object).map(str), str(estimate))
        levels = values.value_counts().index[:MAX_LEVELS]
        levels = levels.sort_values() if numeric else levels
        places = levels.get_indexer(values)  # -1, outside the panel, for the rarest of many
        edges = np.add.outer(np.arange(len(levels)), [-BAR / 2, BAR / 2]).ravel()
        ticks = {float(place): f"{level!s:.10}" for place, level in enumerate(levels)}
        return cls(places, levels.get_indexer([estimate])[0], edges, ticks, discrete=True)

    @classmethod
    def _of_numbers(cls, values: np.ndarray, estimate: float, bounds: tuple[float, float]) -> "Axis":
        if values.dtype.kind != "f":  # or some bins would hold more whole numbers than others
            values = values + np.random.default_rng(0).uniform(-0.5, 0.5, len(values))
        low, middle, high = np.quantile(values, [TAIL, 0.5, 1 - TAIL])
        log = bounds[0] > 0 and high > 100 * low and middle - low < 3 * (high - low) / BINS
        if log:  # half of the draws would crowd into the first bins
            values, (estimate, low, high) = np.log10(values), np.log10([estimate, low, high])
            bounds = np.log10(bounds[0]), np.log10(bounds[1])
        room = PADDING * (high - low)
        low, high = np.clip([min(low, estimate) - room, max(high, estimate) + room], *bounds)
        marks = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10], integer=bool(log)).tick_values(low, high))
        ticks = {mark: f"{10**mark if log else mark:.12g}" for mark in marks if low <= mark <= high}
        return cls(values, estimate, np.linspace(low, high, BINS + 1), ticks, bounds)

    @property
    def window(self) -> tuple[float, float]:
        room = 1 - BAR if self.discrete else PADDING * np.ptp(self.edges)
        return self.edges[0] - room, self.edges[-1] + room

    @property
    def counts(self) -> np.ndarray:
        return np.histogram(self.places, self.edges)[0]

    @property
    def negentropy(self) -> float:
        """In nats, how much an error bar leaves out: the distance from a normal law, or from one value."""
        entropy = stats.entropy(self.counts)
        if self.discrete:
            return entropy
        return stats.norm.entropy(scale=self.places.std() / np.diff(self.edges)[0]) - entropy

    def kernels(self) -> tuple[np.ndarray, np.ndarray]:
        """A grid (GRID,), and what each draw adds to the density on it (n, GRID)."""
        if self.discrete:
            grid = np.linspace(*self.window, GRID)
            return grid, (np.abs(grid - self.places[:, None]) < BAR / 2).astype(float)
        low, high = np.clip(self.window, *self.bounds)
        grid, width = np.linspace(low, high, GRID), np.diff(self.edges)[0]
        below, above = special.ndtr(np.subtract.outer(self.bounds, grid) / width)
        # Dividing by the kernel's share within the bounds keeps the density from fading towards them.
        return grid, np.exp(-0.5 * ((grid - self.places[:, None]) / width).clip(-9, 9) ** 2) / (above - below)


@dataclass(frozen=True)
class Corner:
    """The figure holds no names, so that the page can set them as text.

    Attributes:
        names: Of the columns of panels from the left, and of the rows from the top.
        omitted: How many more parameters vary among the draws.
        margin: The space for the ticks' labels, to the left and below, in panels.
    """

    figure: Figure
    names: list[str]
    omitted: int
    margin: float


def corner(
    draws: pd.DataFrame,
    estimate: Mapping[str, Any],
    ranges: Mapping[str, tuple[float, float]],
    wanted: Sequence[str] = (),
) -> Corner | None:
    """Of the wanted and the most telling parameters that vary among the draws; None if none does."""
    every = {name: Axis.of(draws[name].infer_objects(), estimate[name], ranges.get(name)) for name in draws}
    varying = {name: axis for name, axis in every.items() if len(axis.edges) > 2}
    if not varying:
        return None
    names = telling(varying, wanted)
    axes, side = [varying[name] for name in names], min(WIDTH / len(names), MAX_SIDE)
    size = MARGIN + side * len(names)
    figure, kernels = Figure(figsize=(size, size)), [axis.kernels() for axis in axes]
    for row, up in enumerate(axes):
        for column, across in enumerate(axes[: row + 1]):
            left, bottom = MARGIN + side * column, size - side * (row + 1)
            panel = figure.add_axes((left / size, bottom / size, 0.95 * side / size, 0.95 * side / size))
            if row == column:
                _histogram(panel, across)
            else:
                _contours(panel, (across, up), kernels[column], kernels[row])
            _frame(panel, across, up if row > column else None, row == len(axes) - 1, column == 0)
    return Corner(figure, names, len(varying) - len(names), MARGIN / side)


def telling(axes: Mapping[str, Axis], wanted: Sequence[str] = ()) -> list[str]:
    """The wanted parameters, the least normal ones, and the most dependent pairs, in their order."""
    ranks = {
        name: stats.rankdata(axis.places, "min") * RANK_BINS // (len(axis.places) + 1)
        for name, axis in axes.items()
    }
    nats: dict[tuple[str, ...], float] = {(name,): axis.negentropy for name, axis in axes.items()}
    nats |= {(a, b): _mutual_information(ranks[a], ranks[b]) for a, b in combinations(axes, 2)}
    chosen = set([name for name in wanted if name in axes][:SHOWN])
    for names in sorted(nats, key=lambda names: -nats[names]):
        if len(chosen.union(names)) <= SHOWN:
            chosen.update(names)
    return [name for name in axes if name in chosen]


def _mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    def entropy(bins: np.ndarray) -> float:
        return special.entr(np.bincount(bins.astype(int)) / len(bins)).sum()

    return entropy(first) + entropy(second) - entropy(first * RANK_BINS + second)


def _histogram(panel: Axes, axis: Axis) -> None:
    panel.stairs(axis.counts, axis.edges, fill=True, facecolor=LEVELS[0.95], edgecolor=BLUE, linewidth=0.8)
    panel.axvline(axis.estimate, color="k", linewidth=0.8)
    panel.set_ylim(0, 1.08 * axis.counts.max())


def _contours(panel: Axes, axes: tuple[Axis, Axis], *kernels: tuple[np.ndarray, np.ndarray]) -> None:
    """Highest-density regions. Each holds its share of the draws themselves, not of the smoothed density."""
    (x, across), (y, up) = kernels
    density = up.T @ across
    cells = [np.abs(grid - axis.places[:, None]).argmin(1) for grid, axis in zip((x, y), axes, strict=True)]
    heights = density[cells[1], cells[0]]
    levels = 0.999 * np.quantile(heights, [1 - share for share in LEVELS])  # just below a plateau
    outside = heights < levels[0]
    panel.plot(*(axis.places[outside] for axis in axes), ".", color=BLUE, markersize=2, markeredgewidth=0)
    for level, colour in zip(levels, LEVELS.values(), strict=True):
        area = panel.contourf(x, y, density, [level, np.inf], colors=[colour])
        area.set(edgecolor=BLUE, linewidth=0.6)
    panel.plot(*(axis.estimate for axis in axes), "k+")


def _frame(panel: Axes, across: Axis, up: Axis | None, lowest: bool, leftmost: bool) -> None:
    """Only the outer panels get ticks, which take most of the time to draw."""
    for axis, ruler, span, outer in (
        (across, panel.xaxis, panel.axvspan, lowest),
        (up, panel.yaxis, panel.axhspan, leftmost),
    ):
        ticks = axis.ticks if axis and outer else {}
        ruler.set_ticks(list(ticks), list(ticks.values()))
        if axis:
            for end, bound in zip(axis.window, np.clip(axis.bounds, *axis.window), strict=True):
                if end != bound:
                    span(end, bound, color=GREY, alpha=0.45, linewidth=0)
            panel.set(**{f"{ruler.axis_name}lim": axis.window})
    panel.tick_params(axis="x", labelrotation=45)
    panel.spines[:].set_color(GREY)
