"""Bayesian optimization by expected improvement (Mockus, 2012), for reals, integers and choices."""

import math

import numpy as np
import torch

from advopt import seeds
from advopt.search.candidates import anywhere, around, detours, uniform
from advopt.search.gaussian_process import FAILURES, Acquisition, GaussianProcess, contained
from advopt.search.optimizer import ROUNDING, Optimizer
from advopt.search.warp import Warp
from advopt.space import Space

LEADERS = 4  # points that candidates are drawn around
FEW_REALS = 2  # with more, a cloud is too sparse to find a maximum, so gradients finish the job
DETOUR_EVERY = 4  # proposals: left alone, a model polishes the first basin or choice that does well
BOLDNESS = 4.0  # standard deviations of optimism on such a detour
REFIT = 1.15  # hyperparameters are fitted again when the points have grown by this factor
MAX_POINTS = 300  # a model's cost is cubic in its points; beyond, it takes the best and the latest
PLAUSIBLE = 2.0  # standard deviations by which a point must be worse to be ruled out


class BayesianOptimizer(Optimizer):
    """Asks for some uniform points, then for one point at a time.

    Unless it is told standard errors, it repeats one point to learn whether the loss is noisy. Without noise
    it recommends the best point seen, and never repeats another. With noise, it recommends the minimum of
    the posterior mean. When the model fails, or all losses are equal, the next point is uniform.

    Under noise, expected improvement piles points onto the bottom of a basin, where the loss says least about
    the position. So every other point then follows the knowledge gradient, which favours the slopes.
    """

    def __init__(self, space: Space, seed: int, initial_points: int = 5) -> None:
        self.space, self.seed = space, seed
        self.points, self.losses = np.empty((0, len(space))), np.empty(0)
        self.errors: np.ndarray | None = None
        self.failures = 0
        self._noisy: bool | None = None
        self._settings: dict[str, torch.Tensor] | None = None
        self._fitted = 0
        self._widths: np.ndarray | None = None
        self._next = uniform(space, seeds.generator(seed, "initial points"), initial_points)
        self._best = self._next[0], math.inf

    @property
    def noisy(self) -> bool:
        return bool(self._noisy)

    @property
    def finished(self) -> bool:
        return not len(self._next)

    def ask(self) -> np.ndarray:
        return self._next

    def tell(self, losses: np.ndarray, errors: np.ndarray | None = None) -> None:
        losses = np.where(np.isfinite(losses), losses, math.inf)
        if errors is not None:
            self.errors, self._noisy = np.append([] if self.errors is None else self.errors, errors), True
        elif self._noisy is None and self._best[1] < math.inf:  # the first point was the repeat
            self._noisy = not math.isclose(losses[0], self._best[1], rel_tol=ROUNDING)
        self.points = np.concatenate([self.points, self._next[: len(losses)]])
        self.losses = np.append(self.losses, losses)

        rng = seeds.generator(self.seed, "proposal", len(self.losses))
        self._best, self._widths = self._best_seen(), None
        self._next = self._unseen(anywhere(self.space, rng))[:1]
        finite = self.losses[np.isfinite(self.losses)]
        if len(finite) and finite.min() < finite.max():
            try:
                with contained(rng):
                    self._consult_model(rng)
            except FAILURES:
                self.failures, self._settings = self.failures + 1, None
        if self._noisy is None and len(finite):
            self._next = np.concatenate([self._best[0][None], self._next])

    def recommend(self) -> tuple[np.ndarray, float]:
        return self._best

    def widths(self) -> np.ndarray | None:
        """How far from the recommendation the points lie that the model cannot rule out."""
        return self._widths

    def metrics(self) -> dict[str, float]:
        return {"evaluations": len(self.losses), "failed model fits": self.failures}

    def _best_seen(self) -> tuple[np.ndarray, float]:
        best = (self.losses if self.errors is None else self.losses + PLAUSIBLE * self.errors).argmin()
        return self.points[best], float(self.losses[best])

    def _model(self, warp: Warp) -> tuple[GaussianProcess, np.ndarray]:
        """A model of the warped losses, and the points that it has seen."""
        rows = np.arange(len(self.losses))
        if len(rows) > MAX_POINTS:
            rows = np.union1d(np.argsort(self.losses)[: MAX_POINTS // 2], rows[-MAX_POINTS // 2 :])
        errors = np.zeros(len(rows)) if self._noisy is False else None
        if self.errors is not None:
            errors = self.errors[rows] / warp.scale
        points = self.points[rows]
        model = GaussianProcess(self.space, points, warp(self.losses[rows]), errors, self._settings)
        if self._settings is None or len(self.losses) >= REFIT * self._fitted:
            model.fit()
            self._settings, self._fitted = model.settings, len(self.losses)
        return model, points

    def _consult_model(self, rng: np.random.Generator) -> None:
        """Set the recommendation, the widths and the next point."""
        warp = Warp(self.losses, compress=self.errors is None)
        model, points = self._model(warp)
        leaders = points[np.argsort(model.predict(points)[0])[:LEADERS]]
        candidates = np.concatenate([anywhere(self.space, rng), around(self.space, leaders, rng), leaders])
        means, deviations = model.predict(candidates)
        if not np.isfinite([means, deviations]).all():
            raise ArithmeticError("the model's prediction is not finite")
        best, lowest = self._best[0], 0.0  # the warp brings the least loss seen to zero
        if self.noisy:
            best = self._maximize(model.lowness(), candidates[[means.argmin()]], rng)
            lowest = model.predict(best[None])[0].item()
            self._best = best, warp.inverse(lowest)
        plausible = means - PLAUSIBLE * deviations <= (means + PLAUSIBLE * deviations).min()
        self._widths = np.sqrt(np.mean((candidates[plausible] - best) ** 2, axis=0))

        if len(self.losses) % DETOUR_EVERY == 0 and len(far := self._unseen(detours(self.space, best, rng))):
            means, deviations = model.predict(far)
            self._next = far[[(means - BOLDNESS * deviations).argmin()]]
        elif self.noisy and len(self.losses) % 2:
            nearby = np.concatenate([best[None], around(self.space, best[None], rng)])
            self._next = nearby[[model.knowledge(nearby).argmax()]]
        elif len(unseen := self._unseen(candidates)):
            self._next = self._maximize(model.improvement(lowest), unseen, rng)[None]

    def _maximize(self, acquisition: Acquisition, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        leaders = points[np.argsort(-acquisition(points))[:LEADERS]]
        points = np.concatenate([leaders, self._unseen(around(self.space, leaders, rng))])
        best = points[acquisition(points).argmax()]
        if (self.space.levels == 0).sum() > FEW_REALS:
            return next(iter(self._unseen(acquisition.polish(best)[None])), best)
        return best

    def _unseen(self, points: np.ndarray) -> np.ndarray:
        """The points that can still teach something; under noise, all of them."""
        if self.noisy:
            return points
        seen = {point.tobytes() for point in self.points}
        return points[[point.tobytes() not in seen for point in points]]
