"""The time in which a discriminator reaches a given loss, against a plain loop with the paper's settings.

python benchmarks/training.py [problem ...] [--seeds 3] [--batch 64]

Both train the default network on the same events, on one thread. The plain loop uses Adam at 2e-4 and 32
events of each sample per step, and gets its events scaled for free. The given loss is 90% of the way from
chance to the lowest held-out loss that the plain loop reaches. Clocks stop while that loss is measured.
"""

import argparse
import math
import os
import time
from functools import partial

import numpy as np
import torch
from harness import print_table, run_seeds
from torch.nn import functional

import advopt
from advopt import Samples
from advopt.divergence.capacity import LOG_2
from advopt.divergence.neural.callbacks import StopOverfitting
from advopt.divergence.neural.data import TwoSamples

TRAINING, HELD_OUT = 8192, 2048  # events of each sample
PLAIN_STEPS, PLAIN_RATE = 8000, 2e-4
SHARE = 0.9
LOOK_GROWTH = 1.15  # in steps, from one measurement of the held-out loss to the next


def tails(other, n, rng):
    """Eight columns with a common scale, whose tails are heavier in the other sample."""
    return rng.normal(size=(n, 8)) / np.sqrt(rng.gamma(shape := 2 if other else 10, 1 / shape, (n, 1)))


def chain(other, n, rng):
    """Forty columns, whose neighbours are correlated in the other sample."""
    noise = rng.normal(size=(n, 41))
    return noise[:, 1:] * math.cos(angle := 0.25 * other) + noise[:, :-1] * math.sin(angle)


def shower(other, n, rng, side=24):
    """Counts in a calorimeter, from a shower at a random place, which is longer in the other sample."""
    x, y = np.linspace(-1, 1, side) - rng.normal(0, 0.2, (2, n, 1))
    length = 1.25 if other else 1.0
    return rng.poisson(3 * np.exp(-16 * ((x[:, None] / length) ** 2 + (y[:, :, None] * length) ** 2)) + 0.05)


def layers(other, n, rng):
    """Three noisy layers of 16 × 16 cells, of which the first two share a signal in the other sample."""
    images = rng.normal(size=(n, 3, 16, 16))
    images[:, 1] = images[:, 1] * math.cos(angle := 0.12 * other) + images[:, 0] * math.sin(angle)
    return images


def jets(other, n, rng, mean=20):
    """Particles with an energy and two angles. In the other sample, the soft ones spread wider."""
    sizes = rng.poisson(mean, n)
    energy = rng.exponential(1, (sizes.sum(), 1))
    angles = rng.normal(size=(len(energy), 2)) * (1 + 0.2 * other * (1 - energy.clip(max=2)))
    return Samples.of_lists(np.split(np.hstack([energy, angles]), sizes.cumsum()[:-1]))


def hits(other, n, rng):
    """A few hits on a ring, which is slightly squashed in the other sample."""
    sizes = rng.poisson(6, n)
    turn = rng.uniform(0, 2 * np.pi, sizes.sum())
    points = np.column_stack([np.cos(turn) * (1 + 0.06 * other), np.sin(turn) * (1 - 0.06 * other)])
    return Samples.of_lists(np.split(rng.normal(points, 0.1), sizes.cumsum()[:-1]))


def decays(other, n, rng):
    """Twelve waiting times in increasing order. The other sample's are a little more alike."""
    return np.sort(rng.weibull(1.25 if other else 1.0, (n, 12)), axis=1)


def tracks(other, n, rng):
    """A noisy picture of a track, which is more often bent upward in the other sample."""
    x, (height, slope, bend) = np.linspace(-1, 1, 20), rng.normal(0, 0.25, (3, n, 1, 1))
    return rng.normal(np.exp(-50 * (x[:, None] - height - slope * x - (bend + 0.3 * other) * x**2) ** 2), 0.3)


def deposits(other, n, rng):
    """Deposits with a depth and a size. In the other sample, the deep ones are larger."""
    sizes = rng.geometric(1 / 12, n).clip(max=60)
    depth = rng.gamma(3, 1, sizes.sum())
    size = rng.lognormal(0.15 * other * (depth - 3), 1)
    return Samples.of_lists(np.split(np.column_stack([depth, size]), sizes.cumsum()[:-1]))


def muons(other, n, rng):
    """A few particles with a charge and a rapidity. In the other sample, the positive ones go forward."""
    sizes = 1 + rng.poisson(4, n)
    charge = rng.choice([-1.0, 1.0], sizes.sum())
    rapidity = rng.logistic(0.5 * other * charge)
    return Samples.of_lists(np.split(np.column_stack([charge, rapidity]), sizes.cumsum()[:-1]))


