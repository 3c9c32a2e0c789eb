import pickle

import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement

from advopt import Bayesian, Choice, Integer, Minimizer, Real, minimize
from advopt.errors import InputError
from advopt.search.bayesian import BayesianOptimizer
from advopt.search.gaussian_process import GaussianProcess, contained
from advopt.space import Space

PLANE = {"x": (-5, 10), "y": (0, 15)}


def branin(params):
    x, y = params["x"], params["y"]
    return (
        (y - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6) ** 2
        + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x)
        + 10
    )


def drive(optimizer, loss, evaluations, error=None):
    while len(optimizer.losses) < evaluations and not optimizer.finished:
        losses = np.array([loss(point) for point in optimizer.ask()])
        optimizer.tell(losses, None if error is None else np.full(len(losses), error))
    return optimizer


def line(seed=0):
    return BayesianOptimizer(Space({"x": (0, 1)}), seed)


def test_it_solves_branin_and_reports_the_loss_that_it_saw():
    best = minimize(branin, PLANE, evaluations=45, method=Bayesian())
    assert best.value == branin(best.params) == pytest.approx(0.397887, abs=0.02)
    assert (best.evaluations, best.noisy) == (45, False)


def test_a_mixed_space():
    def loss(p):
        reals = (p["x"] - 1) ** 2 + p["y"] ** 2 + np.log10(p["rate"] / 0.01) ** 2
        return reals + (p["k"] - 7) ** 2 / 10 + 3 * (p["kind"] != "b")

    space = {"x": (-5, 5), "y": (-5, 5), "rate": Real(1e-4, 1, log=True)}
    best = minimize(
        loss, space | {"k": Integer(0, 20), "kind": Choice([*"abcd"])}, evaluations=60, method=Bayesian()
    )
    assert (best.params["kind"], best.params["k"]) == ("b", 7)
    assert best.value < 0.05


def test_a_small_discrete_space_is_finished_once_every_point_is_known():
    space = {"a": Choice([*"xyz"]), "k": Integer(1, 3)}
    best = minimize(lambda p: ord(p["a"]) - p["k"], space, evaluations=100, method=Bayesian())
    assert best.params == {"a": "x", "k": 3}
    assert 9 <= best.evaluations < 15


@pytest.mark.parametrize("error", [None, 0.02])
def test_under_noise_it_recommends_the_least_mean_and_not_the_luckiest_draw(error):
    rng = np.random.default_rng(0)
    optimizer = drive(line(), lambda x: (x[0] - 0.3) ** 2 + rng.normal(0, 0.02), 50, error)
    point, value = optimizer.recommend()
    assert optimizer.noisy
    assert point[0] == pytest.approx(0.3, abs=0.07)
    assert abs(value) < 0.02 < -optimizer.losses.min()
    assert abs(point[0] - 0.3) < 2 * optimizer.widths()[0] < 0.5


@pytest.mark.parametrize("seed", range(4))
def test_it_leaves_a_noisy_plateau(seed):
    rng = np.random.default_rng(seed)
    optimizer = drive(line(seed), lambda x: min(100 * (x[0] - 0.1) ** 2, 1) + rng.normal(0, 0.05), 25, 0.05)
    assert optimizer.recommend()[0][0] == pytest.approx(0.1, abs=0.02)


def test_a_flat_loss_keeps_it_exploring():
    optimizer = drive(line(), lambda x: 1.0, 30)
    assert optimizer.recommend()[1] == 1
    assert len(np.unique(optimizer.points)) == 29  # one point is repeated, to look for noise


def test_repeated_points_under_noise():
    rng = np.random.default_rng(0)
    optimizer = BayesianOptimizer(Space({"a": Choice([*"xyz"])}), 0)
    drive(optimizer, lambda x: abs(x[0] - 0.5) + rng.normal(0, 0.1), 30, 0.1)
    assert (optimizer.recommend()[0], optimizer.failures) == (0.5, 0)


