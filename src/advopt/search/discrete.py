"""Search distributions over switches, choices and integers. A draw holds positions: 0, 1, 2, ..."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor, distributions, nn
from torch.distributions import Distribution, Independent

from advopt.search.distributions import SearchDistribution, array

TINY = 1e-12  # the least probability that a step leaves any value, so that logits stay finite
FISHER_EDGES = np.linspace(-6, 6, 97)  # in widths; they reach every likely integer up to a width of 8
FISHER_DAMPING = 1e-6  # once two integers hold all the mass, mean and width can't be told apart


class Discrete(SearchDistribution):
    """Independent variables with `levels` values each."""

    def __init__(self, levels: Sequence[int] | np.ndarray) -> None:
        super().__init__()
        self.levels = np.asarray(levels)

    def points(self, draws: Tensor) -> np.ndarray:
        return (draws.numpy() + 0.5) / self.levels


class Bernoulli(Discrete):
    """Switches. The Fisher information of a logit is p(1 - p), so p moves by x - p: the paper's Eq. 1.

    A step leaves both values a probability of at least `floor`.
    """

    def __init__(self, count: int, floor: float = TINY) -> None:
        super().__init__([2] * count)
        self.logits = nn.Parameter(torch.zeros(count, dtype=torch.float64))
        self.floor = floor

    def forward(self) -> Distribution:
        return Independent(distributions.Bernoulli(logits=self.logits, validate_args=False), 1)

    def log_prob(self, draws: Tensor) -> Tensor:
        return nn.functional.logsigmoid((2 * draws - 1) * self.logits).sum(1)

    def probabilities(self) -> np.ndarray:
        return 1 / (1 + np.exp(-array(self.logits)))

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        return torch.from_numpy(rng.random((count, len(self.levels))) < self.probabilities()).double()

    def centre(self) -> Tensor:
        return (self.logits > 0).double()

    def precondition(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        p = self.probabilities()
        return [torch.from_numpy(gradients[0].numpy() / (p * (1 - p)))]

    def move(self, steps: Sequence[Tensor]) -> None:
        p = self.probabilities()
        p = np.clip(p + p * (1 - p) * steps[0].numpy(), self.floor, 1 - self.floor)
        array(self.logits)[:] = np.log(p / (1 - p))


class Categorical(Discrete):
    """Unordered choices, with logits of shape (variables, most levels); unused entries are -inf.

    The Fisher matrix of one variable's logits is diag(p) - p p', so a gradient g has the natural
    gradient g / p. That is huge for a rare value, so `move` goes straight in probabilities and not in
    logits. It leaves every value about `floor` times the probability that it has in a uniform choice.
    """

    def __init__(self, levels: Sequence[int] | np.ndarray, floor: float = TINY) -> None:
        super().__init__(levels)
        self.used = np.arange(self.levels.max()) < self.levels[:, None]
        self.logits = nn.Parameter(torch.from_numpy(np.where(self.used, 0, -np.inf)))
        self.floors = self.used * floor / self.levels[:, None]

    def forward(self) -> Distribution:
        return Independent(distributions.Categorical(logits=self.logits, validate_args=False), 1)

    def log_prob(self, draws: Tensor) -> Tensor:
        return self.logits.log_softmax(1).gather(1, draws.T.long()).sum(0)

    def probabilities(self) -> np.ndarray:
        return self.logits.detach().softmax(1).numpy()

    def assign(self, probabilities: np.ndarray) -> None:
        """Set the probabilities (variables, most levels), raised to the floor."""
        np.log(np.maximum(probabilities, self.floors), out=array(self.logits), where=self.used)

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        logits = array(self.logits)
        return torch.from_numpy((logits + rng.gumbel(size=(count, *logits.shape))).argmax(2).astype(float))

    def centre(self) -> Tensor:
        return torch.from_numpy(array(self.logits).argmax(1).astype(float))

    def precondition(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        return [torch.from_numpy(gradients[0].numpy() / (self.probabilities() + ~self.used))]

    def move(self, steps: Sequence[Tensor]) -> None:
        p, step = self.probabilities(), steps[0].numpy()
        self.assign(p * (1 + step - np.vecdot(p, step)[:, None]))


class RoundedNormal(Distribution):
    """A normal draw, rounded to the nearest of 0, ..., levels - 1."""

    def __init__(self, loc: Tensor, scale: Tensor, levels: Tensor) -> None:
        super().__init__(loc.shape, validate_args=False)
        self.loc, self.scale, self.levels = loc, scale, levels

    def log_prob(self, value: Tensor) -> Tensor:
        far = 40.0  # stands for an infinite edge, whose gradient would be NaN
        lower = torch.where(value > 0, (value - 0.5 - self.loc) / self.scale, -far)
        upper = torch.where(value < self.levels - 1, (value + 0.5 - self.loc) / self.scale, far)
        side = torch.where(lower + upper > 0, -1.0, 1.0)  # the left tail is the one that keeps its digits
        mass = (torch.erfc(-side * upper / math.sqrt(2)) - torch.erfc(-side * lower / math.sqrt(2))) / 2
        return (side * mass).clamp(min=1e-300).log()


class BoundedInteger(Discrete):
    """Ordered values: a normal draw with its own mean and width, rounded, and clipped to the range.

    Mean and width are in the unit cube, like a Gaussian's, so that one learning rate suits both. A step
    leaves a width of at least `floor` integers.
    """

    def __init__(
        self, levels: Sequence[int] | np.ndarray, mean: Tensor, width: Tensor, floor: float = 0.2
    ) -> None:
        super().__init__(levels)
        self.mean = nn.Parameter(mean.double().clone())
        self.log_width = nn.Parameter(width.double().log())
        self.floor = floor

    def forward(self) -> Distribution:
        levels = torch.from_numpy(self.levels)
        return Independent(RoundedNormal(self.mean * levels - 0.5, self.log_width.exp() * levels, levels), 1)

    def _cells(self, unit: np.ndarray) -> np.ndarray:
        return np.clip(np.floor(unit * self.levels), 0, self.levels - 1)

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        noise = rng.standard_normal((count, len(self.levels)))
        return torch.from_numpy(self._cells(array(self.mean) + np.exp(array(self.log_width)) * noise))

    def centre(self) -> Tensor:
        return torch.from_numpy(self._cells(array(self.mean)))

    def precondition(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """Sum each variable's 2 × 2 Fisher matrix over its values; a very wide one, over groups of them."""
        mean, width = array(self.mean), np.exp(array(self.log_width))
        cuts = np.maximum(self._cells(mean + width * FISHER_EDGES[:, None]), 1) / self.levels
        edges = (cuts - mean) / width
        density = np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi)
        mass = np.diff(ndtr(edges), axis=0, prepend=0, append=1)
        slopes = np.diff([density, edges * density], axis=1, prepend=0, append=0)
        fisher = np.einsum("aed,bed->dab", slopes / np.maximum(mass, TINY), slopes)
        local = np.stack([gradients[0].numpy() * width, gradients[1].numpy()], 1)
        natural = np.linalg.solve(fisher + FISHER_DAMPING * np.eye(2), local[..., None])[..., 0]
        return [torch.from_numpy(natural[:, 0] * width), torch.from_numpy(natural[:, 1].copy())]

    def move(self, steps: Sequence[Tensor]) -> None:
        mean, log_width = array(self.mean), array(self.log_width)
        width = np.exp(log_width)
        # A rare value has a huge natural gradient. One step goes at most a cell or a width, and a factor e.
        reach = np.maximum(width, 1 / self.levels)
        mean += np.clip(steps[0].numpy(), -reach, reach)
        np.clip(mean, 0.5 / self.levels, 1 - 0.5 / self.levels, out=mean)
        log_width += np.clip(steps[1].numpy(), -1, 1)
        np.clip(log_width, np.log(self.floor / self.levels), 0, out=log_width)
