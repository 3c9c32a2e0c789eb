"""A signal strength among 30 nuisance parameters, in 3 channels, from a million stored events.

Each process is normal in four columns. 21 parameters move its means and widths by weights, 3 act on all
events by transforms, and 6 are in the rates. Every process stays normal, so the likelihood is known.
"""

import numpy as np
import pandas as pd
from analysis_exact import Exact, Free, space_of

import advopt

COLUMNS = ["w", "x", "y", "z"]
WIDENED = COLUMNS[:3]
SHAPES = {  # means and widths
    "signal": ([1.5, 1, 0.5, -1], [0.6, 0.7, 1, 0.8]),
    "major": ([0, 0, 0, 0], [1.2, 1, 1, 1.1]),
    "minor": ([1, -0.5, 1, -0.5], [1, 1.2, 0.8, 1]),
}
CHANNELS = {  # an offset of all means, and the count of each process
    "search": (0.0, {"signal": 200, "major": 2000, "minor": 800}),
    "first control": (0.5, {"signal": 30, "major": 6000, "minor": 500}),
    "second control": (-0.5, {"signal": 20, "major": 1000, "minor": 3000}),
}
SHIFT, WIDENING = 0.05, 0.03  # at one sigma, in units of the width
RATES = {"luminosity": 1.02, "major": 1.1, "minor": 1.2} | dict.fromkeys(CHANNELS, 1.03)  # at one sigma
NUISANCES = [
    *(f"{name.replace(' ', '_')}_rate" for name in RATES),
    *(f"{process}_{column}_mean" for process in SHAPES for column in COLUMNS),
    *(f"{process}_{column}_width" for process in SHAPES for column in WIDENED),
    *("w_scale", "x_offset", "z_scale"),
]
FREE = {"mu": Free(0, 3, 1)} | dict.fromkeys(NUISANCES, Free(-5, 5, 0, 1))
STORED = 1_000_000


def detector(params):
    """The factor and the offset of each column that is transformed."""
    w, x, z = params["w_scale"], params["x_offset"], params["z_scale"]
    return {"w": (1 + 0.02 * w, 0), "x": (1, 0.03 * x), "z": (1 + 0.02 * z, 0)}


def measured(params, events):
    return {name: events[name] * factor + offset for name, (factor, offset) in detector(params).items()}


class Component:
    """One process in one channel."""

    def __init__(self, channel, name):
        offset, counts = CHANNELS[channel]
        self.channel, self.name, self.count = channel, name, counts[name]
        means, widths = SHAPES[name]
        self.nominal = {
            c: (mean + offset, width) for c, mean, width in zip(COLUMNS, means, widths, strict=True)
        }

    def rate(self, params):
        rate = self.count * (params["mu"] if self.name == "signal" else 1)
        for name in ("luminosity", self.name, self.channel):
            if name in RATES:
                rate = rate * RATES[name] ** params[f"{name.replace(' ', '_')}_rate"]
        return rate

    def _changes(self, params, column):
        """The shift in widths, and the logarithm of the width's factor."""
        widening = params[f"{self.name}_{column}_width"] if column in WIDENED else 0
        return SHIFT * params[f"{self.name}_{column}_mean"], WIDENING * widening

    def weight(self, params, events):
        log = 0
        for column, (mean, width) in self.nominal.items():
            shift, widening = self._changes(params, column)
            pull = (events[column] - mean) / width
            log = log + (pull**2 - ((pull - shift) * np.e**-widening) ** 2) / 2 - widening
        return log.exp()

    def law(self, params):
        """The means (4,) and widths (4,) that are observed."""
        rows = []
        for column, (mean, width) in self.nominal.items():
            shift, widening = self._changes(params, column)
            factor, offset = detector(params).get(column, (1, 0))
            rows.append(((mean + shift * width) * factor + offset, width * np.exp(widening) * factor))
        return np.transpose(rows)

    def events(self, params, n, rng):
        return pd.DataFrame(rng.normal(*self.law(params), (n, len(COLUMNS))), columns=COLUMNS)

    def intensity(self, params, powers):
        """Up to a constant factor, from the events' columns and then their squares, (8, n)."""
        means, widths = self.law(params)
        log = np.r_[means / widths**2, -0.5 / widths**2] @ powers
        return self.rate(params) * np.exp(log - np.sum((means / widths) ** 2 / 2 + np.log(widths)))

    def process(self, n, rng):
        stored = self.events({name: parameter.centre for name, parameter in FREE.items()}, n, rng)
        return advopt.Process(stored, rate=self.rate, weight=self.weight, transform=measured, name=self.name)


def large(seed, stored=STORED):
    """The true nuisance parameters are drawn from their priors."""
    rng = np.random.default_rng(seed)
    truth = {name: parameter.draw(rng) for name, parameter in FREE.items()}
    components = {channel: [Component(channel, name) for name in SHAPES] for channel in CHANNELS}
    observed = {
        channel: pd.concat([part.events(truth, rng.poisson(part.rate(truth)), rng) for part in parts]).sample(
            frac=1, random_state=rng, ignore_index=True
        )
        for channel, parts in components.items()
    }
    each = -(-stored // (len(CHANNELS) * len(SHAPES)))
    channels = [
        advopt.Channel(channel, [part.process(each, rng) for part in parts], observed[channel])
        for channel, parts in components.items()
    ]
    powers = {channel: np.vstack([events.T, events.T**2]) for channel, events in observed.items()}

    def log_likelihood(params):
        return sum(
            np.log(sum(part.intensity(params, powers[channel]) for part in parts)).sum()
            - sum(part.rate(params) for part in parts)
            for channel, parts in components.items()
        )

    arguments = {"channels": channels, "space": space_of(FREE), "budget": 0, "seed": seed}
    return arguments, Exact(log_likelihood, FREE, truth)
