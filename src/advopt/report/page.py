"""Fills the page's template, which escapes all text."""

from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, StrictUndefined

from advopt.data.histograms import Histograms
from advopt.errors import StoreError
from advopt.report import figures, tables
from advopt.report.comparison import SHOWN, telling_comparisons
from advopt.report.corner import corner
from advopt.report.record import Record
from advopt.result import Result, Step, format_value
from advopt.simulation.pythia.card import is_setting, pythia_card
from advopt.simulation.variations import real_correlations

REPORT = "report.html"
MAX_CONVERGENCE, MAX_FAILURES, DRAWS = 24, 20, 4000  # keep the page short and quick to draw


def write_report(directory: str | Path) -> Path:
    """Write report.html into a run's directory, whether the run has finished or not, and return its path."""
    path = Path(directory) / REPORT
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters.update(
        count="{:,}".format, value=partial(format_value, error=None), duration=_duration
    )
    template = environment.from_string((files(__package__) / "page.html.jinja").read_text(encoding="utf-8"))
    with matplotlib.rc_context(figures.STYLE):
        page = template.render(_contents(Record.read(path.parent)))
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from None
    return path


def _contents(run: Record) -> dict[str, Any]:
    result, steps = run.result, run.steps
    estimate = result or (steps[-1] if steps else None)
    values, errors = (estimate.params, estimate.errors) if estimate else ({}, {})
    posterior = (
        corner(result.sample(DRAWS), result.params, result.ranges) if result and result.posterior else None
    )
    fixed = _fixed(values, steps)
    traced = [name for name in values if name not in fixed] if steps else []
    return {
        "run": run,
        "parameters": {name: format_value(value, errors.get(name)) for name, value in values.items()},
        "fixed": fixed,
        **_data_and_simulation(run),
        "convergence": [(name, figures.convergence(steps, name)) for name in traced[:MAX_CONVERGENCE]],
        "correlations": _correlations(result) if result else {},
        "corner": posterior,
        "corner_picture": posterior and figures.address(posterior.figure),
        "failures": run.failures[-MAX_FAILURES:],
        "seconds": steps[-1].seconds if steps else {},
        "card": pythia_card(result) if result and any(map(is_setting, values)) else "",
    }


def _fixed(values: dict[str, Any], steps: list[Step]) -> list[str]:
    """Those in which the search has no width. An error of 0 does not tell: a certain choice has it too."""
    searched = {name for step in steps for name in step.widths}
    return [name for name in values if name not in searched] if searched else []


def _data_and_simulation(run: Record) -> dict[str, Any]:
    contents: dict[str, Any] = {"comparisons": [], "selected": False, "binned": None, "tables": []}
    if isinstance(run.observed, Histograms):
        binned = run.result.comparison if run.result else None
        if not binned and run.latest and run.latest.event_weights.sum() > 0:
            binned = run.observed.compare_events(run.latest)
        if binned:
            contents.update(binned=binned, tables=[(table, tables.picture(table)) for table in binned.tables])
    elif run.latest and run.first:
        columns = telling_comparisons(run.observed, run.latest, run.first)
        contents["comparisons"] = [(column.name, figures.histograms(column)) for column in columns]
        contents["selected"] = len(columns) == SHOWN < run.observed.dimension
    return contents


def _correlations(result: Result) -> dict[str, np.ndarray]:
    """A row for each real parameter that has an error, if there are at least two."""
    names, _, matrix = real_correlations(result)
    return dict(zip(names, matrix, strict=True)) if len(names) > 1 else {}


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
