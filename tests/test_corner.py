import base64
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet

from advopt.report import figures
from advopt.report.corner import Axis, corner

DRAWS = 4000
pytestmark = pytest.mark.filterwarnings("error")


def plot(ranges=None, **columns):
    draws = pd.DataFrame(columns)
    return corner(draws, draws.iloc[0], ranges or {})


def inside(shown, points):
    """Whether each point lies in the first pair's 95% region, and in its 68% region."""
    areas = [area for area in shown.figure.axes[1].collections if isinstance(area, ContourSet)]
    outlines = [map(matplotlib.path.Path, area.get_paths()[0].to_polygons()) for area in areas]
    return [sum(outline.contains_points(points) for outline in area) % 2 == 1 for area in outlines]


@pytest.fixture
def normals():
    return np.random.default_rng(0).normal(size=(20, DRAWS))


def test_contours_hold_their_shares_and_follow_a_curved_valley(normals):
    x, y = normals[0], normals[0] ** 2 + 0.3 * normals[1]
    shown = plot(x=x, y=y)
    shares = np.mean(inside(shown, np.column_stack([x, y])), axis=1)
    assert shares == pytest.approx([0.95, 0.68], abs=0.025)  # the grid's resolution
    assert inside(shown, [[-1.4, 2], [0, 2], [1.4, 2]])[0].tolist() == [True, False, True]


def test_rival_solutions_are_separate_islands(normals):
    side = np.where(normals[2] > 0.8, 10, 0)
    shown = plot(x=side + 0.01 * normals[0], y=side + 0.01 * normals[1])
    assert inside(shown, [[0, 0], [2, 2], [10, 10], [0, 10]])[0].tolist() == [True, False, True, False]


def test_a_near_bound_is_shaded_and_the_contours_end_at_it(normals):
    shown = plot({"x": (0, 100), "y": (-50, 50)}, x=np.abs(normals[0]), y=normals[1])
    (shade,) = shown.figure.axes[1].patches
    assert shade.get_bbox().xmax == pytest.approx(0)
    assert inside(shown, [[0.01, 0], [-0.01, 0]])[1].tolist() == [True, False]


def test_of_many_parameters_those_are_shown_that_an_error_bar_describes_worst(normals):
    columns = {f"p{i}": column for i, column in enumerate(normals)}
    columns["p3"] = np.abs(normals[3])
    columns["p8"] = normals[8] + 20 * (normals[8] > 1)
    columns["p17"] = normals[17] + 2 * normals[11]
    columns["p19"] = np.where(normals[19] > 1, "a", "b")
    shown = plot(**columns)
    assert (shown.names, shown.omitted) == (["p3", "p8", "p11", "p17", "p19"], 15)


def test_a_wanted_parameter_is_shown_however_normal_it_is(normals):
    draws = pd.DataFrame({f"p{i}": np.abs(column) if i else column for i, column in enumerate(normals)})
    assert "p0" not in corner(draws, draws.iloc[0], {}).names
    assert "p0" in corner(draws, draws.iloc[0], {}, wanted=["p0"]).names


def test_what_does_not_vary_is_left_out(normals):
    certain = {"fixed": np.full(DRAWS, 2.5), "choice": ["a"] * DRAWS}
    shown = plot(x=normals[0], **certain)
    assert (shown.names, shown.omitted, len(shown.figure.axes)) == (["x"], 0, 1)
    assert plot(**certain) is None


@pytest.mark.parametrize(
    ("values", "labels", "counts"),
    [
        ([5, 3, 5, 4, 5], ["3", "4", "5"], [1, 1, 3]),
        ([0.5, 0.25, 0.5], ["0.25", "0.5"], [1, 2]),
        ([True, False, False], ["False", "True"], [2, 1]),
        ([[1, 2], None, None], ["None", "[1, 2]"], [2, 1]),
    ],
)
def test_each_value_of_an_integer_or_a_choice_has_its_bar(values, labels, counts):
    axis = Axis.of(pd.Series(values), values[0], None)
    assert (list(axis.ticks.values()), axis.counts[::2].tolist()) == (labels, counts)
    assert axis.ticks[axis.estimate] == str(values[0])


@pytest.mark.parametrize(
    ("values", "bounds"),
    [(np.geomspace(1e-3, 1e3, DRAWS), (1e-3, 1e3)), (np.arange(DRAWS) % 50, None)],
    ids=["decades", "integers"],
)
def test_even_draws_give_an_even_histogram(values, bounds):
    inner = Axis.of(pd.Series(values), 1, bounds).counts[3:-3]
    assert np.abs(inner - inner.mean()).max() < 4.5 * inner.mean() ** 0.5


def test_a_choices_values_stay_text_in_the_picture(normals):
    with matplotlib.rc_context(figures.STYLE):
        address = figures.address(plot(shape=np.where(normals[0] > 0, "<b>&", "$\\x{$")).figure)
    texts = set(ElementTree.fromstring(base64.b64decode(address.split(",")[1])).itertext())
    assert {"<b>&", "$\\x{$"} <= texts
