"""Pictures of measured tables against predictions, each with a ratio panel and its chi-squared."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from advopt.data.histograms import Comparison, TableComparison
from advopt.errors import InputError
from advopt.report.figures import (
    BLUE,
    DECADES,
    GREY,
    MARGINS,
    WIDTH,
    address,
    band,
    bin_axis,
    log_axis,
    new_figure,
    off_scale,
    steps,
)
from advopt.result import Result

COLOURS = (BLUE, "#d9730d", "#2e8b57", "#8e44ad")  # of the predictions, in turn
HEIGHT = 3.2  # inches, per table
PANELS = {"height_ratios": (2.2, 1), "hspace": 0.1}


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
    band(bottom, edges, np.ones(len(data)), relative, GREY)
    bottom.axhline(1, color="k", linewidth=0.6)
    ratios = np.array([each.prediction / divisors for each in predictions.values()])
    offsets = np.nan_to_num(np.maximum(np.abs(ratios - 1).max(axis=0), relative))
    reach = float(np.clip(1.5 * np.quantile(offsets, 0.8), 0.01, 1))

    lines = []
    for each, ratio, colour in zip(predictions.values(), ratios, cycle(COLOURS)):
        lines += top.plot(*steps(edges, each.prediction), color=colour, linewidth=1.1)
        bottom.plot(*steps(edges, ratio), color=colour, linewidth=1.1)
        band(bottom, edges, ratio, each.prediction_errors / np.abs(divisors), colour)
        off_scale(bottom, centres, ratio, (1 - reach, 1 + reach), colour)
    top.errorbar(centres, data, errors, fmt="k.", markersize=3.5, elinewidth=0.8)

    labels = [f"{label}: χ²/ndf = {each.chi2:.1f}/{each.ndf}" for label, each in predictions.items()]
    legend = top.legend(
        lines, labels, title=None if table.weight else "not fitted", frameon=False, fontsize=8
    )
    legend.get_title().set_fontsize(8)
    for text in legend.get_texts():
        text.set_parse_math(False)
    if data.min() > 0 and data.max() > DECADES * data.min():
        top.set_ylim(data.min() / 3, data.max() * 4)
        log_axis(top, "y")
    else:
        top.margins(y=0.3)
    bin_axis(bottom, edges)
    bottom.set(ylim=(1 - reach, 1 + reach), ylabel="sim. / data")
    bottom.locator_params(axis="y", nbins=4, prune="upper")
