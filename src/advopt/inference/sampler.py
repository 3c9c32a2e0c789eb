"""Draws from a density on the unit cube, every basin in proportion, by tempered sequential Monte Carlo.

Particles go from a starting density to the target along their geometric path. Each stage is as long as keeps
half of them useful, and Metropolis moves follow it (Del Moral, Doucet and Jasra 2006). Each half of the
particles takes its proposals from the other half. With its own, the cloud would shrink.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.region import jittered

Path = Callable[[Tensor], Tensor]
"""From points (n, d) to their log densities (n, 2) at the start and at the end; minus infinity outside."""

MAX_STAGES = 200
LEAPS = 3  # of a Hamiltonian move


class Particles:
    """A cloud on its way along a path.

    Args:
        points: An even number of draws from about the starting density.
    """

    def __init__(self, path: Path, points: Tensor, rng: np.random.Generator) -> None:
        self.path, self.rng, self.power, self.moves = path, rng, 0.0, 0
        self.points = points[rng.permutation(len(points))]
        self.logs = path(self.points)

    def temper(self) -> Tensor:
        """Bring them to the target, and return them."""
        count = len(self.points)
        for _ in range(MAX_STAGES):
            if self.power >= 1:
                break
            gains = (self.logs[:, 1] - self.logs[:, 0]).nan_to_num(-torch.inf)
            steps = (1 - self.power) * torch.logspace(0, -18, 200, base=10, dtype=torch.float64)
            weights = (steps[:, None] * (gains - gains.max())).clamp(min=-200).softmax(1)
            useful = weights.square().sum(1) < 2 / gains.isfinite().sum()
            first = int(useful.int().argmax())
            self.power = self.power + float(steps[first]) if first else 1.0
            places = torch.from_numpy((self.rng.permutation(count) + self.rng.random()) / count)
            chosen = torch.searchsorted(weights[first].cumsum(0), places).clamp(max=count - 1)
            self.points, self.logs = self.points[chosen], self.logs[chosen]
            self.move()
        return self.points

    def move(self) -> None:
        """A few moves that need no gradient."""
        for _ in range(3 + self.points.shape[1] // 3):
            self._accept(*(self._gaussian, self._differential, self._unbounded)[self.moves % 3]())
            self.moves += 1

    def draws(self, snapshots: int) -> Tensor:
        """At the target, the particles this many times over, with moves in between."""
        records = []
        for _ in range(snapshots):
            self._accept(*self._hamiltonian())
            self.move()
            records.append(self.points)
        return torch.cat(records)

    def _accept(self, proposed: Tensor, log_ratio: Tensor | float) -> None:
        inside = ((proposed >= 0) & (proposed <= 1)).all(1)
        logs = self.path(torch.where(inside[:, None], proposed, self.points))
        gains = (logs - self.logs) @ logs.new_tensor([1 - self.power, self.power]) + log_ratio
        accepted = (inside & (gains > -torch.from_numpy(self.rng.exponential(size=len(logs)))))[:, None]
        self.points, self.logs = proposed.where(accepted, self.points), logs.where(accepted, self.logs)

    def _gaussian(self, points: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """A Crank-Nicolson proposal, which keeps the fitted Gaussian unchanged (Cotter and others 2013)."""
        points = self.points if points is None else points
        old, means, scales = _whitened(points)
        fresh = torch.from_numpy(
            (3 * points.shape[1]) ** -self.rng.uniform(-0.5, 1, (*old.shape[:2], 1))
        ).clamp(max=1)
        new = (1 - fresh).sqrt() * old + fresh.sqrt() * torch.from_numpy(self.rng.standard_normal(old.shape))
        return (means + new @ scales.mT).flatten(0, 1), (new.square() - old.square()).sum(2).flatten() / 2

    def _unbounded(self) -> tuple[Tensor, Tensor]:
        """The same on the probit scale, where there are no bounds, and a free parameter is normal."""
        old = _probit(self.points)
        new, log_ratio = self._gaussian(old)
        return torch.special.ndtr(new), log_ratio + (old.square() - new.square()).sum(1) / 2

    def _differential(self) -> tuple[Tensor, float]:
        """A whole difference between two particles jumps between basins; a part of one explores a basin."""
        (count, size), rng = self.points.shape, self.rng
        others = (np.arange(count) < count // 2) * (count // 2) + rng.integers(count // 2, size=(2, count))
        lengths = np.where(rng.random(count) < 0.2, 1, 2 * 30 ** -rng.random(count) / size**0.5)[:, None]
        # A few coordinates at a time still move when the others are near bounds.
        few = (rng.random((count, size)) < 1.5 / size) * size**0.5
        lengths = np.where((rng.random(count) < 0.3)[:, None], np.minimum(lengths * few, 1), lengths)
        return self.points + (self.points[others[0]] - self.points[others[1]]) * torch.from_numpy(
            lengths
        ), 0.0

    def _hamiltonian(self) -> tuple[Tensor, Tensor]:
        """Leapfrog steps on the probit scale, with the fitted Gaussian as the metric (Neal 2011)."""
        old = _probit(self.points)
        position, means, scales = _whitened(old)
        shape = (*position.shape[:2], 1)
        step = torch.from_numpy(0.9 * 10 ** -(self.rng.random(shape) ** 2) / old.shape[1] ** 0.25)

        def force(position: Tensor) -> Tensor:
            with torch.enable_grad():
                position = position.detach().requires_grad_()
                normal = (means + position @ scales.mT).flatten(0, 1)
                logs = self.path(torch.special.ndtr(normal))[:, 1] - normal.square().sum(1) / 2
                return torch.autograd.grad(logs.sum(), position)[0].nan_to_num(0, 0, 0)

        start = torch.from_numpy(self.rng.standard_normal(position.shape))
        momentum = start + step / 2 * force(position)
        for leap in range(LEAPS):
            position = position + step * momentum
            momentum = momentum + step * force(position) / (2 if leap == LEAPS - 1 else 1)
        new = (means + position @ scales.mT).flatten(0, 1)
        energies = (start.square() - momentum.square()).flatten(0, 1) + old.square() - new.square()
        return torch.special.ndtr(new), energies.sum(1) / 2


def _probit(points: Tensor) -> Tensor:
    return torch.special.ndtri(points.clamp(1e-15, 1 - 1e-15))


def _whitened(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Both halves (2, n/2, d), each whitened by the other's Gaussian, and those means and scales."""
    halves = points.view(2, -1, points.shape[1])
    others = halves.flip(0)
    means = others.mean(1, keepdim=True)
    scales = torch.linalg.cholesky(jittered((others - means).mT @ (others - means) / others.shape[1]))
    return torch.linalg.solve_triangular(scales.mT, halves - means, upper=True, left=False), means, scales
