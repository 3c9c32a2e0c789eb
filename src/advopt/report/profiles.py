"""A parameter's profile likelihood, with its intervals."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy.interpolate import PchipInterpolator

from advopt.report.figures import BLUE, GREY, log_axis, new_figure
from advopt.result import Result, format_value
from advopt.result.posterior import RISE
from advopt.space import Choice, Real

TOP = 9.0  # of −2 Δ log L: three standard deviations
LEVELS = {"68%": 1.0, "95%": 3.84}


@dataclass(frozen=True)
class Profile:
    """With the best fit and the 68% interval in words."""

    name: str
    figure: Figure
    words: str


def profile(result: Result, name: str) -> Profile:
    assert result.posterior
    parameter, table = result.posterior.space.parameters[name], result.profile(name)
    figure, rises = new_figure(2.4, bottom=0.12), table[RISE].to_numpy().clip(0, 100 * TOP)
    axes, best = figure.subplots(), result.mode[name]
    axes.set(ylim=(-0.03 * TOP, TOP), ylabel="−2 Δ log L")
    figure.subplots_adjust(left=0.15, right=0.89)
    for label, height in LEVELS.items():
        axes.axhline(height, color=GREY, linewidth=0.7, linestyle="--")
        axes.text(1.015, height, label, transform=axes.get_yaxis_transform(), color=GREY, va="center")
    if isinstance(parameter, Choice):
        places = np.arange(len(table))
        _levels(figure, places, rises)
        axes.set_xticks(places, [f"{value!s:.10}" for value in table[name]])
        return Profile(name, figure, f"best {best}")

    values = table[name].to_numpy(float)
    low, high = result.interval(name, kind="profile")
    near = np.flatnonzero(rises <= max(TOP, rises.min()))
    shown = slice(max(near[0] - 1, 0), near[-1] + 2)
    values, rises = values[shown], rises[shown]
    if not isinstance(parameter, Real):
        _levels(figure, values, rises)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        return Profile(name, figure, f"best {best}; 68%: {low} to {high}")

    values, first = np.unique(values, return_index=True)
    axes.axvspan(low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.locator_params(axis="x", nbins=5)
    axes.ticklabel_format(axis="x", useOffset=False)
    if len(values) > 1:
        grid = np.linspace(values[:-1], values[1:], 8).T.ravel()
        axes.plot(grid, PchipInterpolator(values, rises[first])(grid), color=BLUE)
        axes.set_xlim(values[0], values[-1])
        if parameter.log and values[-1] > 100 * values[0]:
            log_axis(axes, "x")
    return Profile(
        name, figure, "best {}; 68%: {} to {}".format(*_rounded((best, low, high), (high - low) / 2))
    )


def _rounded(values: tuple[float, ...], error: float) -> list[str]:
    return [format_value(float(value), error).split(" ± ")[0] for value in values]


def _levels(figure: Figure, places: np.ndarray, rises: np.ndarray) -> None:
    """Values that are excluded beyond the panel are triangles at its top."""
    (axes,), beyond = figure.axes, rises > TOP
    axes.plot(
        places[~beyond], rises[~beyond], "o", places[beyond], 0 * rises[beyond] + 0.96 * TOP, "^", color=BLUE
    )
    axes.set_xlim(places.min() - 0.5, places.max() + 0.5)
