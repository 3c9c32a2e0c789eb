"""Constraints and fixed parameters, through every entry point."""

import pickle
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import advopt
from advopt import AVO, NES, Bayesian, BoostedTrees, Choice, Integer, Minimizer, Real, Samples, Space
from advopt.cli.calibrate import calibration_parser, prepared
from advopt.cli.parsing import parse
from advopt.errors import InputError, StoreError
from advopt.simulation.reuse import reusable_blocks
from advopt.simulation.source import EventSource

SPACE = {"x": (-2, 2), "limit": 1.0, "y": (-2, 2)}
DATA = np.random.default_rng(0).normal([0.4, 0.5], 1, (500, 2))


def below(p):
    return p["x"] + p["y"] < p["limit"]


def simulate(p, n, rng):
    if not below(p):
        pytest.fail(f"called at {p}")
    return rng.normal([p["x"], p["y"]], 1, (n, 2))


def ring(p):
    return p["c"] != "b" and p["k"] <= np.hypot(p["x"], p["phase"]) < p["k"] + 0.5


RING = Space(
    {"x": (-3, 3), "phase": Real(-3, 3, periodic=True), "k": Integer(0, 4), "c": Choice([*"abc"])}, ring
)


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_repair_moves_only_forbidden_points_and_makes_them_allowed(point):
    point = RING.wrap(np.array([point]))
    repaired = RING.repair(point)
    assert ring(RING.decode(repaired[0]))
    assert (repaired == point).all() == ring(RING.decode(point[0]))


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        (lambda p: p["z"] > 0, "failed at .*KeyError: 'z'"),
        (lambda p: p["x"] - p["y"], "True or False"),
        (lambda p: None, "True or False"),
        ("x < y", "must be a function"),
        (lambda p: p["x"] == p["y"], "allows only 0 of"),
    ],
)
def test_a_bad_constraint_is_refused_before_anything_is_simulated(constraint, cause):
    with pytest.raises(InputError, match=cause):
        advopt.calibrate(lambda *_: pytest.fail("simulated"), DATA, SPACE, budget=999, constraint=constraint)


@pytest.mark.parametrize("method", [Bayesian(), NES(), AVO(BoostedTrees())], ids=type)
def test_a_search_simulates_and_recommends_allowed_points_only(method):
    space = Space(SPACE, below)
    with closing(EventSource(simulate, space, budget=1000, seed=0)) as source:
        guesses = list(method.search(source, Samples(DATA), 0, 1000))
    assert guesses and all(below(space.decode(each.point)) for each in (*guesses, *source.blocks))
    assert sum(len(block.samples) for block in source.blocks) == source.spent


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"evaluations": 1500}, 1e-3),
        ({"evaluations": 1500, "vectorized": True}, 1e-3),
        ({"evaluations": 25, "method": Bayesian()}, 0.7),
    ],
)
def test_a_minimum_on_the_boundary_is_found_from_inside(options, tolerance):
    def loss(p):
        assert list(p) == list(SPACE) and np.all(below(p))
        return (p["x"] - 1.5) ** 2 + (p["y"] - 1) ** 2

    best = advopt.minimize(loss, SPACE, constraint=below, **options)
    assert best.params == pytest.approx({"x": 0.75, "limit": 1, "y": 0.25}, abs=tolerance)
    assert best.value == pytest.approx(loss(best.params))


def test_ask_and_tell_keep_the_constraint_through_a_pickle():
    search = pickle.loads(pickle.dumps(Minimizer(SPACE, constraint=below)))
    for _ in range(10):
        batch = search.ask()
        assert all(map(below, batch))
        search.tell([-p["x"] - p["y"] for p in batch])
    assert search.best.value == pytest.approx(-1)


def test_a_scan_leaves_out_forbidden_values():
    options = {"constraint": below, "points": 5, "families": {"trees": BoostedTrees()}, "budget": 600}
    line = advopt.scan(simulate, DATA, SPACE, **options)
    assert (line.values, line.fixed, line.events) == ([-2, -1, 0], {"limit": 1, "y": 0}, 600)
    with pytest.raises(InputError, match="forbids the whole scan"):
        advopt.scan(simulate, DATA, SPACE | {"limit": -3}, **options)


def test_pseudo_data_get_the_fixed_values_and_refuse_a_forbidden_truth():
    assert len(advopt.pseudo_data(simulate, SPACE, {"x": 0, "y": 0}, 9, constraint=below)) == 9
    for truth in ({"x": 1, "y": 1}, {"x": 0, "y": 0, "limit": 2}):
        with pytest.raises(InputError, match="breaks the constraint"):
            advopt.pseudo_data(simulate, SPACE, truth, 9, constraint=below)


def test_a_config_has_priors_fixed_values_and_a_constraint(tmp_path):
    (tmp_path / "run.yaml").write_text(f"""
simulator: {__name__}.simulate
constraint: {__name__}.below
observed: {{truth: {{x: 0, y: 0}}, events: 50}}
space:
  x:
    low: -2
    high: 2
    prior: {{class_path: torch.distributions.Normal, init_args: {{loc: 1, scale: 0.5}}}}
  limit: 1.0
  y:
    class_path: advopt.Real
    init_args:
      low: -2
      high: 2
      periodic: true
      prior: {{class_path: scipy.stats.norm, init_args: {{loc: 1}}}}
budget: 1000
""")
    options = prepared(*parse(calibration_parser("calibrate"), ["--config", str(tmp_path / "run.yaml")]))
    space = Space(options["space"], options["constraint"])
    assert (space.fixed, space.periodic.tolist(), space.constraint) == ({"limit": 1}, [False, True], below)
    peaks = [parameter.prior(np.array([0.75])).item() for parameter in space.parameters.values()]
    assert np.exp(peaks) * np.sqrt(2 * np.pi) == pytest.approx([2, 1])


def test_a_run_is_tied_to_its_space_but_its_events_serve_another(tmp_path):
    from scipy.stats import norm

    def stop(step):
        raise KeyboardInterrupt

    def run(space, constraint):
        advopt.calibrate(
            simulate, DATA, space, budget=900, constraint=constraint, directory=tmp_path, observers=[stop]
        )

    with pytest.raises(KeyboardInterrupt):
        run(SPACE, below)
    narrower = SPACE | {"x": Real(-2, 2, prior=norm())}, lambda p: below(p) and p["x"] < 0
    for changed in [
        (SPACE | {"limit": 0.9}, below),
        (narrower[0], below),
        (SPACE, narrower[1]),
        (SPACE, None),
    ]:
        with pytest.raises(StoreError, match="different space"):
            run(*changed)
    points = np.array([block.point for block in reusable_blocks([tmp_path], simulate, Space(SPACE))])
    kept = reusable_blocks([tmp_path], simulate, Space(*narrower))
    assert 0 < len(kept) == (points[:, 0] < 0.5).sum()
    with pytest.raises(InputError, match="none of the events"):
        reusable_blocks([tmp_path], simulate, Space(SPACE | {"limit": 0.9}))
