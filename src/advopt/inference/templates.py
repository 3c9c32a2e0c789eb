"""A process's sums as a function of all parameters.

    sums = rate × emulator in the simulator's parameters ⊗ interpolation in those of the weight and transform

Both are linear in the sums of the blocks at the nodes. Stored events are one block, and need no emulator.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from advopt.analysis.functions import tensors
from advopt.emulators.emulator import Emulator
from advopt.emulators.interpolation import Interpolator
from advopt.emulators.region import Region
from advopt.inference.learner import Lesson
from advopt.inference.response import Response, ceiling_of, suggested_bends
from advopt.summaries.generated import Generated
from advopt.summaries.integrals import Integrals
from advopt.summaries.pool import scattered, standardized
from advopt.summaries.sums import NEIGHBOURS

SETS = (
    1,
    3,
    1000,
)  # the outputs, from the most responsive down, are cut here into sets with their own priors
UNSEEN = 1e-3  # of a block's variance; patterns that move the emulated sums by less are dropped
MOVED = 256  # events that show how a transform moves them


class Template(nn.Module):
    """Calling it on points (n, d) gives the sums (n, m), the levels (n, s) of s kinds of noise in them, and a
    penalty (n,) far from all blocks, where the emulator could match any data by chance.

    Args:
        uses: In how many processes and channels an event counts. Their noises add up as if they were alike.

    Attributes:
        covariances: Of the sums at the level 1, shape (s, m, m).
        wander: For each kind, how much of its level differs between posterior draws, shape (s,).
        error, noise: The chi-squared, per unit of rate, that the interpolation has from too few nodes, and
            from too few events.
        response: If a simulator's parameters are emulated.
    """

    def __init__(
        self,
        part: Generated,
        integrals: Integrals,
        nodes: Tensor,
        region: Region,
        lesson: Lesson,
        uses: float,
    ) -> None:
        super().__init__()
        self.rates, sums = part.rates, integrals.sums.sum(0) / part.total
        mean = sums[0, :-1]
        scatter = integrals.noise / part.total - mean.outer(mean)
        scatter = scatter if integrals.controlled is None else integrals.controlled
        self.emulator, self.response, self.covariances = None, None, scatter[None] / part.total
        self.masses, values = sums[0, -1].clamp(min=1e-300), sums[:, None]
        if part.pool and (blocks := _Blocks.of(part, integrals, scatter, lesson)):
            self.emulator, self.response, self.covariances = (
                blocks.emulator,
                blocks.response,
                blocks.covariances,
            )
            self.ceiling = ceiling_of(self.emulator, lesson.outline)
            values = torch.cat([values, nn.functional.pad(blocks.patterns, (0, 1))], dim=1)
        self.error, self.noise, self.sheared, draws = 0.0, 0.0, part.sheared, part.sheared(lesson.draws)
        self.first, self.covariances = values[0], uses * self.covariances
        self.interpolator = _interpolator(part, integrals.probes, nodes, region) if len(nodes) > 1 else None
        if self.interpolator:
            changes, wobble = sums[:, :-1] - mean, integrals.wobble / part.total
            units = integrals.noise.diagonal().rsqrt().nan_to_num(posinf=0)
            around = Region.around(
                part.view.functions.space,
                draws,
                axes=part.view.reads["weight"] | part.view.reads["transform"],
            )
            care = 1 / (1 + (around.distance(nodes) / (around.distance(draws).quantile(0.95) + 1e-9)) ** 4)
            solve, misses = self.interpolator.fit(changes * units, wobble * units, care)
            self.coefficients = solve((values - self.first).flatten(1))
            # An error counts against the process's size at its node, as the levels of noise do.
            shares = (
                care**2 / (care**2).sum() * (self.masses / sums[:, -1]).square().nan_to_num(0, 0).clamp(max=1)
            )
            missed, chance, noise = (
                shares @ each.square()
                for each in (misses @ changes, misses @ wobble, wobble - misses @ wobble)
            )
            poisson = (part.total / integrals.spread.diagonal()).nan_to_num(posinf=0)
            self.error, self.noise = float((missed - 2 * chance) @ poisson), float(noise @ poisson)
            errors = ((missed - chance).clamp(min=0) + noise).diag()
            self.covariances = torch.cat([self.covariances, errors[None]])

        self.wander = torch.zeros(len(self.covariances), dtype=torch.float64)
        if self.emulator:
            features = self.emulator.features(self.emulator.region(lesson.draws), self.emulator.call)[0]
            spreads = (self.emulator.roots @ features).var(2).sum(1)
            self.wander[: len(spreads)] = spreads

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rates, values = self.rates(points)[:, None], self.first.expand(len(points), -1, -1)
        if self.interpolator:
            values = values + (self.interpolator(self.sheared(points)) @ self.coefficients).view(values.shape)
        sums, levels, beyond = values[:, 0], torch.ones_like(rates), torch.zeros_like(rates)
        if self.emulator:
            amounts, variances = self.emulator(points)
            sums, levels = sums + (amounts[:, None] @ values[:, 1:])[:, 0], variances.minimum(self.ceiling)
            beyond = (variances / levels).log().square()
        levels = nn.functional.pad(levels, (0, len(self.covariances) - levels.shape[1]), value=1)
        return rates * sums[:, :-1], levels * (rates * sums[:, -1:] / self.masses).square(), beyond.mean(1)


def _interpolator(part: Generated, probes: np.ndarray, nodes: Tensor, region: Region) -> Interpolator:
    view, axes = part.view, torch.from_numpy(part.view.reads["transform"])
    events = tensors(part.events[probes].observables()) if len(probes) else {}

    def weights(points: Tensor) -> Tensor:
        return view.functions.weights(points, events) if events else points[:, :0]

    def coordinates(points: Tensor) -> Tensor:
        return region.unroll(region.snap(points))[:, axes]

    metric = torch.zeros(int(axes.sum()), 0, dtype=torch.float64)
    if axes.any() and part.events:
        changes = view.changes(nodes, part.events[scattered(len(part.events), MOVED)]).values()
        moves = torch.cat([(c - c.mean(0)) / c.std().clamp(min=1e-300) for c in changes], dim=1).nan_to_num(0)
        # Squares too, for a transform that moves events the same way on both sides of a value.
        centred = coordinates(nodes) - coordinates(nodes).mean(0)
        scales = centred.std(0).clamp(min=1e-300)
        design = torch.cat([centred / scales, (centred / scales).square() - 1], dim=1)
        slopes, bends = (torch.linalg.pinv(design) @ moves).chunk(2)
        values, vectors = torch.linalg.eigh(slopes @ slopes.T + bends.square().sum(1).diag())
        metric = vectors * values.clamp(min=0).sqrt() / scales[:, None]
    return Interpolator(nodes, weights, lambda points: coordinates(points) @ metric)


@dataclass(frozen=True)
class _Blocks:
    """How the blocks of a simulator differ from their mean.

    Attributes:
        emulator: Gives the amounts (n, q) of the patterns, and the variances (n, s) of the sets.
        patterns: Shape (nodes, q, m).
        covariances: Of the sums, at a unit variance of each set, shape (s, m, m).
    """

    emulator: Emulator
    patterns: Tensor
    covariances: Tensor
    response: Response

    @classmethod
    def of(cls, part: Generated, integrals: Integrals, scatter: Tensor, lesson: Lesson) -> "_Blocks | None":
        """None if the sums do not vary. `scatter` is the covariance (m, m) of one generated event."""
        pool, sizes, units = part.pool, part.sizes, (integrals.noise.diagonal() / part.total).sqrt()
        assert pool
        inverse = (1 / units).where(units > 0, 0)
        values, axes = torch.linalg.eigh(scatter * inverse * inverse[:, None])
        (targets, main), varying = pool.targets(), values > 1e-10
        if not main or not varying.any():
            return None
        axes, roots = axes[:, varying], values[varying].sqrt()
        whitening, colouring = inverse[:, None] * axes / roots, (units[:, None] * axes * roots).T
        mean = integrals.sums[..., :-1].sum(0) / part.total
        offsets = (integrals.sums[..., :-1] / sizes[:, None, None] - mean) @ whitening

        # The noise is measured in neighbouring blocks. A block's own is correlated with its mean.
        distances = torch.cdist(pool.coordinates, pool.coordinates).fill_diagonal_(torch.inf)
        near = distances.topk(min(NEIGHBOURS, len(sizes) - 1), largest=False).indices
        local = (integrals.squares[near].sum(1) / integrals.squares.sum() * part.total) / sizes[near].sum(1)
        trust = sizes[near].sum(1) * integrals.passing / part.total
        variances = local.lerp(torch.ones_like(local), 3 / (trust + 3)).clamp(min=0.1) / sizes
        variances = variances * integrals.inflation
        smooth = torch.linalg.qr(standardized(targets, 1 / variances) / variances[:, None].sqrt()).Q
        _, strengths, turn = torch.linalg.svd(smooth.T @ (offsets[:, 0] / variances[:, None].sqrt()))
        offsets, whitening, colouring = offsets @ turn.T, whitening @ turn.T, turn @ colouring

        # A direction that only chance has picked would keep its noise as a slope.
        clear = int((strengths > len(turn) ** 0.5 + smooth.shape[1] ** 0.5 + 1).sum())
        cuts = sorted({min(cut, clear) for cut in SETS} - {0, len(turn)})
        sets = offsets.tensor_split(cuts, dim=2)
        emulator, shrinking, influences = Emulator.fit(
            pool.region,
            pool.points,
            sizes,
            [own[:, 0] for own in sets],
            [variances] * len(sets),
            not lesson.wide,
        )
        if lesson.steering:  # the search need not wait until the effect of a call's size is known
            emulator = emulator.replace(call=2 * sizes[pool.recent].median())
        widening = shrinking.inverse()
        covariances = torch.stack([own.T @ own for own in (widening @ colouring).tensor_split(cuts)])
        weights = torch.cat([torch.tensordot(a, own, 1) for a, own in zip(influences, sets, strict=True)], 2)
        design = emulator.features(pool.coordinates, emulator.call)[0].T / variances[:, None].sqrt()
        _, heights, patterns = torch.linalg.svd(torch.linalg.qr(design).R @ weights.flatten(1), False)
        patterns = patterns[heights.square() > UNSEEN * offsets.shape[1]]

        # Slopes count per event that passes, and against its whole size: a cross section has no scatter.
        worth = integrals.sums[:, 0, -1].sum() ** 2 / integrals.squares.sum()
        precision = widening @ (whitening.T @ integrals.noise @ whitening / part.total).inverse() @ widening
        response = Response(
            pool,
            emulator,
            precision * part.total / worth,
            suggested_bends(pool, offsets[:, 0, :main], variances),
            loss=float((len(turn) / strengths[min(main // 2, len(strengths) - 1)] ** 2).clamp(max=1)),
            observed=float(worth),
            effective=float(worth / len(part.events)),
        )
        return cls(
            emulator.replace(weights=weights.flatten(1) @ patterns.T, sets=torch.arange(len(sets))),
            patterns.view(-1, *offsets.shape[1:]).transpose(0, 1) @ colouring,
            covariances,
            response,
        )
