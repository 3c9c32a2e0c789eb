"""The surrogate on losses whose minimum is known."""

import numpy as np
import pytest
import torch

from advopt.search.distributions import Gaussian
from advopt.search.quadratic import Quadratic
from advopt.search.surrogate import Surrogate
from advopt.space import Choice, Integer, Space

HESSIAN = np.array([[2.0, 1.0], [1.0, 2.0]])
SQUARE = {"x": (0, 1), "y": (0, 1)}


def propose(space, loss, radius=100.0):
    space = Space(space)
    points = space.snap(np.random.default_rng(0).random((40, len(space))))
    surrogate = Surrogate(space)
    surrogate.add(points, np.array([loss(point) for point in points]))
    gaussian = Gaussian(torch.full((2,), 0.5), torch.tensor([[0.2, 0], [0.1, 0.3]]))
    return surrogate.propose(gaussian, radius), surrogate.losses[0]


def bowl(minimum):
    return lambda point: (point[:2] - minimum) @ HESSIAN @ (point[:2] - minimum)


def test_it_finds_the_minimum_of_a_quadratic_and_knows_the_gain():
    proposal, lowest = propose(SQUARE, bowl([0.3, 0.6]))
    np.testing.assert_allclose(proposal.point, [0.3, 0.6], atol=1e-6)
    assert proposal.gain == pytest.approx(lowest)


def test_the_other_coordinate_adjusts_to_a_bound():
    np.testing.assert_allclose(propose(SQUARE, bowl([1.2, 0.5]))[0].point, [1, 0.6], atol=1e-6)


def test_a_real_adjusts_to_a_rounded_integer():
    proposal, _ = propose({"n": Integer(0, 9), "y": (0, 1)}, bowl([0.47, 0.5]))
    np.testing.assert_allclose(proposal.point, [0.45, 0.51], atol=1e-6)


def test_it_combines_the_best_values_of_the_choices():
    space = SQUARE | {name: Choice([0, 1]) for name in "abcde"}
    proposal, _ = propose(space, lambda point: bowl([0.3, 0.6])(point) + 0.05 * point[2:].sum())
    np.testing.assert_allclose(proposal.point, [0.3, 0.6, *[0.25] * 5], atol=1e-6)


def test_it_proposes_nothing_for_a_loss_without_structure():
    rng = np.random.default_rng(1)
    assert propose(SQUARE, lambda point: rng.random())[0] is None


@pytest.mark.parametrize("curvatures", [(1e-3, 1.0), (-2.0, 1.0), (0.0, 0.0)])
def test_a_step_goes_downhill_to_the_radius(curvatures):
    model = Quadratic.of(np.array([3.0, -4.0]), np.diag(curvatures))
    step = -model.slopes / model.stiffened(radius=2, misfit=0)
    assert np.linalg.norm(step) == pytest.approx(2, rel=0.1)
    assert model(step) < 0
