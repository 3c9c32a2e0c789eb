"""The report's pictures, as data addresses. Users' names stay out of them, and go in the page's captions."""

import base64
import io
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter

from advopt.report.comparison import Comparison
from advopt.result import Step

BLUE, GREY = "#1f6fb5", "#8a8f98"
WIDTH = 3.7  # inches; three pictures share a row of the page
MARGINS = {"left": 0.19, "right": 0.96, "top": 0.93}  # fixed, as an automatic layout doubles the drawing time
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "advopt", "font.size": 9, "text.parse_math": False}
DECADES = 30  # values that span a larger factor get a logarithmic scale
UNEVEN = 20  # and so do bins whose widths do, if they start above zero
ZOOM = 12  # a convergence plot spans at most this many final errors each way, unless later steps need more


class Picture(str):
    """A data address, with the figure that it shows."""

    figure: Figure


def convergence(history: Sequence[Step], name: str) -> Picture:
    """One parameter's estimate against the events spent, with its error where the method has one."""
    figure = new_figure(2.3)
    axes = figure.subplots()
    events, values = [step.events for step in history], [step.params[name] for step in history]
    if all(type(value) in (int, float) for value in values):
        estimates, errors = np.array(values), np.array([step.errors.get(name, np.nan) for step in history])
        axes.fill_between(events, estimates - errors, estimates + errors, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(events, estimates, color=BLUE, marker=".")
        axes.axhline(estimates[-1], color=GREY, linewidth=0.7, linestyle=":")
        axes.locator_params(axis="y", nbins=5)
        axes.ticklabel_format(axis="y", useOffset=False)
        if errors[-1] > 0:
            reach = max(ZOOM * errors[-1], 1.5 * np.ptp(estimates[len(history) // 2 :]))
            low, high = axes.get_ylim()
            axes.set_ylim(max(low, estimates[-1] - reach), min(high, estimates[-1] + reach))
    else:
        axes.step(events, [f"{value!s:.8}" for value in values], where="post", color=BLUE, marker=".")
    axes.set_xlim(left=0)
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel("simulated events")
    return address(figure)


def histograms(column: Comparison) -> Picture:
    """The data as points over the simulation, and their ratio below."""
    figure = new_figure(3.2, bottom=0.1)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2.4, 1), gridspec_kw={"hspace": 0.08})
    edges, observed, fitted = column.edges, column.observed, column.fitted
    top.stairs(column.initial.shares, edges, color=GREY, linestyle="--", linewidth=0.8)
    top.stairs(fitted.shares, edges, color=BLUE, alpha=0.3, fill=True)
    _points(top, edges, observed.shares, observed.errors)
    top.set_ylim(
        min(observed.shares.min(), 0), 1.12 * max((observed.shares + observed.errors).max(), *fitted.shares)
    )
    top.set_ylabel("share of events")
    top.locator_params(nbins=5)

    expected = np.where(fitted.shares > 0, fitted.shares, np.nan)
    ratios, noise = observed.shares / expected, fitted.errors / expected
    bottom.stairs(1 + noise, edges, baseline=1 - noise, color=BLUE, alpha=0.3, fill=True)
    bottom.axhline(1, color=BLUE, linewidth=0.7)
    offsets = np.nan_to_num(np.abs(ratios - 1) + observed.errors / expected)
    reach = float(np.clip(1.3 * np.quantile(offsets, 0.8), 0.05, 1))
    inside = off_scale(bottom, edges[:-1] + np.diff(edges) / 2, ratios, (1 - reach, 1 + reach))
    _points(bottom, edges, np.where(inside, ratios, np.nan), observed.errors / expected)
    bottom.set(xlim=edges[[0, -1]], ylim=(1 - reach, 1 + reach), ylabel="data / fit")
    bottom.locator_params(axis="y", nbins=3)
    return address(figure)


def _points(axes: Axes, edges: np.ndarray, values: np.ndarray, errors: np.ndarray) -> None:
    axes.errorbar(edges[:-1] + np.diff(edges) / 2, values, errors, fmt="k.", markersize=4, elinewidth=0.8)


def off_scale(
    axes: Axes, places: np.ndarray, values: np.ndarray, window: tuple[float, float], colour: str = "k"
) -> np.ndarray:
    """Mark the values beyond a panel with triangles, and return which are not."""
    (low, high), room = window, 0.06 * (window[1] - window[0])
    for marker, beyond, height in (("^", values > high, high - room), ("v", values < low, low + room)):
        axes.plot(places[beyond], np.full(beyond.sum(), height), marker, color=colour, markersize=3)
    return (low <= values) & (values <= high)


def steps(edges: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outline of a histogram with edges (k, 2), broken at its gaps."""
    gaps = 2 * (1 + np.flatnonzero(edges[1:, 0] > edges[:-1, 1]))
    return np.insert(edges.ravel().astype(float), gaps, np.nan), np.insert(
        np.repeat(values, 2).astype(float), gaps, np.nan
    )


def band(axes: Axes, edges: np.ndarray, values: np.ndarray, errors: np.ndarray, colour: str) -> None:
    places, low = steps(edges, values - errors)
    axes.fill_between(places, low, steps(edges, values + errors)[1], color=colour, alpha=0.3, linewidth=0)


def bin_axis(axes: Axes, edges: np.ndarray) -> None:
    """The horizontal axis for bins (k, 2)."""
    widths = edges[:, 1] - edges[:, 0]
    if edges[0, 0] > 0 and widths.max() > UNEVEN * widths.min() and edges[-1, 1] > DECADES * edges[0, 0]:
        log_axis(axes, "x")
    axes.set_xlim(edges[0, 0], edges[-1, 1])


def log_axis(axes: Axes, which: Literal["x", "y"]) -> None:
    """The page draws text as it stands, so the ticks must not be formulas."""
    axes.set(**{f"{which}scale": "log"})
    ruler = axes.xaxis if which == "x" else axes.yaxis
    ruler.set_major_formatter(FuncFormatter(_power))
    ruler.set_minor_formatter(NullFormatter())


def _power(value: float, place: int | None = None) -> str:
    if 1e-3 <= value <= 1e4:
        return f"{value:g}"
    return "10" + f"{np.log10(value):.0f}".translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def new_figure(height: float, bottom: float = 0.2) -> Figure:
    figure = Figure(figsize=(WIDTH, height))
    figure.subplots_adjust(bottom=bottom, **MARGINS)
    return figure


def address(figure: Figure) -> Picture:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    picture = Picture("data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode())
    picture.figure = figure
    return picture
