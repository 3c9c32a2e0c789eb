"""A signal among nuisances: the five benchmarks of INFERNO (de Castro and Dorigo 2019).

signal      s events of  N(0, 1) × N(0, 1) × Exp(rate 2)
background  b events of  N(2 + r, variance 5) × N(0, variance 9) × Exp(rate lam)
"""

import numpy as np
import pandas as pd
from analysis_exact import Exact, Free, normal, space_of

import advopt

NOMINAL = {"s": 50.0, "r": 0.0, "lam": 3.0, "b": 1000.0}
S, R = Free(0, 200, 50), Free(-1.5, 1.5, 0)
LAM = Free(1.5, 4.5, 3)  # below 1.5, weights from lam = 3 have no variance
PRIORS = {"r": R._replace(width=0.4), "lam": LAM._replace(width=1)}
BENCHMARKS = {
    1: {"s": S},
    2: {"s": S, "r": R},
    3: {"s": S, "r": R, "lam": LAM},
    4: {"s": S, **PRIORS},
    5: {"s": S, **PRIORS, "b": Free(600, 1400, 1000, 100)},
}
PUBLISHED = {1: 14.71, 2: 15.52, 3: 15.65, 4: 15.62, 5: 16.89}  # the exact likelihood's expected error on s
STORED = 200_000
BUDGET = 20_000


def signal(params, n, rng):
    return pd.DataFrame({"x": rng.normal(size=n), "y": rng.normal(size=n), "z": rng.exponential(1 / 2, n)})


def background(params, n, rng):
    x, y = rng.normal(2 + params["r"], 5**0.5, n), rng.normal(0, 3, n)
    return pd.DataFrame({"x": x, "y": y, "z": rng.exponential(1 / params["lam"], n)})


def shifted(params, events):
    return {"x": events["x"] + params["r"]}


def shifted_and_stretched(params, events):
    return shifted(params, events) | {"z": events["z"] * NOMINAL["lam"] / params["lam"]}


def reweighted(params, events):
    return params["lam"] / NOMINAL["lam"] * ((NOMINAL["lam"] - params["lam"]) * events["z"]).exp()


def inferno(seed, benchmark=5, lam_by="weight", stored=STORED, drawn=False):
    """From stored events. `lam_by` is "weight" or "transform". With `drawn`, nuisances follow the priors."""
    rng = np.random.default_rng([seed, 1])
    effects = {
        "weight": {"transform": shifted, "weight": reweighted},
        "transform": {"transform": shifted_and_stretched},
    }[lam_by]
    processes = [
        advopt.Process(signal(NOMINAL, stored, rng), rate=lambda p: p["s"], name="signal"),
        advopt.Process(background(NOMINAL, stored, rng), rate=lambda p: p["b"], name="background", **effects),
    ]
    return _problem(seed, BENCHMARKS[benchmark], processes, 0, drawn)


def black_box(seed, benchmark=5, budget=BUDGET):
    """Both processes are simulated, with r and lam inside. The data are those of `inferno`."""
    processes = [
        advopt.Process(signal, params=[], rate=lambda p: p["s"], name="signal"),
        advopt.Process(background, params=["r", "lam"], rate=lambda p: p["b"], name="background"),
    ]
    return _problem(seed, BENCHMARKS[benchmark], processes, budget, drawn=False)


def _problem(seed, free, processes, budget, drawn):
    rng = np.random.default_rng([seed, 0])
    truth = NOMINAL | {name: parameter.draw(rng) for name, parameter in free.items() if drawn}
    parts = signal(truth, rng.poisson(truth["s"]), rng), background(truth, rng.poisson(truth["b"]), rng)
    observed = pd.concat(parts).sample(frac=1, random_state=rng, ignore_index=True)
    channel = advopt.Channel("search", processes, observed)
    arguments = {"channels": [channel], "space": NOMINAL | space_of(free), "budget": budget, "seed": seed}
    return arguments, Exact(_log_likelihood(*observed.to_numpy().T), free, truth)


def _log_likelihood(x, y, z):
    of_signal, of_y = normal(x, 0, 1) * normal(y, 0, 1) * 2 * np.exp(-2 * z), normal(y, 0, 3)

    def extended(p):
        of_background = normal(x, 2 + p["r"], 5**0.5) * of_y * p["lam"] * np.exp(-p["lam"] * z)
        return np.log(p["s"] * of_signal + p["b"] * of_background).sum() - p["s"] - p["b"]

    return extended
