"""Adversarial variational optimization (Louppe, Hermans and Cranmer, 2017).

One discriminator D tells the observed events from those of the whole search distribution q. Then q descends

    E[log(1 - D(x))],   with gradient   E[(log(1 - D(x)) - baseline) * gradient of log q(parameters)]

Each batch is first held out, to measure the gap and give the gradient, and then trains the discriminator.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from advopt import seeds
from advopt.data.samples import Samples
from advopt.divergence.checks import check_share
from advopt.divergence.family import Family, Member, split, usable
from advopt.divergence.neural.family import Neural
from advopt.divergence.sample_size import UNKNOWN
from advopt.errors import InputError
from advopt.methods.handover import RESERVE, Guess, SearchThenPool
from advopt.search.discrete import BoundedInteger
from advopt.search.distributions import SeparableGaussian, array
from advopt.search.product import Product
from advopt.search.score import score
from advopt.simulation.source import Block, EventSource, share
from advopt.space import Choice, Space

BATCH = 128  # events by which a sample grows, as in the paper, unless that would make more batches than:
MAX_BATCHES = 256  # enough to cross the space and settle; each costs a fit
POINTS = 8  # in a batch; few, since a simulator may pay to start at each
MEMORY = 3  # earlier batches that the discriminator trains on; older ones are from too different a search
MAX_GROWTH = 8  # batches in one step, so that a gap that never closes cannot stop the search
PACES = {"mean": 1.0, "log_width": 4.0, "logits": 10.0}  # times the learning rate; logarithms travel further
BETAS = 0.5, 0.99  # Adam's; with more momentum, the search circles a discriminator that lags behind it
FULL_STRIDE = 0.2  # a narrower search takes steps shorter in proportion, or it would jump over the optimum
MIN_WIDTH = 1e-3  # of a range


class AVO(SearchThenPool):
    """A search distribution follows the gradient that one discriminator gives it. It is a local search.

    Args:
        family: Of the discriminator; `Neural()` by default. A network is trained further at each step.
        start: Where the search is centred at first, by name. A parameter left out starts mid-range.
        width: Of the first search distribution, as a share of each range.
        learning_rate: Adam's, as a share of each range.
        reserve: The share of the budget that is kept for the errors and the fit test.
    """

    def __init__(
        self,
        family: Family | None = None,
        start: Mapping[str, Any] | None = None,
        width: float = 0.2,
        learning_rate: float = 0.02,
        reserve: float = RESERVE,
    ) -> None:
        check_share("width", width)
        check_share("learning_rate", learning_rate)
        if not isinstance(start, Mapping | None):
            raise InputError(f"start must map parameter names to values, got {start!r}")
        self.family = Neural() if family is None else family
        self.start = None if start is None else dict(start)
        self.width, self.learning_rate, self.reserve = width, learning_rate, reserve
        self.check_settings()

    def search(self, source: EventSource, observed: Samples, seed: int, budget: int) -> Iterator[Guess]:
        space = source.space
        distribution = Product.over(space, self.width, self._centre(space))
        climber = _Climber(distribution, self.learning_rate, space.periodic)
        rng = seeds.generator(seed, "avo")
        real = split(observed, rng)
        count = -(-POINTS // source.policy.jobs) * source.policy.jobs
        size = max(BATCH, budget // MAX_BATCHES, count)

        def points(draws: torch.Tensor) -> np.ndarray:
            """Reals stop at their bounds. Mirrored, a mean on a bound would have no gradient, and stay."""
            reals = space.wrap(draws.numpy()).clip(0, 1)
            return np.where(space.levels, distribution.points(draws), reals)

        def simulate() -> tuple[torch.Tensor, list[Block], Samples]:
            draws = distribution.sample(count, rng)
            blocks = source.simulate(points(draws), share(size, count))
            return draws, blocks, Samples.concatenate([block.samples for block in blocks])

        member, memory, before = None, deque([simulate()[2]], MEMORY), 0
        while source.spent + size <= budget:
            training, draws, utilities = list(memory), [], []
            for _ in range(MAX_GROWTH):
                batch, blocks, held_out = simulate()
                q = Samples.concatenate(training), held_out
                p = _some(real[0], len(q[0]), rng), _some(real[1], size, rng)
                divergence = UNKNOWN
                if usable(*p, *q):
                    member = self.family.follow(member, p[0], q[0], seeds.derive(seed, "step", source.rounds))
                    divergence = member.measure(p, q)
                    draws.append(batch)
                    utilities.append(_utilities(member, held_out, blocks))
                training.append(held_out)
                memory.append(held_out)
                if divergence.gap <= self.family.tolerance or source.spent + size > budget:
                    break
            if draws:
                climber.step(torch.cat(draws), np.concatenate(utilities), source.spent / budget)
            cost, before = source.spent - before, source.spent
            sample = distribution.sample(BATCH, rng)
            cloud = np.where(space.periodic, sample.numpy(), points(sample))
            centre = space.repair(points(distribution.centre()[None]))[0]
            yield Guess(centre, cloud.std(axis=0), divergence.metrics() | {"sample size": cost}, [cost])

    def _centre(self, space: Space) -> np.ndarray:
        start = self.start or {}
        centre = space.centre(start)
        if choices := [name for name in start if isinstance(space.parameters[name], Choice)]:
            raise InputError(f"a choice starts with all values equally likely; take {choices} out of start")
        return centre


class _Climber:
    """Adam on a search distribution. Its rate falls to zero over the second half of the budget."""

    def __init__(self, distribution: Product, learning_rate: float, periodic: np.ndarray) -> None:
        self.distribution = distribution
        self.normals = [
            (factor, periodic[columns])
            for factor, columns in zip(distribution.factors, distribution.columns, strict=True)
            if isinstance(factor, SeparableGaussian | BoundedInteger)
        ]
        named = [pair for factor in distribution.factors for pair in factor.named_parameters()]
        self.rates = [learning_rate * PACES[name] for name, _ in named]
        self.adam = torch.optim.Adam([{"params": [p]} for _, p in named], betas=BETAS, maximize=True)

    def step(self, draws: torch.Tensor, utilities: np.ndarray, progress: float) -> None:
        gradients = score(self.distribution, draws, torch.from_numpy(utilities / len(utilities)))
        for group, gradient, rate in zip(self.adam.param_groups, gradients, self.rates, strict=True):
            group["params"][0].grad, group["lr"] = gradient, rate * min(2 * (1 - progress), 1)
        means = [array(factor.mean).copy() for factor, _ in self.normals]
        self.adam.step()
        for (factor, periodic), before in zip(self.normals, means, strict=True):
            mean, log_width = array(factor.mean), array(factor.log_width)
            moved = before + (mean - before) * np.minimum(np.exp(log_width) / FULL_STRIDE, 1)
            mean[:] = np.where(periodic, moved % 1, moved.clip(0, 1))
            log_width.clip(math.log(MIN_WIDTH), 0, out=log_width)


def _some(samples: Samples, count: int, rng: np.random.Generator) -> Samples:
    return samples[rng.choice(len(samples), min(count, len(samples)), replace=False)]


def _utilities(member: Member, events: Samples, blocks: list[Block]) -> np.ndarray:
    """Each block's -log(1 - D), centred. They are scaled too, since they vanish far from the optimum."""
    losses, weights = member.losses(events, first=False), events.event_weights
    sizes = np.array([len(block.samples) for block in blocks])
    centred = weights * (losses - np.average(losses, weights=weights))
    sums = np.bincount(np.repeat(np.arange(len(blocks)), sizes), centred, len(blocks))
    sums[sizes == 0] = sums.min()  # a point that gave no events is as bad as any
    return (sums - sums.mean()) / (sums.std() or 1)
