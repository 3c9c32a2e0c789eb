"""Scores against closed forms, and natural gradients against explicit Fisher matrices."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from advopt.errors import InputError
from advopt.search.discrete import Bernoulli, BoundedInteger, Categorical
from advopt.search.distributions import Gaussian, SearchDistribution, SeparableGaussian, mirror
from advopt.search.product import Product
from advopt.search.score import score, scores
from advopt.space import Choice, Integer, Space


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def flat(tensors):
    return torch.cat([part.detach().flatten() for part in tensors])


def tilted(distribution):
    """Move the logits away from uniform."""
    logits = distribution.logits.detach()
    logits += torch.from_numpy(np.random.default_rng(0).normal(size=logits.shape))
    return distribution


def gaussian():
    return Gaussian(tensor([0.3, -1.0]), tensor([[0.5, 0], [0.8, 2.0]]))


def separable():
    return SeparableGaussian(tensor([0.3, -1.0]), tensor([0.5, 2.0]))


def bernoulli():
    return tilted(Bernoulli(3))


def categorical():
    return tilted(Categorical([3, 2, 4]))


def integers():
    return BoundedInteger([7, 30], tensor([0.2, 0.6]), tensor([0.2, 0.1]))


def product():
    return Product([(separable(), [3, 0]), (tilted(Categorical([3, 2])), [1, 2])])


every_distribution = pytest.mark.parametrize(
    "build", [gaussian, separable, bernoulli, categorical, integers, product]
)


def quadrature(distribution):
    """Draws and weights that integrate the squared score exactly."""
    if isinstance(distribution, Product):
        (a, weights_a), (b, weights_b) = map(quadrature, distribution.factors)
        pairs = torch.cat([a.repeat_interleave(len(b), 0), b.repeat(len(a), 1)], 1)
        return pairs[:, distribution.order], torch.outer(weights_a, weights_b).flatten()
    if isinstance(distribution, Gaussian | SeparableGaussian):
        nodes, weights = np.polynomial.hermite_e.hermegauss(5)
        offsets = distribution.colour(np.array(list(itertools.product(nodes, nodes))))
        return distribution.centre() + tensor(offsets), tensor(np.outer(weights, weights).ravel() / 2 / np.pi)
    draws = tensor(list(itertools.product(*map(range, distribution.levels))))
    return draws, distribution.log_prob(draws).detach().exp()


@every_distribution
def test_log_prob_is_that_of_the_torch_distribution(build):
    distribution = build()
    draws = distribution.sample(50, np.random.default_rng(0))
    torch.testing.assert_close(distribution.log_prob(draws), distribution().log_prob(draws))


@every_distribution
def test_draws_follow_the_distribution(build):
    distribution = build()
    nodes, weights = quadrature(distribution)
    draws = distribution.sample(40_000, np.random.default_rng(0))
    assert weights.sum() == pytest.approx(1)
    torch.testing.assert_close(draws.mean(0), weights @ nodes, atol=0.05, rtol=0)
    expected = torch.cov(nodes.T, correction=0, aweights=weights)
    torch.testing.assert_close(torch.cov(draws.T), expected, atol=0.05, rtol=0.03)


@every_distribution
def test_the_natural_gradient_solves_the_explicit_fisher_system(build):
    distribution = build()
    nodes, weights = quadrature(distribution)
    matrix = scores(distribution, nodes)
    fisher = matrix.T @ (weights[:, None] * matrix)
    gradients = score(distribution, distribution.sample(3, np.random.default_rng(1)), tensor([1, -2, 0.5]))
    natural = flat(distribution.precondition(gradients))
    torch.testing.assert_close(fisher @ natural, flat(gradients), atol=1e-4, rtol=1e-4)


@every_distribution
def test_a_small_move_changes_log_prob_as_the_score_predicts(build):
    distribution = build()
    draws = distribution.sample(5, np.random.default_rng(2))
    steps = [1e-6 * part for part in distribution.precondition(score(distribution, draws[:1], tensor([1])))]
    before, predicted = distribution.log_prob(draws).detach(), scores(distribution, draws) @ flat(steps)
    distribution.move(steps)
    torch.testing.assert_close(
        distribution.log_prob(draws).detach() - before, predicted, atol=1e-9, rtol=1e-3
    )


@every_distribution
@settings(max_examples=15, derandomize=True, deadline=None)
@given(weight=st.floats(-5, 5), seed=st.integers(0, 1000))
def test_a_large_move_leaves_a_valid_distribution(build, weight, seed):
    distribution, rng = build(), np.random.default_rng(seed)
    distribution.move(
        distribution.precondition(score(distribution, distribution.sample(1, rng), tensor([weight])))
    )
    draws = distribution.sample(20, rng)
    assert distribution.log_prob(draws).isfinite().all()
    assert np.all(np.abs(distribution.points(draws) - 0.5) <= 0.5)


def test_gaussian_score_and_natural_gradient_in_closed_form():
    distribution, z = gaussian(), tensor([0.7, -1.5])
    scale = distribution.scale.detach()
    gradients = score(distribution, (distribution.centre() + scale @ z)[None], tensor([1]))
    shape = torch.outer(z, z) - torch.eye(2)
    torch.testing.assert_close(gradients[0], scale.inverse().T @ z)
    torch.testing.assert_close(gradients[1], (scale.inverse().T @ shape).tril())
    of_mean, of_scale = distribution.precondition(gradients)
    torch.testing.assert_close(of_mean, scale @ z)
    torch.testing.assert_close(of_scale @ scale.T + scale @ of_scale.T, scale @ shape @ scale.T)


def test_separable_score_in_closed_form():
    of_mean, of_log_width = score(separable(), tensor([[1.3, 0.0]]), tensor([1]))
    torch.testing.assert_close(of_mean, tensor([4, 0.25]))
    torch.testing.assert_close(of_log_width, tensor([3, -0.75]))


def test_a_bernoulli_step_is_equation_1():
    distribution, draws, fitness = bernoulli(), tensor([[1, 0, 1], [0, 0, 1]]), tensor([0.2, -0.1])
    before = distribution.probabilities()
    distribution.move(distribution.precondition(score(distribution, draws, fitness)))
    expected = before + fitness.numpy() @ (draws.numpy() - before)
    np.testing.assert_allclose(distribution.probabilities(), expected)


def test_a_categorical_score_is_one_hot_minus_probabilities():
    distribution = categorical()
    (gradient,) = score(distribution, tensor([[2, 0, 3]]), tensor([1]))
    np.testing.assert_allclose(gradient, np.eye(4)[[2, 0, 3]] - distribution.probabilities())


def test_a_categorical_keeps_its_floor():
    distribution = Categorical([4], floor=0.1)
    distribution.move(distribution.precondition(score(distribution, tensor([[1]]), tensor([1]))))
    np.testing.assert_allclose(distribution.probabilities()[0], np.array([0.025, 1, 0.025, 0.025]) / 1.075)


def test_a_very_wide_integer_has_the_natural_gradient_of_a_gaussian():
    wide = BoundedInteger([10**6], tensor([0.5]), tensor([0.05]))
    natural = wide.precondition(score(wide, tensor([[600_000]]), tensor([1])))
    torch.testing.assert_close(flat(natural), tensor([0.1, 1.5]), atol=0, rtol=0.01)


def test_a_subclass_needs_only_forward():
    class Laplace(SearchDistribution):
        def __init__(self):
            super().__init__()
            self.mean = torch.nn.Parameter(tensor([0.0]))

        def forward(self):
            return torch.distributions.Independent(torch.distributions.Laplace(self.mean, 3.0), 1)

    laplace, state = Laplace(), torch.get_rng_state()
    first, second = (laplace.sample(4, np.random.default_rng(0)) for _ in range(2))
    assert torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), state)
    assert laplace.precondition([tensor([1.0])])[0].item() == pytest.approx(9)  # the Fisher is 1 / 3²


def test_score_works_where_gradients_are_off():
    with torch.no_grad():
        assert score(separable(), tensor([[1.3, 0.0]]), tensor([1]))[0][0] == pytest.approx(4)


def test_a_fitted_gaussian_whitens_its_points():
    points = gaussian().sample(100, np.random.default_rng(0))
    white = Gaussian.fit(points).whiten(points)
    torch.testing.assert_close(torch.cov(white.T), torch.eye(2).double())


def test_a_product_over_a_space_reaches_every_value():
    space = Space(
        {"c": Choice(["a", "b", "c"]), "x": (0, 1), "n": Integer(2, 5), "on": Choice([False, True])}
    )
    distribution = Product.over(space, 0.3)
    params = [
        space.decode(p) for p in distribution.points(distribution.sample(200, np.random.default_rng(0)))
    ]
    assert {name: {p[name] for p in params} for name in ("c", "n", "on")} == {
        "c": {"a", "b", "c"},
        "n": {2, 3, 4, 5},
        "on": {False, True},
    }


def test_factors_must_cover_each_column_once():
    with pytest.raises(InputError, match="each column once"):
        Product([(separable(), [0, 1]), (separable(), [1, 2])])


def test_mirror_reflects_at_both_ends():
    np.testing.assert_allclose(mirror(np.array([0.3, -0.2, 1.25, 2.5, -1.75])), [0.3, 0.2, 0.75, 0.5, 0.25])
