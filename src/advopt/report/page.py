"""Fills the page's template, which escapes all text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from advopt.data.histograms import Histograms
from advopt.errors import StoreError
from advopt.report import channels, figures, tables
from advopt.report.comparison import SHOWN, telling_comparisons
from advopt.report.corner import corner
from advopt.report.profiles import profile
from advopt.report.ranking import Ranking, ranking
from advopt.report.record import Record
from advopt.result import Result, format_value
from advopt.simulation.pythia.card import is_setting, pythia_card
from advopt.simulation.tables import Tables
from advopt.simulation.variations import real_correlations
from advopt.space import Choice

REPORT = "report.html"
MAX_CONVERGENCE, MAX_FAILURES, DRAWS = 24, 20, 4000  # keep the page short and quick to draw
MAX_PROFILES, MAX_RANKINGS = 12, 3
_SHOW: ContextVar[Callable[[str, Figure], None] | None] = ContextVar("show", default=None)


@contextmanager
def showing(show: Callable[[str, Figure], None]) -> Iterator[None]:
    """The figures of a report that is written meanwhile also go to `show`, by name, and are built once."""
    token = _SHOW.set(show)
    try:
        yield
    finally:
        _SHOW.reset(token)


def write_report(directory: str | Path) -> Path:
    """Write report.html into a run's directory, whether the run has finished or not, and return its path."""
    path = Path(directory) / REPORT
    environment = Environment(
        loader=PackageLoader("advopt.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        count="{:,}".format, value=partial(format_value, error=None), duration=_duration, amount=_amount
    )
    template = environment.get_template("page.html.jinja")
    with matplotlib.rc_context(figures.STYLE):
        page = template.render(contents := _contents(Record.read(path.parent)))
        if show := _SHOW.get():
            for name, picture in _pictures(contents):
                show(name, picture.figure)
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from None
    return path


def _contents(run: Record) -> dict[str, Any]:
    result, steps = run.result, run.steps
    estimate = result or (steps[-1] if steps else None)
    values, errors = (estimate.params, estimate.errors) if estimate else ({}, {})
    fixed, interest = _fixed(run), _of_interest(result)
    posterior = None
    if result and result.posterior:
        wanted = interest[:MAX_RANKINGS] if len(result.pulls) else []
        posterior = corner(result.sample(DRAWS), result.params, result.ranges, wanted)
    profiles = [profile(result, name) for name in interest[:MAX_PROFILES]] if result else []
    traced = (
        [name for name in dict.fromkeys([*interest, *values]) if name not in fixed]
        if steps and run.events
        else []
    )
    return {
        "run": run,
        "parameters": {name: format_value(value, errors.get(name)) for name, value in values.items()},
        "fixed": fixed,
        **_data_and_simulation(run),
        "channels": channels.sections(result.channels) if result else [],
        "interest": interest,
        "profiles": [(each, figures.address(each.figure)) for each in profiles],
        "rankings": _rankings(result, interest) if result and result.posterior else [],
        "convergence": [(name, figures.convergence(steps, name)) for name in traced[:MAX_CONVERGENCE]],
        "correlations": _correlations(result) if result else {},
        "corner": posterior,
        "corner_picture": posterior and figures.address(posterior.figure),
        "failures": run.failures[-MAX_FAILURES:],
        "seconds": steps[-1].seconds if steps else {},
        "card": pythia_card(result) if result and any(map(is_setting, values)) else "",
    }


def _pictures(contents: dict[str, Any]) -> Iterator[tuple[str, figures.Picture]]:
    for section in contents["channels"]:
        for pair in section.pairs:
            yield f"{section.yields.name}/{pair.label} before the fit", pair.before
            yield f"{section.yields.name}/{pair.label} after the fit", pair.after
    yield from ((f"data/{table.name}", picture) for table, picture in contents["tables"])
    yield from ((f"data/{name}", picture) for name, picture in contents["comparisons"])
    yield from ((f"profile/{each.name}", picture) for each, picture in contents["profiles"])
    yield from ((f"convergence/{name}", picture) for name, picture in contents["convergence"])
    if contents["corner"]:
        yield f"posterior/{', '.join(contents['corner'].names)}", contents["corner_picture"]


def _fixed(run: Record) -> list[str]:
    """Without a posterior, those with no error and no width in the search. A certain choice has a width."""
    if run.result and run.result.posterior:
        return [name for name in run.result.params if name not in run.result.posterior.space.names]
    if not (searched := {name for step in run.steps for name in step.widths}):
        return []
    estimate = run.result or run.steps[-1]
    return [name for name in estimate.params if name not in searched and not estimate.errors.get(name)]


def _of_interest(result: Result | None) -> list[str]:
    """The free parameters that have no prior."""
    if not result or not result.posterior:
        return []
    nuisances = result.pulls.index
    return [name for name in result.posterior.space.names if name not in nuisances]


def _rankings(result: Result, interest: list[str]) -> list[Ranking]:
    assert result.posterior
    parameters = result.posterior.space.parameters
    ordered = [name for name in interest if not isinstance(parameters[name], Choice)][:MAX_RANKINGS]
    return (
        ([ranking(result, name) for name in ordered] or [ranking(result, None)]) if len(result.pulls) else []
    )


def _data_and_simulation(run: Record) -> dict[str, Any]:
    contents: dict[str, Any] = {"comparisons": [], "selected": False, "binned": None, "tables": []}
    if isinstance(run.observed, Histograms):
        binned = run.result.comparison if run.result else None
        if not binned and isinstance(run.latest, Tables):
            binned = run.latest.compared(run.observed)
        elif not binned and run.latest and run.latest.event_weights.sum() > 0:
            binned = run.observed.compare_events(run.latest)
        if binned:
            contents.update(binned=binned, tables=[(table, tables.picture(table)) for table in binned.tables])
    elif run.observed is not None and run.latest and run.first:
        columns = telling_comparisons(run.observed, run.latest, run.first)
        contents["comparisons"] = [(column.name, figures.histograms(column)) for column in columns]
        contents["selected"] = len(columns) == SHOWN < run.observed.dimension
    return contents


def _correlations(result: Result) -> dict[str, np.ndarray]:
    """A row for each real parameter that has an error, if there are at least two."""
    names, _, matrix = real_correlations(result)
    return dict(zip(names, matrix, strict=True)) if len(names) > 1 else {}


def _amount(count: float) -> str:
    return f"{count:,.0f}" if abs(count) >= 100 else f"{count:.3g}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