DEVELOPMENT = tails, chain, shower, layers, jets, hits, deposits
HELD_BACK = decays, tracks, muons  # no setting was chosen on these
PROBLEMS = {make.__name__: make for make in (*DEVELOPMENT, *HELD_BACK)}


def two_samples(make, n, seed):
    rng = np.random.default_rng(seed)
    p = Samples.of(make(False, n, rng))
    return p, Samples.of(make(True, n, rng)).matching(p)


class Curve:
    """The held-out loss against the CPU time spent in training."""

    def __init__(self, held_out):
        self.held_out, self.points, self.due, self.start = held_out, [], 1, time.process_time()

    def seconds(self):
        return time.process_time() - self.start

    def look(self, step, network, last):
        if step >= self.due or last:
            seconds, self.due = self.seconds(), math.ceil(LOOK_GROWTH * step)
            with torch.no_grad():
                logits = network(self.held_out.events)
            loss = functional.binary_cross_entropy_with_logits(logits, self.held_out.targets)
            self.points.append((seconds, loss.item()))
            self.start = time.process_time() - seconds


def halves(name, seed):
    return [
        (part[:TRAINING], part[TRAINING:]) for part in two_samples(PROBLEMS[name], TRAINING + HELD_OUT, seed)
    ]


def plain_loop(name, batch, seed):
    data = TwoSamples(*halves(name, seed))
    events, targets, _ = data.training
    torch.manual_seed(seed)
    curve = Curve(data.validation)
    network = advopt.Discriminator().build(events.shape[1:], 1)
    optimizer = torch.optim.Adam(network.parameters(), PLAIN_RATE)
    offsets = TRAINING * (torch.arange(batch) % 2)
    for step in range(1, PLAIN_STEPS + 1):
        rows = torch.randint(TRAINING, (batch,)) + offsets
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(network(events[rows]), targets[rows]).backward()
        optimizer.step()
        curve.look(step, network, step == PLAIN_STEPS)
    return {"points": curve.points}


def our_fit(name, seed):
    """All of `Neural`'s fit counts: scaling, the Trainer, R1 and the watch for overfitting."""
    (p, p_held), (q, q_held) = halves(name, seed)

    class Watched(advopt.Discriminator):
        def on_train_batch_end(self, *_):
            if self.global_step >= curve.due:
                (stopper,) = (c for c in self.trainer.callbacks if isinstance(c, StopOverfitting))
                with stopper.average.applied():  # the weights that the fit ends on, if it stops here
                    curve.look(self.global_step, self, last=False)

    held_out = TwoSamples((p, p_held), (q, q_held)).validation
    curve = Curve(held_out._replace(events=torch.from_numpy(np.concatenate([p_held.values, q_held.values]))))
    logits = advopt.Neural(Watched(), "full").train(p, q, 1.0, seed)
    curve.look(0, lambda events: torch.from_numpy(logits(events.numpy()))[:, None], last=True)
    return {"points": curve.points}


def compare(plain, ours):
    lowest = min(loss for _, loss in plain)
    given = LOG_2 - SHARE * (LOG_2 - lowest)
    slow, fast = (next((t for t, loss in points if loss <= given), math.inf) for points in (plain, ours))
    return given, slow, fast, fast / slow, lowest, *ours[-1][::-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--batch", type=int, default=64, help="of the plain loop, from both samples together")
    options = parser.parse_args()
    os.environ["ADVOPT_DEVICE"] = "cpu"
    torch.set_num_threads(1)
    advopt.Neural().follow(None, *two_samples(shower, 64, 0), 0)  # neither pays for what torch loads lazily
    rows, seeds = [], range(options.seeds)
    for name in options.problems:
        plain = run_seeds(
            f"training/plain-{options.batch}-{name}", seeds, partial(plain_loop, name, options.batch)
        )
        ours = run_seeds(f"training/ours-{name}", seeds, partial(our_fit, name))
        figures = np.array([compare(a["points"], b["points"]) for a, b in zip(plain, ours, strict=True)])
        medians = np.median(figures, axis=0).tolist()
        rows.append([name, *medians[:4], float(figures[:, 3].max()), *medians[4:]])
    timing = ["given loss", "plain s", "our s", "ratio", "worst ratio"]
    print_table(["problem", *timing, "plain's lowest loss", "our last loss", "our whole fit, s"], rows)


if __name__ == "__main__":
    main()
