"""The default descent: natural gradients, with evolution paths and a surrogate to speed them up."""

import math

import numpy as np
import torch
from scipy.linalg import lapack

from advopt.search.descent import RESOLUTION, Descent, Start
from advopt.search.discrete import Categorical
from advopt.search.distributions import Gaussian, SearchDistribution, SeparableGaussian, array
from advopt.search.paths import NARROWEST, Paths
from advopt.search.product import Columns, Product
from advopt.search.ranking import utilities
from advopt.search.rules import natural
from advopt.search.surrogate import Proposal, Surrogate
from advopt.space import Space

CHOICE_FLOOR = 0.3  # about this many choices in a draw differ from the favourites, however sure those are
FULL_RATE_CHOICES = 3  # with more, each has less say in a rank, so they learn more slowly
RADIUS = 2.0  # a proposal goes at first this many times as far as a typical draw
LONGEST_WAIT = 8  # generations between fits while the surrogate keeps failing
NEAR = 0.3  # a minimum within this share of a typical draw's distance shows that the search is too wide
SHARPEST_NARROWING = 0.5  # in one generation; more would leave the next fit without fresh points
RESHAPING = 0.2  # how far a successful proposal moves the covariance towards the model's inverse Hessian


class AcceleratedDescent(Descent):
    """One Gaussian over the reals and integers, times a categorical over the choices.

    Integers share the Gaussian, and are rounded, so that it can learn how they trade off with the reals.
    """

    def __init__(
        self, space: Space, start: Start, rng: np.random.Generator, full: bool, surrogate: bool
    ) -> None:
        self.space = space
        self.ordered, self.choices = np.flatnonzero(space.ordered), np.flatnonzero(~space.ordered)
        self.integers = bool(space.levels[self.ordered].any())
        self.paths = self.categorical = self.surrogate = None
        self.proposal: Proposal | None = None
        self.best, self.radius, self.failures, self.wait = math.inf, RADIUS, 0, 0
        parts: list[tuple[SearchDistribution, Columns]] = []
        if n := len(self.ordered):
            mean = torch.from_numpy(start.centre[self.ordered])
            widths = torch.from_numpy(np.full(n, start.width))
            gaussian = Gaussian(mean, widths.diag()) if full else SeparableGaussian(mean, widths)
            self.paths = Paths(gaussian, space.levels[self.ordered], start.population)
            self.paths.widen(1)
            self.surrogate = Surrogate(space) if surrogate and full else None
            parts.append((gaussian, self.ordered))
        if m := len(self.choices):
            self.categorical = Categorical(space.levels[self.choices], CHOICE_FLOOR / max(m, 2))
            self.categorical.assign(self._one_hot(start.centre) if start.odds is None else start.odds)
            self.choice_rate = min(1, math.sqrt(FULL_RATE_CHOICES / m))
            parts.append((self.categorical, self.choices))
        super().__init__(Product(parts) if len(parts) > 1 else parts[0][0], start, rng)

    def ask(self) -> np.ndarray:
        """The draws, and then the surrogate's proposal if there is one."""
        points = self.space.snap(super().ask()) if self.integers else super().ask()
        self.points = points if self.proposal is None else np.concatenate([points, self.proposal.point[None]])
        return self.points

    def tell(self, losses: np.ndarray, record: float) -> None:
        own, draws = losses[: self.start.population], self.draws.numpy()
        weights, ordered = utilities(own), np.sort(own)
        self._judge(ordered, record)
        if self.categorical is not None:
            chosen = torch.from_numpy(draws.take(self.choices, 1))
            scaled = torch.from_numpy(self.choice_rate * weights)
            self.categorical.move(natural(self.categorical, chosen, scaled))
        if self.paths is None:
            return
        self.paths.step(draws.take(self.ordered, 1), weights)
        gaussian = self.paths.gaussian
        if self.surrogate is not None and isinstance(gaussian, Gaussian):
            if self.proposal is not None:
                self._weigh(self.proposal, gaussian, losses.item(-1), ordered.item(0), record)
            self.best = min(self.best, ordered.item(0), losses.item(-1))
            self._propose(self.surrogate, gaussian, losses)
        flattest = array(gaussian.scale).diagonal().min() if isinstance(gaussian, Gaussian) else 1
        self.converged |= not (self.paths.widths.max() > 100 * NARROWEST and flattest > NARROWEST / 100)

    def _propose(self, surrogate: Surrogate, gaussian: Gaussian, losses: np.ndarray) -> None:
        surrogate.add(self.points, losses)
        self.proposal, self.wait = None, self.wait - 1
        if self.wait <= 0 and surrogate.ready and not self.converged:
            self.proposal = surrogate.propose(gaussian, self.radius * math.sqrt(len(self.ordered)))
            self.failures += self.proposal is None
            self.wait = min(self.failures, LONGEST_WAIT)

    def _weigh(
        self, proposal: Proposal, gaussian: Gaussian, loss: float, rival: float, record: float
    ) -> None:
        """Jump to the proposal if it beat the generation's best draw, `rival`; else trust the model less."""
        assert self.paths is not None
        reach, fall = proposal.distance / math.sqrt(len(self.ordered)), self.best - loss
        if not (loss <= rival and loss < math.inf and (fall >= 0 or proposal.distance < NEAR)):
            self.failures += 1
            self.radius = max(self.radius / 2, RADIUS / 4)
            return
        self.failures = self.wait = 0
        if fall > proposal.gain / 2 and reach > 0.9 * self.radius:
            self.radius *= 2
        if proposal.distance < 1:  # the model's minimum is right here, so it knows how little is left to gain
            left, lowest = max(proposal.gain, fall), min(loss, self.best)
            self.stalled |= left <= max(self.start.hope * (lowest - record), RESOLUTION * abs(lowest))

        array(gaussian.mean)[:] = proposal.point[self.ordered]
        if self.categorical is not None:
            self.categorical.assign((self.categorical.probabilities() + self._one_hot(proposal.point)) / 2)
        curvatures, axes = proposal.model.curvatures, proposal.model.axes
        if curvatures[-1] > 0:
            logs = np.log(np.maximum(np.abs(curvatures), 1e-6 * curvatures[-1]))
            stretch = np.exp(RESHAPING * np.minimum(np.maximum(logs.sum() / len(logs) - logs, -3), 3))
            scale = array(gaussian.scale)
            scale[:] = scale @ lapack.dpotrf((axes * stretch) @ axes.T, lower=True)[0]
        self.paths.widen(min(1, max(SHARPEST_NARROWING, reach / NEAR)))

    def _one_hot(self, point: np.ndarray) -> np.ndarray:
        levels = self.space.levels[self.choices]
        return (point[self.choices] * levels).astype(int)[:, None] == np.arange(levels.max())
