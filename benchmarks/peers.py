"""The default method beside sbi and a Professor-style histogram fit, with the same events and seeds.

python benchmarks/peers.py [PROBLEM ...] [--sbi-seeds 3]

Each peer runs in several set-ups, and the table shows the best by median error.
"""

import argparse
import contextlib
import io
import tempfile
from itertools import combinations_with_replacement

import numpy as np
import torch
from accuracy import column, measured, seeds_of
from harness import print_table, run_seeds
from problems import PROBLEMS
from scipy import optimize, stats

from advopt import Samples
from advopt.space import Space


def simulate_at(problem, space, points, size, rng):
    return [Samples.of(problem.simulate(space.decode(point), size, rng)).flat for point in points]


def professor(problem, observed, rng, passes, shrink, degree, bins):
    """A polynomial per histogram bin, over anchor points. Each pass narrows the box around the last.

    With no `bins`, the columns are bins already, such as counts of particles.
    """
    space, data = Space(problem.space), observed.flat
    powers = [list(p) for n in range(degree + 1) for p in combinations_with_replacement(range(len(space)), n)]
    if bins:  # at quantiles: one histogram of a single column, or a grid over two
        levels = np.linspace(0, 1, round(bins ** (1 / data.shape[1])) + 1)[1:-1]
        edges = [[-np.inf, *np.quantile(values, levels), np.inf] for values in data.T]

    def shares(events):
        return np.histogramdd(events, edges)[0].ravel() / len(events) if bins else events.mean(0, float)

    def terms(units):
        return np.stack([(2 * units - 1)[..., power].prod(axis=-1) for power in powers], axis=-1)

    target, anchors = shares(data), max(2 * len(powers), 16)
    low, width = np.zeros(len(space)), 1.0
    for _ in range(passes):
        units = stats.qmc.LatinHypercube(len(space), rng=rng).random(anchors)
        blocks = simulate_at(problem, space, low + width * units, problem.budget // passes // anchors, rng)
        heights = np.array([shares(block) for block in blocks])
        coefficients = np.linalg.lstsq(terms(units), heights)[0]
        if bins:
            noise = np.sqrt(target + heights.mean(axis=0) + 1e-3 / bins)
        else:
            noise = np.sqrt(data.var(0, float) + np.concatenate(blocks).var(0, float))

        def misses(unit, coefficients=coefficients, noise=noise):
            return (terms(unit) @ coefficients - target) / noise

        starts = units[np.argsort([np.sum(misses(unit) ** 2) for unit in units])[:4]]
        fit = min(
            (optimize.least_squares(misses, start, bounds=(0, 1)) for start in starts), key=lambda f: f.cost
        )
        best, width = low + width * fit.x, width * shrink
        low = np.clip(best - width / 2, 0, 1 - width)
    return best


def neural_likelihood(problem, observed, rng, rounds):
    """sbi's likelihood estimation on single events, maximized over the data. Each round narrows the box."""
    from sbi.inference import NLE
    from sbi.neural_nets import likelihood_nn
    from sbi.utils import BoxUniform

    space, data = Space(problem.space), torch.tensor(observed.flat).float()
    torch.manual_seed(int(rng.integers(2**31)))
    prior = BoxUniform(torch.zeros(len(space)), torch.ones(len(space)))
    low, width = np.zeros(len(space)), 1.0
    for _ in range(rounds):
        units = rng.random((problem.budget // rounds, len(space)))
        events = np.concatenate(simulate_at(problem, space, low + width * units, 1, rng))
        with (
            tempfile.TemporaryDirectory() as logs,
            contextlib.chdir(logs),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            inference = NLE(
                prior, likelihood_nn("nsf", num_transforms=3, hidden_features=32), show_progress_bars=False
            )
            inference.append_simulations(torch.tensor(units).float(), torch.tensor(events).float())
            flow = inference.train(training_batch_size=512, learning_rate=3e-3, stop_after_epochs=10)

        def loss(unit, events, flow=flow):
            unit = torch.tensor(unit, dtype=torch.float32, requires_grad=True)
            value = -flow.log_prob(events[None], unit.expand(len(events), -1)).mean()
            return value.item(), torch.autograd.grad(value, unit)[0].double().numpy()

        start = min(units[:64], key=lambda unit: loss(unit, data[:500])[0])
        fit = optimize.minimize(
            loss, start, (data,), jac=True, bounds=[(0, 1)] * len(space), options={"maxfun": 30}
        )
        best, width = low + width * fit.x, width * 0.25
        low = np.clip(best - width / 2, 0, 1 - width)
    return best


PROFESSOR = [
    {"passes": passes, "shrink": shrink, "degree": degree, "bins": bins}
    for passes, shrink in ((3, 0.25), (3, 0.4), (5, 0.5))
    for degree in (2, 3)
    for bins in (25, 100)
]
SBI = [{"rounds": 2}]


def best_of(name, fit, setups, seeds):
    problem = PROBLEMS[name]

    def run(seed, setup):
        truth, observed = problem.draw(seed)
        params = Space(problem.space).decode(fit(problem, observed, np.random.default_rng(seed), **setup))
        return {"misses": [params[key] - truth[key] for key in truth]}

    tried = [
        run_seeds(
            "-".join(map(str, [fit.__name__, name, *setup.values()])),
            seeds,
            lambda s, setup=setup: run(s, setup),
        )
        for setup in setups
    ]
    return min(tried, key=median_error)


def median_error(records):
    return float(np.median(np.linalg.norm(column(records, "misses"), axis=1)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "names", nargs="*", default=["xor", "swiss-roll", "g-and-k"], help="with 1 or 2 columns"
    )
    parser.add_argument("--sbi-seeds", type=int, default=3)
    options = parser.parse_args()
    rows = []
    for name in options.names:
        seeds = seeds_of(name)
        fits = {
            "advopt": measured(name, seeds),
            "Professor-style": best_of(name, professor, PROFESSOR, seeds[:20]),
            "sbi": best_of(name, neural_likelihood, SBI, seeds[: options.sbi_seeds]),
        }
        rows += [
            [name, label, len(records), median_error(records), float(np.median(column(records, "cpu")))]
            for label, records in fits.items()
        ]
    print_table(["problem", "method", "seeds", "median error", "CPU s"], rows)


if __name__ == "__main__":
    main()
