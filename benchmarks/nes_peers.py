"""advopt, pycma and cmaes behind one interface, for the benchmarks of `minimize`.

An optimizer is a function (space, seed, evaluate) that searches until `evaluate` raises `Stop`. `evaluate`
takes a batch, as a list of dicts, and returns its losses. The peers get advopt's first distribution: the
middle of the ranges, and a fifth of their size.
"""

import contextlib
import itertools
import math
import time
import warnings

import cma
import cmaes
import numpy as np

import advopt

WIDTH = 0.2
FAILED = 1e30  # the peers take no infinite losses


class Stop(Exception):
    """The budget is spent, or the problem solved."""


def race(optimizer, loss, space, seed, budget, solved):
    """Run until `solved(loss)`. Returns each (evaluation, loss) that set a record, and the costs."""
    records, evaluations, in_loss = [(0, math.inf)], 0, 0.0

    def evaluate(batch):
        nonlocal evaluations, in_loss
        start, losses = time.process_time(), []
        for params in batch[: budget - evaluations]:
            losses.append(value if (value := loss(params)) < FAILED else FAILED)
            if value < records[-1][1]:
                records.append((evaluations + len(losses), value))
        evaluations += len(losses)
        in_loss += time.process_time() - start
        if evaluations >= budget or solved(records[-1][1]):
            raise Stop
        return losses

    start = time.process_time()
    with contextlib.suppress(Stop), warnings.catch_warnings(action="ignore"):
        optimizer(space, seed, evaluate)
    return {"records": records[1:], "evaluations": evaluations, "own": time.process_time() - start - in_loss}


def nes(**settings):
    def search(space, seed, evaluate):
        minimizer = advopt.Minimizer(space, seed=seed, method=advopt.NES(**settings))
        while True:
            minimizer.tell(evaluate(minimizer.ask()))

    return search


def _of_kind(space, kind):
    return {name: p for name, p in space.parameters.items() if isinstance(p, kind)}


def _starts(size, seed):
    """(centre in the unit cube, seed, population factor) for each start, doubling as in IPOP."""
    rng = np.random.default_rng(seed)
    for restart in itertools.count():
        centre = rng.uniform(0.1, 0.9, size) if restart else np.full(size, 0.5)
        yield centre, int(rng.integers(1, 2**31)), 2 ** min(restart, 8)


def pycma(**options):
    """IPOP-CMA-ES, with its own handling of integers. It has no choices, so those become integers."""

    def search(space, seed, evaluate):
        parameters, discrete = list(space.parameters.values()), np.flatnonzero(space.levels).tolist()
        low = np.array([-0.499 if p.levels else p.low for p in parameters])
        high = np.array([p.levels - 0.501 if p.levels else p.high for p in parameters])
        tables = [getattr(p, "values", None) or (p.levels and range(p.low, p.high + 1)) for p in parameters]

        def decode(x):
            values = (table[round(v)] if table else v for table, v in zip(tables, x.tolist(), strict=True))
            return dict(zip(space.names, values, strict=True))

        for centre, own_seed, factor in _starts(len(space), seed):
            settings = {"bounds": [low, high], "CMA_stds": high - low, "integer_variables": discrete}
            settings |= {"seed": own_seed, "popsize_factor": factor, "verbose": -9}
            strategy = cma.CMAEvolutionStrategy(low + centre * (high - low), WIDTH, settings | options)
            while not strategy.stop():
                batch = strategy.ask()
                strategy.tell(batch, evaluate([decode(x) for x in batch]))

    return search


def cmaes_library(space, seed, evaluate):
    """IPOP-CMA-ES for reals. Otherwise CatCMAwM, restarted after 10 + 5n generations without progress."""
    reals, integers, choices = (
        _of_kind(space, kind) for kind in (advopt.Real, advopt.Integer, advopt.Choice)
    )
    ordered = reals | integers
    low, high = np.array([(p.low, p.high) for p in ordered.values()], dtype=float).T
    for centre, own_seed, factor in _starts(len(ordered), seed):
        begin = {"mean": low + centre * (high - low), "sigma": WIDTH, "cov": np.diag((high - low) ** 2)}
        if len(reals) == len(space):
            population = factor * (4 + int(3 * math.log(len(space))))
            bounds = np.stack([low, high], 1)
            strategy = cmaes.CMA(**begin, bounds=bounds, seed=own_seed, population_size=population)
            while not strategy.should_stop():
                batch = [strategy.ask() for _ in range(population)]
                losses = evaluate([dict(zip(reals, x.tolist(), strict=True)) for x in batch])
                strategy.tell(list(zip(batch, losses, strict=True)))
            continue
        strategy = cmaes.CatCMAwM(
            x_space=[[p.low, p.high] for p in reals.values()] or None,
            z_space=[list(range(p.low, p.high + 1)) for p in integers.values()] or None,
            c_space=[p.levels for p in choices.values()] or None,
            seed=own_seed,
            **begin,
        )
        best, idle = math.inf, 0
        while idle < 10 + 5 * len(space):
            batch = [strategy.ask() for _ in range(strategy.population_size)]
            losses = evaluate([_decode(solution, reals, integers, choices) for solution in batch])
            strategy.tell(list(zip(batch, losses, strict=True)))
            idle = 0 if min(losses) < best - 1e-9 * abs(min(losses)) else idle + 1
            best = min(best, *losses)


def _decode(solution, reals, integers, choices):
    params = dict(zip(reals, solution.x.tolist(), strict=True)) if reals else {}
    if integers:
        params.update(zip(integers, solution.z.tolist(), strict=True))
    if choices:
        for (name, choice), at in zip(choices.items(), solution.c.argmax(1).tolist(), strict=True):
            params[name] = choice.values[at]
    return params


OPTIMIZERS = {
    "advopt": nes(),
    "advopt, no surrogate": nes(surrogate=False),
    "cmaes": cmaes_library,
    "pycma": pycma(),
}
