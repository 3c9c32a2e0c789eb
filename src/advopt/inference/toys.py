"""Toy experiments: draw a truth, draw data at it, and fit them with the priors as they were given.

A profile interval covers the truth if −2 Δ log L there is below its level, so one more fit per parameter
decides that.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pandas import DataFrame, concat
from torch import Tensor

from advopt.errors import InputError
from advopt.inference.fitter import BATCH, Fitter
from advopt.result.toys import Toys

CANDIDATES = 16  # posterior draws, of which the best for a toy is its second start
MOST_DRAWS = 100  # of each truth, to find one that the constraint allows


@torch.no_grad()
def run_toys(
    fitter: Fitter, best: np.ndarray, truth: Mapping[str, Any], n: int, rng: np.random.Generator
) -> Toys:
    space = fitter.space
    if not fitter.real.any():
        raise InputError("toys check the intervals of real parameters, and this fit has none")
    truths = _truths(fitter, best, truth, n, rng)
    data = [term.resample(fitter.wrap(truths), rng) for term in fitter.model.channels]
    data.append(torch.zeros_like(truths))
    candidates = fitter.draws[rng.integers(len(fitter.draws), size=CANDIDATES)]
    fits, tops = fitter.highest(torch.stack([truths, *fitter.promising(candidates, data)]), fitter.real, data)
    information = torch.cat([fitter.information(some) for some in fits.split(BATCH // len(space))])
    covariances = torch.linalg.inv(information)

    tables = []
    for axis in fitter.real.nonzero()[:, 0].tolist():
        name, misses = space.names[axis], fits[:, axis] - truths[:, axis]
        slopes = covariances[:, axis] / covariances[:, axis, axis, None] * fitter.real
        moved = fitter.inside(fits - misses[:, None] * slopes)
        moved[:, axis] = truths[:, axis]
        starts = moved.where((fitter.density(moved, *data) > fitter.density(truths, *data))[:, None], truths)
        logs = fitter.maxima(starts, fitter.others(axis), data)[1]
        values, stretch = _own_units(fitter, axis, fits[:, axis])
        columns = {
            "truth": _own_units(fitter, axis, truths[:, axis])[0],
            "fit": values,
            "error": stretch * covariances[:, axis, axis].sqrt().numpy(),
            "pull": (misses.sign() * (2 * (tops - logs)).clamp(min=0).sqrt()).numpy(),
        }
        tables.append(DataFrame({"toy": np.arange(n), "parameter": name, **columns}))
    return Toys(concat(tables).sort_values("toy", kind="stable", ignore_index=True))


def _truths(
    fitter: Fitter, best: np.ndarray, truth: Mapping[str, Any], n: int, rng: np.random.Generator
) -> Tensor:
    space, prior = fitter.space, fitter.model.prior
    named = np.isin(space.names, list(truth))
    centre, drawn = np.where(named, space.centre(truth), best), prior.given.numpy() & ~named
    found = np.empty((0, len(space)))
    for _ in range(MOST_DRAWS):
        points = np.where(drawn, prior.quantiles(rng.random((n, len(space)))), centre)
        found = np.concatenate([found, points[space.allowed(points)]])[:n]
        if len(found) == n:
            return torch.from_numpy(found - space.periodic * np.floor(found - fitter.low.numpy()))
    raise InputError(f"the constraint forbids the toys' truth, {space.decode(space.wrap(centre))}")


def _own_units(fitter: Fitter, axis: int, units: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The values of a real parameter, and their derivatives by its coordinate."""
    parameter: Any = fitter.space.parameters[fitter.space.names[axis]]
    if parameter.log:
        values = parameter.low * (parameter.high / parameter.low) ** units.numpy()
        return values, values * np.log(parameter.high / parameter.low)
    width = parameter.high - parameter.low
    return parameter.low + width * units.numpy(), np.full(len(units), width)
