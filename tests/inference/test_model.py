"""Terms and models alone, with an emulator that is exact, against closed forms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from advopt import Real
from advopt.inference.model import Model
from advopt.inference.prior import Prior
from advopt.inference.terms import MeanTerm
from advopt.methods import rounds
from advopt.space import Space


class Exact(torch.nn.Module):
    def __init__(self, mean, variance):
        super().__init__()
        self.mean, self.variance = mean, variance

    def forward(self, points):
        return self.mean(points), torch.full_like(self.mean(points), self.variance)


def term(mean, covariance, skew=0.0, variance=0.0):
    covariance = torch.tensor(covariance, dtype=float)
    zeros = torch.zeros(len(covariance), dtype=float)
    skew = torch.full([len(covariance)] * 3, skew, dtype=float)
    return MeanTerm(
        emulator=Exact(mean, variance), covariance=covariance, skew=skew, offset=zeros, ceiling=zeros + 1
    )


def test_without_skew_a_term_is_the_normal_law_with_both_noises():
    covariance, points = np.array([[2.0, 0.6], [0.6, 1]]), torch.rand(5, 2, dtype=float)
    exact = stats.multivariate_normal(cov=covariance + 0.5 * np.eye(2)).logpdf(3 * points)
    logs = term(lambda points: 3 * points, covariance, variance=0.5)(points)
    assert logs.numpy() == pytest.approx(exact + np.log(2 * np.pi))


@pytest.mark.parametrize(
    ("skew", "deviance"),
    [(1, lambda mean: mean - 1 - np.log(mean)), (2, lambda mean: 1 / mean - 1 + np.log(mean))],
    ids=["poisson", "exponential"],
)
def test_twenty_events_give_the_exact_deviance_out_to_two_sigma(skew, deviance):
    means = torch.linspace(0.62, 1.55, 10, dtype=float)[:, None]
    likelihood = term(lambda means: means - 1, [[1 / 20]], skew / 20**2)
    rises = 2 * (likelihood(torch.ones(1, 1, dtype=float)) - likelihood(means))
    assert rises.sqrt().numpy() == pytest.approx(np.sqrt(40 * deviance(means[:, 0].numpy())), rel=0.1)


def test_a_model_adds_its_terms_and_its_prior_and_has_their_gradient():
    space = Space({"x": Real(1, 9, log=True, prior=stats.norm(3, 2))})
    terms = [term(lambda points, at=at: 9**points - at, [[1.0]]) for at in (2, 4)]
    x = torch.tensor(5.0, dtype=float, requires_grad=True)
    model = Model(terms, Prior.of(space))
    model.at(space, {"x": x}).backward()
    assert float(x.grad) == pytest.approx(-3 - 1 - 2 / 4, abs=1e-4)
    assert model.at(space, {"x": 10}) == -np.inf


@given(
    st.integers(1, 20),
    st.integers(0, 10**6),
    st.builds(
        rounds.Knowledge,
        taught=st.floats(0, 1e5),
        loss=st.floats(0, 1),
        efficiency=st.floats(1e-4, 1),
        spread=st.floats(0, 2),
    ),
    st.sampled_from([None, 2, 3, 6]),
)
def test_rounds_spend_any_allowed_budget_exactly_and_end_narrow(parameters, surplus, known, most):
    space = Space({f"p{i}": (0, 1) for i in range(parameters)})
    budget, spent, plans = (
        rounds.smallest_budget(space, axes := np.ones((1, len(space)), bool)) + surplus,
        0,
        [],
    )
    while spent < budget:
        left = most and most - len(plans)
        plans.append(
            rounds.next_round(space, axes, spent, budget, known if spent else rounds.Knowledge(), left=left)
        )
        spent += plans[-1].events
    assert spent == budget and 2 <= len(plans) <= (most or 15)
    assert plans[0].width == 1 and plans[-1].width < 0.1
    assert all(plan.events >= rounds.MIN_BLOCK * plan.points for plan in plans)
