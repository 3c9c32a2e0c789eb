"""Closure tests of simulators that return histograms: do the errors hold, and how small are they?

python benchmarks/tables.py --parameters 2 --seeds 20
"""

import argparse

import numpy as np

import advopt
from advopt import Histogram, Histograms

TRUTH = {"mean": 10.0, "slope": 0.5, "shape": 4.0, "flow": 0.2, "kaons": 0.15}
SPACE = {"mean": (6, 16), "slope": (0.3, 0.8), "shape": (2, 8), "flow": (0, 0.5), "kaons": (0.05, 0.3)}


def collisions(params, n, rng):
    """Tables of the same particles, with the errors that YODA would give: as if each entry were independent.

    They are a shape, three spectra per event, a profile and a ratio. The last two have NaN in small calls.
    """
    p = TRUTH | params
    sizes = rng.negative_binomial(p["shape"], p["shape"] / (p["shape"] + p["mean"]), n)
    own = sizes.repeat(sizes)
    pt = rng.standard_exponential(len(own)) * p["slope"] * (own / 10) ** p["flow"]
    kaon = rng.random(len(pt)) < p["kaons"] * (1 + np.tanh(pt))

    def summed(values, low, high, bins, weights=None):
        places = ((values - low) * (bins / (high - low)) + 1).clip(0, bins + 1).astype(int)
        return np.bincount(places, weights, bins + 2)[1:-1]

    def spectrum(name, values, *axis):
        counts = summed(values, *axis)
        return Histogram(name, np.linspace(*axis[:2], axis[2] + 1), counts / n, counts**0.5 / n)

    tables = [
        spectrum("multiplicity", sizes, 0, 40, 20),
        spectrum("pt", pt, 0, 4, 30),
        spectrum("log pt", np.log(pt), -4, 1.5, 30),
        spectrum("eta", rng.random(len(pt)), 0, 1, 20),
    ]
    count, first, second = (summed(own, 2, 50, 12, weights) for weights in (None, pt, pt**2))
    kaons, pions = summed(pt[kaon], 0, 4, 10), summed(pt[~kaon], 0, 4, 10)
    with np.errstate(divide="ignore", invalid="ignore"):
        means, ratios = first / count, np.where(pions > 0, kaons / pions, np.nan)
        tables += [
            Histogram("mean pt", np.linspace(2, 50, 13), means, np.sqrt((second / count - means**2) / count)),
            Histogram("K/pi", np.linspace(0, 4, 11), ratios, np.sqrt(ratios * (1 + ratios) / pions)),
        ]
    return Histograms(tables)


def closure(parameters, seeds, observed, **settings):
    names, rows = list(SPACE)[:parameters], []
    for seed in range(seeds):
        calls = []

        def counting(params, n, rng, calls=calls):
            calls.append(n)
            return collisions(params, n, rng)

        data = collisions({}, observed, np.random.default_rng([seed, 1]))
        result = advopt.calibrate(
            counting, data, {name: SPACE[name] for name in names}, seed=seed, **settings
        )
        rows.append([(result.params[name] - TRUTH[name], result.errors[name]) for name in names])
        pulls = " ".join(f"{miss / error:5.1f}" for miss, error in rows[-1])
        flags = [flag[:40] for flag in result.flags]
        print(f"{len(calls)} calls of {min(calls)} or more; pulls {pulls}; p = {result.p_value:.2g}", flags)
    misses, errors = np.moveaxis(rows, 2, 0)
    for title, numbers in (("RMS miss", misses), ("RMS error", errors), ("pull RMS", misses / errors)):
        print(title, dict(zip(names, np.sqrt(np.mean(numbers**2, 0)).round(4).tolist(), strict=True)))
    print(f"pull RMS of all: {np.sqrt(np.mean((misses / errors) ** 2)):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parameters", type=int, default=5, choices=range(1, 6))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--observed", type=int, default=50_000, help="Events in the data.")
    parser.add_argument("--budget", type=int, default=200_000)
    parser.add_argument("--calls", type=int)
    closure(**vars(parser.parse_args()))
