import io
import math
import pickle

import numpy as np
import pytest
import torch
from scipy import stats
from torch import distributions

from advopt import Integer, Real
from advopt.errors import InputError
from advopt.inference.prior import Prior
from advopt.space import Space

CASES = {
    "normal": (Real(0, 3), distributions.Normal(1.0, 0.5), stats.norm(1, 0.5)),
    "narrow": (Real(-5000, 5000), distributions.Normal(3.0, 1.0), stats.norm(3, 1)),
    "narrow, heavy tails": (Real(-5000, 5000), distributions.StudentT(3.0, 7.0), stats.t(3, 7)),
    "narrow box": (Real(-5000, 5000), distributions.Uniform(1.0, 2.0), stats.uniform(1, 1)),
    "half of the range": (Real(-9, 9), distributions.Gamma(2.0, 1.0), stats.gamma(2)),
    "singular": (Real(0, 1), distributions.Beta(0.5, 0.5), stats.beta(0.5, 0.5)),
    "kink": (Real(-2, 3), distributions.Laplace(0.0, 0.25), stats.laplace(0, 0.25)),
    "logarithmic": (Real(1e-3, 1e3, log=True), distributions.LogNormal(0.0, 1.0), stats.lognorm(1)),
    "steep tail": (Real(-500, 500), stats.gumbel_r(), stats.gumbel_r()),
}


def prior_of(**options):
    return Prior.of(Space({"x": Real(**options)}))


@pytest.mark.parametrize("case", CASES)
def test_the_density_and_the_draws_are_the_distributions_own_cut_to_the_range(case):
    real, given, exact = CASES[case]
    below, within = exact.cdf(real.low), exact.cdf(real.high) - exact.cdf(real.low)
    values = exact.ppf(below + within * np.linspace(0.001, 0.999, 200))
    points = torch.tensor([[real.encode(value)] for value in values], dtype=torch.float64)
    for distribution in (given, exact):
        prior = prior_of(low=real.low, high=real.high, log=real.log, prior=distribution)
        assert prior.penalty(points).numpy() == pytest.approx(exact.logpdf(values), abs=1e-3)
        assert np.ptp((prior(points) - prior.penalty(points)).numpy() - real.log * np.log(abs(values))) < 1e-9
        draws = np.sort(real.numbers(prior.sample(512, np.random.default_rng(0))[:, 0]))
        assert (exact.cdf(draws) - below) / within * 512 == pytest.approx(np.arange(512) + 0.5, abs=0.7)
        everywhere = torch.linspace(-0.1, 1.1, 1001, dtype=torch.float64)[:, None].requires_grad_()
        assert torch.autograd.grad(prior(everywhere).sum(), everywhere)[0].isfinite().all()


def test_the_curvature_of_a_narrow_prior_is_right():
    prior = prior_of(low=0, high=1, prior=stats.t(3, 0.4, 1e-4))
    for z in (0, 0.7, -3):
        hessian = torch.autograd.functional.hessian(prior, torch.tensor([[0.4 + 1e-4 * z]], dtype=float))
        assert hessian.item() * 1e-8 == pytest.approx(-4 * (3 - z**2) / (3 + z**2) ** 2, abs=0.005)


def test_outside_its_support_a_prior_is_very_low():
    prior = prior_of(low=0, high=4, prior=distributions.Uniform(1.0, 2.0))
    assert (prior(torch.tensor([[0.0], [0.2499], [0.5001], [1.0]], dtype=float)) < -1e20).all()


def test_priors_add_up_and_are_rebuilt_from_plain_tensors():
    space = Space(
        {
            "a": Real(0, 2, prior=distributions.Normal(1.0, 0.5)),
            "fixed": 1,
            "k": Integer(0, 5),
            "phase": Real(0, 2 * math.pi, prior=stats.vonmises(2), periodic=True),
        }
    )
    assert b"torch" not in pickle.dumps(space)
    torch.save(Prior.of(space).arguments(), file := io.BytesIO())
    prior = Prior(**torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    exact = stats.norm(1, 0.5).logpdf(0.5) + stats.vonmises(2).logpdf(math.pi / 2)
    assert prior(torch.tensor([[0.25, 0.9, 1.25]], dtype=float)).item() == pytest.approx(exact, abs=1e-5)


def test_the_default_is_uniform_on_the_cube():
    prior = Prior(**Prior.of(Space({"a": Real(1, 9, log=True), "b": (0, 1)})).arguments())
    points = prior.sample(64, np.random.default_rng(0))
    assert (np.arange(64) == np.sort(np.floor(64 * points), axis=0).T).all()
    assert prior(torch.tensor(points)).tolist() == prior.penalty(torch.tensor(points)).tolist() == [0] * 64


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (stats.uniform(5, 1), "no probability"),
        (stats.poisson(1), "continuous"),
        (distributions.Poisson(1.0), "continuous"),
        (distributions.Normal(torch.zeros(2), 1.0), "one number"),
        (distributions.Normal, "continuous"),
    ],
)
def test_an_unusable_prior_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        Real(0, 1, prior=given)


def test_another_prior_is_another_space():
    assert len({repr(Real(0, 3, prior=stats.norm(1, width))) for width in (0.1, 0.1, 0.1001)}) == 2
