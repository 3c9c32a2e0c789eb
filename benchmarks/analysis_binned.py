"""Five binned models, each written for advopt and for pyhf, whose answers are the reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyhf
import torch
from analysis_exact import Exact, Free, space_of

import advopt

EDGES = np.arange(7.0)
PEAK = np.array([1.0, 4, 12, 14, 5, 1])
FALLING = np.array([95.0, 72, 55, 42, 32, 24])
TILT = np.array([-0.1, -0.04, 0.06, 0.12, 0.16, 0.2])
PER_BIN = 20_000  # stored events, whose noise is then under 0.5% of the data's variance
SMALL_SAMPLE = 2  # times the data, within the table
ACCEPTANCE = 0.02  # of the small sample: so low that its bins are independent, as staterror takes them
STRENGTH, NORMALIZATION, ALPHA = Free(0, 6, 1), Free(0.3, 2, 1), Free(-5, 5, 0, 1)
FREE = {"mu": STRENGTH, "norm": NORMALIZATION, "efficiency": ALPHA, "theory": ALPHA, "shape": ALPHA}


@dataclass
class Sample:
    """One process in one channel.

    Attributes:
        factor: The name of a free normalization.
        normsys: A parameter's name, and the factor at one sigma.
        histosys: Relative changes per bin, at `shape` = 1 and −1.
        small: Whether the expected counts come from a small sample, whose noise is pyhf's staterror.
    """

    name: str
    counts: np.ndarray
    factor: str | None = None
    normsys: tuple[str, float] | None = None
    histosys: tuple[np.ndarray, np.ndarray] | None = None
    small: bool = False

    def written(self, rng):
        """As a Process, and as pyhf's sample."""
        events, counts = self._few_events(rng) if self.small else self._many_events()
        total = self.counts.sum() / (ACCEPTANCE if self.small else 1)

        def rate(params):
            factor = params[self.factor] if self.factor else 1
            return total * factor * (self.normsys[1] ** params[self.normsys[0]] if self.normsys else 1)

        weight = interpolated if self.histosys else None
        process = advopt.Process(events, rate=rate if self.reads else total, weight=weight, name=self.name)
        return process, {"name": self.name, "data": counts.tolist(), "modifiers": [*self._modifiers(counts)]}

    @property
    def reads(self):
        return self.factor or self.normsys

    def _many_events(self):
        bins = np.repeat(np.arange(len(self.counts)), PER_BIN)
        columns = {"x": bins + 0.5}
        if self.histosys:
            columns |= {"up": self.histosys[0][bins], "down": self.histosys[1][bins]}
        weights = self.counts[bins] / self.counts.mean()
        return advopt.Samples(np.column_stack([*columns.values()]), weights, list(columns)), self.counts

    def _few_events(self, rng):
        shares = ACCEPTANCE * self.counts / self.counts.sum()
        n = round(SMALL_SAMPLE * self.counts.sum() / ACCEPTANCE)
        x = rng.choice(len(shares) + 1, n, p=[*shares, 1 - ACCEPTANCE]) + 0.5
        return pd.DataFrame({"x": x}), np.histogram(x, EDGES)[0] / SMALL_SAMPLE

    def _modifiers(self, counts):
        if self.factor:
            yield {"name": self.factor, "type": "normfactor", "data": None}
        if self.normsys:
            name, factor = self.normsys
            yield {"name": name, "type": "normsys", "data": {"hi": factor, "lo": 1 / factor}}
        if self.histosys:
            high, low = ((counts * (1 + change)).tolist() for change in self.histosys)
            yield {"name": "shape", "type": "histosys", "data": {"hi_data": high, "lo_data": low}}
        if self.small:
            yield {"name": "noise", "type": "staterror", "data": np.sqrt(counts / SMALL_SAMPLE).tolist()}


def interpolated(params, events):
    """HistFactory's "code 4p": linear beyond one sigma, and a polynomial that joins both lines smoothly."""
    alpha, odd, even = (
        params["shape"],
        (events["up"] - events["down"]) / 2,
        (events["up"] + events["down"]) / 2,
    )
    rounded = alpha**2 * (15 - 10 * alpha**2 + 3 * alpha**4) / 8
    return 1 + odd * alpha + even * torch.where(alpha.abs() < 1, rounded, alpha.abs())


SIGNAL = Sample("signal", PEAK, "mu")
MODELS = {
    "normsys": {
        "search": [
            Sample("signal", PEAK, "mu", ("efficiency", 1.1)),
            Sample("background", FALLING, normsys=("theory", 1.15)),
        ]
    },
    "free-background": {"search": [SIGNAL, Sample("background", FALLING, "norm")]},
    "two-channels": {
        "search": [SIGNAL, Sample("background", FALLING, "norm")],
        "control": [
            Sample("signal", PEAK / 10, "mu"),
            Sample("background", 3 * FALLING, "norm", ("theory", 1.05)),
        ],
    },
    "histosys": {"search": [SIGNAL, Sample("background", FALLING, histosys=(TILT, -0.6 * TILT))]},
    "staterror": {"search": [SIGNAL, Sample("background", FALLING, small=True)]},
}


class Pyhf:
    """MINOS on pyhf's likelihood, and pyhf's own asymptotic limits. `names` are those that advopt has too."""

    def __init__(self, channels, counts):
        self.model = pyhf.Model({"channels": channels}, poi_name="mu")
        config = self.model.config
        self.data = [*np.concatenate([counts[name] for name in config.channels]), *config.auxdata]
        self.names = [name for name in FREE if name in config.par_names]
        own = zip(config.par_names, config.suggested_bounds(), config.suggested_init(), strict=True)
        free = {name: FREE.get(name, Free(*bounds, start)) for name, bounds, start in own}
        self._flat = {name: parameter._replace(width=None) for name, parameter in free.items()}
        self._fit = Exact(self._log_pdf, self._flat, {name: p.centre for name, p in free.items()})

    def _log_pdf(self, params):
        """It holds the constraints, so the fit must add no priors."""
        return self.model.logpdf([params[name] for name in self._flat], self.data)[0]

    @property
    def mode(self):
        return self._fit.mode

    def interval(self, name):
        return self._fit.interval(name)

    def upper_limit(self):
        return float(self._limits[0])

    def expected_limits(self):
        return [float(limit) for limit in self._limits[1]]

    @cached_property
    def _limits(self):
        bounds = [parameter[:2] for parameter in self._flat.values()]
        return pyhf.infer.intervals.upper_limits.toms748_scan(
            self.data, self.model, 0.05, STRENGTH.high, rtol=1e-3, par_bounds=bounds
        )


def binned(seed, model="two-channels"):
    """The data hold the nominal signal for odd seeds, and none for even ones."""
    rng = np.random.default_rng(seed)
    channels, specs, counts = [], [], {}
    for name, (signal, background) in MODELS[model].items():
        counts[name] = rng.poisson(seed % 2 * signal.counts + background.counts)
        processes, samples = zip(signal.written(rng), background.written(rng), strict=True)
        table = advopt.Histogram(name, EDGES, counts[name], normalization="absolute", observable="x")
        channels.append(advopt.Channel(name, processes, advopt.Histograms(table)))
        specs.append({"name": name, "samples": list(samples)})
    reference = Pyhf(specs, counts)
    space = space_of({name: FREE[name] for name in reference.names})
    return {"channels": channels, "space": space, "budget": 0, "seed": seed}, reference