def test_it_survives_a_model_that_cannot_be_fitted(monkeypatch):
    def fail(self):
        raise torch.linalg.LinAlgError("not positive definite")

    optimizer = line()
    with monkeypatch.context() as patch:
        patch.setattr(GaussianProcess, "fit", fail)
        drive(optimizer, lambda x: (x[0] - 0.3) ** 2, 10)
    assert optimizer.metrics()["failed model fits"] >= 4
    assert optimizer.recommend()[1] == optimizer.losses.min()
    assert drive(optimizer, lambda x: (x[0] - 0.3) ** 2, 22).recommend()[1] < 1e-5


def test_failed_evaluations_and_huge_losses_are_avoided():
    def loss(x):
        return np.nan if x[0] > 0.7 else 1e200 if x[0] < 0.1 else (x[0] - 0.3) ** 2

    assert drive(line(), loss, 35).recommend()[0][0] == pytest.approx(0.3, abs=0.02)


def test_the_search_depends_only_on_the_seed_and_survives_pickling():
    first, second = (Minimizer(PLANE, seed=3, method=Bayesian()) for _ in range(2))
    for step in range(5):
        torch.manual_seed(step)
        state = torch.get_rng_state()
        first.tell([branin(params) for params in first.ask()])
        assert torch.equal(state, torch.get_rng_state())
        torch.manual_seed(99)
        second = pickle.loads(pickle.dumps(second))
        with torch.no_grad():
            second.tell([branin(params) for params in second.ask()])
    assert first.ask() == second.ask()
    assert second.optimizer.failures == 0


def test_losses_whose_difference_overflows():
    optimizer = drive(line(), lambda x: 1.7e308 * (2 * x[0] - 1), 9)
    assert (optimizer.recommend()[1], optimizer.failures) == (optimizer.losses.min(), 0)


def test_ask_and_tell_say_when_every_point_is_known():
    search = Minimizer({"k": Integer(1, 3)}, method=Bayesian())
    while not search.finished:
        search.tell([params["k"] for params in search.ask()])
    assert (search.best.params, search.ask()) == ({"k": 1}, [])
    with pytest.raises(InputError, match="finished"):
        search.tell([])


def fitted(error, settings=None):
    space, rng = Space({"x": (0, 1), "k": Integer(1, 9), "kind": Choice([*"abc"])}), np.random.default_rng(0)
    points, others = space.snap(rng.random((2, 30, 3)))
    losses = np.sin(5 * points[:, 0]) + points[:, 1] + (points[:, 2] == 0.5)
    with contained(rng):
        process = GaussianProcess(space, points, losses, error and np.full(30, error), settings)
        if settings is None:
            process.fit()
    return process, others


@pytest.mark.parametrize("error", [None, 1e-9, 0.1])
class TestGaussianProcess:
    def test_the_posterior_and_the_slope_of_the_improvement_are_botorchs(self, error):
        process, points = fitted(error)
        points = torch.tensor(points, requires_grad=True)
        exact = process.model.posterior(points).distribution
        torch.testing.assert_close(process.posterior.posterior(points).mean[:, 0], exact.mean)
        torch.testing.assert_close(process.posterior.covariance(points), exact.covariance_matrix)
        ours, theirs = (
            torch.autograd.grad(LogExpectedImprovement(model, 1.0)(points[:, None]).sum(), points)
            for model in (process.posterior, process.model)
        )
        torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5)

    def test_its_settings_carry_over_to_a_new_model(self, error):
        process, points = fitted(error)
        np.testing.assert_allclose(
            fitted(error, process.settings)[0].predict(points), process.predict(points)
        )

    def test_polishing_improves_the_reals_and_holds_the_rest(self, error):
        process, (point, *_) = fitted(error)
        lowness = process.lowness()
        polished = lowness.polish(point)
        assert (polished[1:] == point[1:]).all()
        assert lowness(polished[None]) > lowness(point[None])


def test_the_libraries_warnings_do_not_reach_the_user(recwarn):
    drive(line(), lambda x: (x[0] - 0.3) ** 2, 9)  # GPyTorch warns of so little noise
    assert not recwarn.list
