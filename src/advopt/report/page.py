"""Fills the page's template, which escapes all text."""

from functools import partial
from importlib.resources import files
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, StrictUndefined

from advopt.errors import StoreError
from advopt.report import figures
from advopt.report.comparison import SHOWN, telling_comparisons
from advopt.report.record import Record
from advopt.result import Result, format_value
from advopt.simulation.pythia.card import is_setting, pythia_card

REPORT = "report.html"
MAX_CONVERGENCE, MAX_CONTOURS, MAX_FAILURES = 24, 3, 20  # keep the page short and quick to draw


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
    columns = telling_comparisons(run.observed, run.latest, run.first) if run.latest and run.first else []
    correlations = _correlations(result) if result else {}
    return {
        "run": run,
        "parameters": {name: format_value(value, errors.get(name)) for name, value in values.items()},
        "comparisons": [(column.name, figures.histograms(column)) for column in columns],
        "selected": len(columns) == SHOWN < run.observed.dimension,
        "convergence": [(n, figures.convergence(steps, n)) for n in islice(values, MAX_CONVERGENCE) if steps],
        "correlations": correlations,
        "contours": _contours(result, correlations) if result else [],
        "failures": run.failures[-MAX_FAILURES:],
        "seconds": steps[-1].seconds if steps else {},
        "card": pythia_card(result) if result and any(map(is_setting, values)) else "",
    }


def _correlations(result: Result) -> dict[str, np.ndarray]:
    """A row for each real parameter that has an error, if there are at least two."""
    names = list(result.params)
    kept = [
        i for i, name in enumerate(names) if isinstance(result.params[name], float) and result.errors[name]
    ]
    covariance = result.covariance[np.ix_(kept, kept)]
    errors = np.sqrt(covariance.diagonal())
    return {
        names[i]: row for i, row in zip(kept, covariance / np.outer(errors, errors), strict=True) if kept[1:]
    }


def _contours(result: Result, correlations: dict[str, np.ndarray]) -> list[tuple[str, str, str]]:
    names, real = list(result.params), list(correlations)
    pairs = sorted(combinations(real, 2), key=lambda pair: -abs(correlations[pair[0]][real.index(pair[1])]))
    drawn = []
    for across, up in pairs[:MAX_CONTOURS]:
        both = [names.index(across), names.index(up)]
        centre = np.array([result.params[across], result.params[up]])
        drawn.append((across, up, figures.contours(centre, result.covariance[np.ix_(both, both)])))
    return drawn


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
