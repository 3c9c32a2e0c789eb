"""Pictures of measured tables against predictions, each with a ratio panel and its chi-squared."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from advopt.data.histograms import Comparison, TableComparison
from advopt.errors import InputError
from advopt.report.figures import BLUE, GREY, MARGINS, WIDTH, address, new_figure
from advopt.result import Result

COLOURS = (BLUE, "#d9730d", "#2e8b57", "#8e44ad")  # of the predictions, in turn
HEIGHT = 3.2  # inches, per table
PANELS = {"height_ratios": (2.2, 1), "hspace": 0.1}
DECADES = 30  # values that span a larger factor get a logarithmic scale
UNEVEN = 20  # and so do bins whose widths do, if they start above zero


def comparison_figure(
    fits: Result | Comparison | Mapping[str, Result | Comparison],
    tables: Sequence[str] | None = None,
    columns: int = 3,
) -> Figure:
    """Each table against the simulation.

    Args:
        fits: The result of a fit to histograms, or a comparison; or several by label, to draw them together.
        tables: The names of the tables to draw; by default, all.
        columns: Tables per row.
    """
    comparisons = {}
    for label, fit in (fits if isinstance(fits, Mapping) else {"fit": fits}).items():
        if not isinstance(comparison := fit.comparison if isinstance(fit, Result) else fit, Comparison):
            raise InputError(f"{label!r} is not a fit to histograms, or a comparison with them")
        comparisons[label] = comparison
    known = [[table.name for table in comparison.tables] for comparison in comparisons.values()]
    names = list(tables or known[0]) if known else []
    if not names or any(name not in own for name in names for own in known):
        raise InputError(f"the tables {names} are not all among {known}")
    columns = max(min(columns, len(names)), 1)
    rows = -(-len(names) // columns)
    figure = Figure(figsize=(WIDTH * columns, HEIGHT * rows))
    cells = figure.subfigures(rows, columns, squeeze=False).ravel()
    for cell, name in zip(cells, names, strict=False):
        top, bottom = cell.subplots(2, sharex=True, gridspec_kw=PANELS | MARGINS | {"bottom": 0.15})
        predictions = {label: comparison[name] for label, comparison in comparisons.items()}
        _draw(top, bottom, predictions)
        bottom.set_xlabel(next(iter(predictions.values())).title, parse_math=False)
    return figure


def picture(table: TableComparison) -> str:
    """One table for the report's page, whose caption names it."""
    figure = new_figure(HEIGHT, bottom=0.1)
    top, bottom = figure.subplots(2, sharex=True, gridspec_kw=PANELS)
    _draw(top, bottom, {"fit": table})
    return address(figure)


def _draw(top: Axes, bottom: Axes, predictions: Mapping[str, TableComparison]) -> None:
    table = next(iter(predictions.values()))
    edges, data, errors = table.edges, table.data, table.errors
    centres, divisors = edges.mean(axis=1), np.where(data != 0, data, np.nan)
    relative = errors / np.abs(divisors)
    _band(bottom, edges, np.ones(len(data)), relative, GREY)
    bottom.axhline(1, color="k", linewidth=0.6)
    ratios = np.array([each.prediction / divisors for each in predictions.values()])
    offsets = np.nan_to_num(np.maximum(np.abs(ratios - 1).max(axis=0), relative))
    reach = float(np.clip(1.5 * np.quantile(offsets, 0.8), 0.01, 1))

    lines = []
    for each, ratio, colour in zip(predictions.values(), ratios, cycle(COLOURS)):
        lines += top.plot(*_steps(edges, each.prediction), color=colour, linewidth=1.1)
        bottom.plot(*_steps(edges, ratio), color=colour, linewidth=1.1)
        _band(bottom, edges, ratio, each.prediction_errors / np.abs(divisors), colour)
        for marker, sign in (("^", 1), ("v", -1)):
            places = centres[sign * (ratio - 1) > reach]
            bottom.plot(
                places, np.full(len(places), 1 + 0.88 * sign * reach), marker, color=colour, markersize=3
            )
    top.errorbar(centres, data, errors, fmt="k.", markersize=3.5, elinewidth=0.8)

    labels = [f"{label}: χ²/ndf = {each.chi2:.1f}/{each.ndf}" for label, each in predictions.items()]
    legend = top.legend(
        lines, labels, title=None if table.weight else "not fitted", frameon=False, fontsize=8
    )
    legend.get_title().set_fontsize(8)
    for text in legend.get_texts():
        text.set_parse_math(False)
    # The page draws text as it stands, so the ticks of a logarithmic axis must not be formulas.
    if data.min() > 0 and data.max() > DECADES * data.min():
        top.set(yscale="log", ylim=(data.min() / 3, data.max() * 4))
        top.yaxis.set_major_formatter("{x:g}")
    else:
        top.margins(y=0.3)
    widths = edges[:, 1] - edges[:, 0]
    if edges[0, 0] > 0 and widths.max() > UNEVEN * widths.min() and edges[-1, 1] > DECADES * edges[0, 0]:
        bottom.set_xscale("log")
        bottom.xaxis.set_major_formatter("{x:g}")
    bottom.set(xlim=(edges[0, 0], edges[-1, 1]), ylim=(1 - reach, 1 + reach), ylabel="sim. / data")
    bottom.locator_params(axis="y", nbins=4, prune="upper")


def _steps(edges: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A histogram's outline, broken at its gaps."""
    gaps = 2 * (1 + np.flatnonzero(edges[1:, 0] > edges[:-1, 1]))
    return np.insert(edges.ravel(), gaps, np.nan), np.insert(np.repeat(values, 2), gaps, np.nan)


def _band(axes: Axes, edges: np.ndarray, values: np.ndarray, errors: np.ndarray, colour: str) -> None:
    places, low = _steps(edges, values - errors)
    axes.fill_between(places, low, _steps(edges, values + errors)[1], color=colour, alpha=0.3, linewidth=0)
