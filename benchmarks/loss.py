"""Trains torch generators with AdaptiveDivergenceLoss, against the plain Jensen-Shannon loss.

    python benchmarks/loss.py [--problems far decay] [--seeds 10] [--jobs 2]

All losses share the network, the optimizers and the start. "full" differs from "dropout" and "l2" only in its
capacity. The loss's constants were chosen on seeds below 100.
"""

import argparse
import math
from functools import partial

import numpy as np
import torch
from harness import print_table, run_seeds
from scipy import stats
from torch import nn

import advopt

FIRST_SEED, BATCH, OBSERVED, LOOKS = 100, 128, 20_000, 20


class Parametric(nn.Module):
    """A simulator. Its error is the largest of its parameters'."""

    steps, rate, close = 500, 0.05, 0.2

    def __init__(self):
        super().__init__()
        self.params = nn.Parameter(torch.tensor(self.start))

    def forward(self, n):
        return self.simulate(self.params, n)

    def real(self, n):
        return self.simulate(torch.tensor(self.truth), n)

    def error(self):
        return float((self.params - torch.tensor(self.truth)).abs().max())


class Far(Parametric):
    """A normal law's two means and log widths, starting 25 standard deviations away."""

    truth, start, rate = (0.0, 0.0, -0.7, -0.7), (10.0, -7.0, -0.7, -0.7), 0.1

    def simulate(self, params, n):
        return params[:2] + params[2:].exp() * torch.randn(n, 2)


class Decay(Parametric):
    """Two measured energies, in MeV, of a decay: the logs of its mass, its boost's spread and a resolution.

    At the start, the mass is a fifth of the true one, and no event lies among the observed ones.
    """

    truth, start = tuple(map(math.log, (91, 0.3, 0.15))), tuple(map(math.log, (18, 0.1, 0.05)))

    def simulate(self, params, n):
        mass, spread, resolution = params.exp()
        energies = 500 * mass * (spread * torch.randn(n, 1) * torch.tensor([1, -1])).exp()
        return energies * (1 + resolution * torch.randn(n, 2))


class Thin(Decay):
    """The same with a resolution of 5%, so that the events lie along a thin curve."""

    truth = (*Decay.truth[:2], math.log(0.05))


class Slow(Thin):
    """The same again, with a generator that leaves the discriminator time to find the curve's thickness."""

    steps, rate = 3000, 0.01


class Roll(Parametric):
    """The angle of a thin spiral, whose arms do not overlap at the start."""

    truth, start, rate, close = (0.0,), (1.5,), 0.02, 0.05

    def simulate(self, params, n):
        along = 3 + 6 * torch.rand(n, 1)
        return along * torch.cat([(along + params).cos(), (along + params).sin()], 1) + 0.2 * torch.randn(
            n, 2
        )


class Ring(nn.Module):
    """A network learns eight normal peaks on a circle. Its error is the sliced Wasserstein distance."""

    steps, rate, close = 1500, 2e-3, 0.2

    def __init__(self):
        super().__init__()
        layers = nn.Linear(4, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 2)
        self.network, self.reference = nn.Sequential(*layers), self.real(4096)

    def forward(self, n):
        return self.network(torch.randn(n, 4))

    def real(self, n):
        angles = torch.randint(8, (n, 1)) * math.pi / 4
        return 2 * torch.cat([angles.cos(), angles.sin()], 1) + 0.2 * torch.randn(n, 2)

    def error(self):
        angles = torch.arange(16) * math.pi / 16
        directions = torch.stack([angles.cos(), angles.sin()])
        p, q = (np.sort((events @ directions).numpy(), axis=0) for events in (self.reference, self(4096)))
        return float(np.abs(p - q).mean())


class Minimax(advopt.AdaptiveDivergenceLoss):
    """The textbook loss: full capacity, no R1, and the gradient of the Jensen-Shannon estimate itself."""

    def __init__(self):
        super().__init__(advopt.Discriminator(r1=0), "full")

    def forward(self, real, generated):
        super().forward(real, generated)
        return nn.functional.logsigmoid(-self.discriminator(generated)).mean() / 2


LOSSES = {
    "minimax": Minimax,
    **{name: partial(advopt.AdaptiveDivergenceLoss, capacity=name) for name in ("full", "dropout", "l2")},
}
PROBLEMS = {"far": Far, "decay": Decay, "thin": Thin, "slow": Slow, "roll": Roll, "ring": Ring}


def run(problem, name, seed):
    """The generator's error at evenly spaced steps."""
    torch.manual_seed(seed)
    generator, loss = PROBLEMS[problem](), LOSSES[name]()
    observed, errors = generator.real(OBSERVED), []
    adam = torch.optim.Adam(generator.parameters(), generator.rate, betas=(0.5, 0.9), fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, generator.steps)
    for step in range(1, generator.steps + 1):
        adam.zero_grad()
        loss(observed[torch.randint(OBSERVED, (BATCH,))], generator(BATCH)).backward()
        adam.step()
        schedule.step()
        if step % (generator.steps // LOOKS) == 0:
            with torch.no_grad():
                errors.append(generator.error())
    return {"errors": errors}


def rows(problem, seeds, jobs):
    kind = PROBLEMS[problem]
    runs = {n: run_seeds(f"loss-{problem}-{n}", seeds, partial(run, problem, n), jobs) for n in LOSSES}
    baseline = np.array([record["errors"][-1] for record in runs["full"]])
    for name, records in runs.items():
        errors = np.array([record["errors"] for record in records])
        final, close = errors[:, -1], errors < kind.close
        steps = np.where(close.any(1), (close.argmax(1) + 1) * kind.steps / LOOKS, np.inf)
        versus = ""
        if name != "full":
            versus = f"{np.sum(final < baseline)} times, p = {stats.wilcoxon(final, baseline).pvalue:.2g}"
        cpu = np.median([record["cpu"] for record in records]) * 1000 / kind.steps
        yield problem, name, np.median(final), final.max(), versus, f"{np.median(steps):.0f}", cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    print_table(
        ["problem", "loss", "median error", "worst", "beats full", "steps to get close", "ms per step"],
        [row for problem in options.problems for row in rows(problem, seeds, options.jobs)],
    )


if __name__ == "__main__":
    main()
