"""`minimize` with a directory loses no finished evaluation, and never reuses one of another loss."""

import math
import os

import numpy as np
import pytest

from advopt import Bayesian, Choice, minimize
from advopt.errors import InputError, StoreError
from advopt.simulation.workers import CrashError

SPACE = {"x": (-5, 5), "y": (-5, 5), "kind": Choice([*"ab"])}


class Loss:
    """Counts its points, and can be interrupted. Its shift stands for data that no fingerprint sees."""

    def __init__(self, limit=math.inf, shift=1.0, noise=0.0):
        self.limit, self.shift, self.noise = limit, shift, noise
        self.points, self.rng = 0, np.random.default_rng(0)

    def identity(self):
        return "loss"

    def __call__(self, p):
        if self.points + np.size(p["x"]) > self.limit:
            raise KeyboardInterrupt
        self.points += np.size(p["x"])
        value = abs(p["x"] - self.shift) + abs(p["y"]) + (p["kind"] == "a") + self.noise * self.rng.normal()
        return np.where(p["y"] > 1, np.nan, value)


def interrupt(loss, directory, **options):
    with pytest.raises(KeyboardInterrupt):
        minimize(loss, SPACE, directory=directory, **options)
    return loss.points


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        (7, {"evaluations": 150}),
        (100, {"evaluations": 150}),
        (100, {"evaluations": 150, "vectorized": True}),
        (8, {"evaluations": 11, "method": Bayesian()}),
    ],
    ids=["first batch", "later", "vectorized", "Bayesian"],
)
def test_an_interrupted_search_repeats_only_one_evaluation(limit, options, tmp_path):
    done, loss = interrupt(Loss(limit), tmp_path, **options), Loss()
    assert minimize(loss, SPACE, directory=tmp_path, **options) == minimize(Loss(), SPACE, **options)
    assert done > 1 and done + loss.points == options["evaluations"] + 1


@pytest.mark.parametrize(
    ("shift", "check", "points", "report"),
    [(1, True, 32 + 50, "They agree"), (1, False, 50, ""), (-9, True, 32 + 150, "starts afresh")],
)
def test_a_noisy_search_continues_unless_its_loss_has_changed(tmp_path, caplog, shift, check, points, report):
    interrupt(Loss(100, noise=0.1), tmp_path, evaluations=150)
    loss = Loss(shift=shift, noise=0.1)
    loss.rng = np.random.default_rng(1)
    assert minimize(loss, SPACE, evaluations=150, directory=tmp_path, check=check).noisy
    assert loss.points == points and report in caplog.text


def test_a_range_too_wide_to_resolve_the_minimum_is_refused():
    with pytest.raises(InputError, match="range of 'x' is too wide"):
        minimize(lambda p: abs(p["x"] - 1.5), {"x": (-1e20, 1e20)}, evaluations=1000)
    best = minimize(lambda p: abs(p["x"] - 3e19), {"x": (-1e20, 1e20)}, evaluations=500)
    assert best.params["x"] == pytest.approx(3e19, rel=1e-4)


def test_more_evaluations_extend_a_finished_search_and_the_same_start_afresh(tmp_path):
    for evaluations, cost in [(50, 50), (80, 31), (80, 80)]:
        best = minimize(loss := Loss(), SPACE, evaluations=evaluations, directory=tmp_path)
        assert (best, loss.points) == (minimize(Loss(), SPACE, evaluations=evaluations), cost)


def test_a_loss_whose_data_changed_starts_afresh_within_its_budget(tmp_path):
    interrupt(Loss(100), tmp_path, evaluations=150)
    interrupt(Loss(30, shift=-2), tmp_path, evaluations=150)
    best = minimize(loss := Loss(shift=-2), SPACE, evaluations=150, directory=tmp_path)
    assert (best, loss.points) == (minimize(Loss(shift=-2), SPACE, evaluations=150), 121)


def test_another_search_in_the_directory_spoils_nothing(tmp_path):
    interrupt(Loss(100), tmp_path, evaluations=150)
    minimize(Loss(), SPACE, evaluations=20, seed=1, directory=tmp_path)
    assert minimize(lambda p: 7.0, SPACE, evaluations=20, directory=tmp_path).value == 7
    minimize(loss := Loss(), SPACE, evaluations=150, directory=tmp_path)
    assert loss.points == 51


def test_a_line_cut_short_costs_one_evaluation_and_a_later_format_is_refused(tmp_path):
    interrupt(Loss(100), tmp_path, evaluations=150)
    (path,) = (tmp_path / "losses").iterdir()
    path.write_bytes(path.read_bytes()[:-4])
    minimize(loss := Loss(), SPACE, evaluations=150, directory=tmp_path)
    assert loss.points == 52
    path.write_text('{"format_version": 2}\n')
    with pytest.raises(StoreError, match="has format 2"):
        minimize(Loss(), SPACE, evaluations=150, directory=tmp_path)


def test_a_crashed_worker_loses_only_its_own_point(tmp_path):
    fuse, calls = tmp_path / "fuse", []
    fuse.touch()

    def loss(p):
        calls.append(p)
        try:
            fuse.unlink()
        except FileNotFoundError:
            return p["x"] ** 2
        os._exit(1)

    with pytest.raises(CrashError):
        minimize(loss, SPACE, evaluations=12, workers=2, directory=tmp_path)
    minimize(loss, SPACE, evaluations=12, directory=tmp_path)
    assert len(calls) == 2  # that point, and the check
