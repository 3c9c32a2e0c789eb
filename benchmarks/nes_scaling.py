"""CPU time per evaluation with 100 and 1,000 real parameters, and the loss reached meanwhile.

python benchmarks/nes_scaling.py
"""

import numpy as np
from harness import print_table, run_seeds
from nes_peers import OPTIMIZERS, pycma, race

from advopt.space import Space

BUDGETS = {100: 10_000, 1000: 10_000}
# With 1,000 parameters, a full covariance is too slow for that. cmaes redraws each point until it is inside
# the bounds, which takes seconds, so it is left out.
SLOW_BUDGETS = {"pycma": 500, "cmaes": 0}
CONTESTANTS = {name: OPTIMIZERS[name] for name in ("advopt", "cmaes", "pycma")}
CONTESTANTS["pycma, diagonal"] = pycma(CMA_diagonal=True)


def run(size, seed):
    minimum, weights = np.random.default_rng(seed).uniform(-4, 4, size), np.logspace(0, 2, size)
    space, outcomes = Space({f"x{index}": (-5, 5) for index in range(size)}), {}

    def loss(params):
        """Not a quadratic, which the surrogate would solve at once."""
        return float(weights @ np.log(np.cosh(np.fromiter(params.values(), float) - minimum)))

    for name, optimizer in CONTESTANTS.items():
        if not (budget := SLOW_BUDGETS.get(name, BUDGETS[size]) if size > 100 else BUDGETS[size]):
            continue
        outcome = race(optimizer, loss, space, seed, budget, lambda value: False)
        outcomes[name] = {"cpu": outcome["own"] / budget, "budget": budget, "loss": outcome["records"][-1][1]}
    return {"optimizers": outcomes}


def main():
    rows = []
    for size in BUDGETS:
        (record,) = run_seeds(f"nes-scaling-{size}", [2000], lambda seed, size=size: run(size, seed))
        for name, outcome in record["optimizers"].items():
            rows.append(
                [size, name, f"{1e6 * outcome['cpu']:,.0f}", f"{outcome['budget']:,}", outcome["loss"]]
            )
    print_table(["parameters", "optimizer", "CPU µs per evaluation", "evaluations", "loss reached"], rows)


if __name__ == "__main__":
    main()
