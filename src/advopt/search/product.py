"""Products of independent search distributions, for spaces that mix reals, integers and choices."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from advopt.errors import InputError
from advopt.search.discrete import Bernoulli, BoundedInteger, Categorical
from advopt.search.distributions import SearchDistribution, SeparableGaussian
from advopt.space import Space

Columns = Sequence[int] | np.ndarray


class Joint(Distribution):
    """Independent distributions, each over its own columns of a draw."""

    def __init__(self, factors: Sequence[Distribution], columns: Sequence[np.ndarray]) -> None:
        super().__init__(event_shape=torch.Size([sum(map(len, columns))]), validate_args=False)
        self.parts = list(zip(factors, columns, strict=True))

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.stack([factor.log_prob(value[..., columns]) for factor, columns in self.parts]).sum(0)


class Product(SearchDistribution):
    """Independent factors, given as (distribution, its columns). The Fisher matrix is block diagonal."""

    def __init__(self, parts: Sequence[tuple[SearchDistribution, Columns]]) -> None:
        super().__init__()
        self.factors = [factor for factor, _ in parts]
        self.columns = [np.asarray(columns) for _, columns in parts]
        taken = np.concatenate(self.columns)
        if sorted(taken) != list(range(len(taken))):
            raise InputError(f"the factors must cover each column once, but they cover {taken.tolist()}")
        self.order = np.argsort(taken)
        self.registered = nn.ModuleList(self.factors)
        self.owned = [list(factor.parameters()) for factor in self.factors]

    @classmethod
    def over(cls, space: Space, width: float, centre: np.ndarray | None = None) -> "Product":
        """One independent factor for each kind of parameter in a space.

        Reals and integers start at `centre` in the unit cube (by default its middle) with this width.
        Choices start uniform.
        """
        mean = torch.from_numpy(np.full(len(space), 0.5) if centre is None else centre)
        widths, levels, ordered = torch.full_like(mean, width), space.levels, space.ordered
        kinds: list[tuple[np.ndarray, Callable[[np.ndarray], SearchDistribution]]] = [
            (levels == 0, lambda at: SeparableGaussian(mean[at], widths[at])),
            (ordered & (levels > 0), lambda at: BoundedInteger(levels[at], mean[at], widths[at])),
            (~ordered & (levels == 2), lambda at: Bernoulli(int(at.sum()))),
            (~ordered & (levels > 2), lambda at: Categorical(levels[at])),
        ]
        return cls([(build(at), np.flatnonzero(at)) for at, build in kinds if at.any()])

    def forward(self) -> Distribution:
        return Joint([factor() for factor in self.factors], self.columns)

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        """As for any module, without walking the module tree on every step."""
        return (parameter for owned in self.owned for parameter in owned if recurse)

    def split(self, draws: Tensor) -> Iterator[tuple[SearchDistribution, Tensor]]:
        """Each factor with its own columns of draws (n, d)."""
        values = draws.numpy()
        for factor, columns in zip(self.factors, self.columns, strict=True):
            yield factor, torch.from_numpy(values.take(columns, -1))

    def share(self, tensors: Sequence[Tensor]) -> Iterator[tuple[SearchDistribution, Sequence[Tensor]]]:
        """Each factor with its own part of a gradient or a step."""
        start = 0
        for factor, owned in zip(self.factors, self.owned, strict=True):
            yield factor, tensors[start : start + len(owned)]
            start += len(owned)

    def _join(self, blocks: Sequence[Any]) -> np.ndarray:
        return np.concatenate(blocks, -1).take(self.order, -1)

    def log_prob(self, draws: Tensor) -> Tensor:
        first, *rest = (factor.log_prob(part) for factor, part in self.split(draws))
        return sum(rest, first)

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        return torch.from_numpy(self._join([factor.sample(count, rng).numpy() for factor in self.factors]))

    def points(self, draws: Tensor) -> np.ndarray:
        return self._join([factor.points(part) for factor, part in self.split(draws)])

    def centre(self) -> Tensor:
        return torch.from_numpy(self._join([factor.centre().numpy() for factor in self.factors]))

    def precondition(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        return [natural for factor, part in self.share(gradients) for natural in factor.precondition(part)]

    def move(self, steps: Sequence[Tensor]) -> None:
        for factor, part in self.share(steps):
            factor.move(part)
