"""Figures 1 and 4 of Borisyak, Gaintseva and Ustyuzhanin (2020): divergences on two toys, and the detector.

python benchmarks/paper_problems.py [1] [4] [exact]
"""

import sys

import numpy as np
from harness import print_table
from matplotlib.figure import Figure
from paper import IMAGES
from problems import PROTOCOL

import advopt
from advopt import BoostedTrees, Neural
from advopt.report.plots import draw_scan

POINTS, EVENTS = 18, 8192  # angles, and events in each sample
DETECTOR_EVENTS, OFFSET = 4096, 0.25
XOR_EXACT = {0.05: 0.040, 0.1: 0.141, 0.2: 0.382, 0.4: 0.630}  # Jensen-Shannon divergences by angle


class Fixed(advopt.JensenShannon):
    """One pseudo-divergence of a family."""

    def __init__(self, family, capacity):
        super().__init__(family)
        self.capacity = capacity

    def train(self, p, q, capacity, seed):
        return self.family.train(p, q, self.capacity, seed)


def draw_family(axes, problem, observed, families, member, capacities):
    def along(families):
        return advopt.scan(
            problem.simulate,
            observed,
            problem.space,
            budget=POINTS * EVENTS,
            points=POINTS,
            families=families,
        )

    draw_scan(axes, along(families))
    members = along({capacity: Fixed(member, capacity) for capacity in capacities})
    for divergences in members.divergences.values():
        axes.plot(members.values, [d.value for d in divergences], "--", color="grey", linewidth=0.8)
    axes.set_ylim(0, 0.72)


def figure_1():
    figure = Figure(figsize=(12, 7), layout="constrained")
    toys = [("swiss-roll", 500, 1.0), ("xor", 100, 0.6)]
    for (events, boosted, neural), (name, trees, angle) in zip(figure.subplots(2, 3), toys, strict=True):
        problem, rng = PROTOCOL[name], np.random.default_rng(0)
        observed = problem.simulate(problem.truth, EVENTS, rng)
        events.scatter(*observed[:1000].T, s=3, label="observed")
        events.scatter(*problem.simulate({"angle": angle}, 1000, rng).T, s=3, label=f"angle {angle}")
        events.set(title=name, aspect="equal")
        events.legend(markerscale=3)

        labels = {"Jensen-Shannon": "full", "linear": "linear", "logarithmic": "log"}
        families = {label: BoostedTrees(capacity, trees) for label, capacity in labels.items()}
        draw_family(boosted, problem, observed, families, families["logarithmic"], (0.3, 0.6, 0.8))
        boosted.set_title(f"up to {trees} trees")
        labels = {"Jensen-Shannon": "full", "dropout": "dropout", "l2": "l2"}
        families = {label: Neural(capacity=capacity) for label, capacity in labels.items()}
        draw_family(neural, problem, observed, families, families["dropout"], (0.7, 0.85))
        neural.set_title("the default network")
    figure.savefig(IMAGES / "paper-figure-1.png", dpi=80)


def figure_4():
    problem, figure = PROTOCOL["alignment"], Figure(figsize=(12, 5.6), layout="constrained")
    grid = figure.subplots(2, 4, sharex=True, sharey=True)
    for (mean, single), axis in zip(grid.T, [None, *"xyz"], strict=True):
        offsets = problem.truth | ({axis: OFFSET} if axis else {})
        images = problem.simulate(offsets, DETECTOR_EVENTS, np.random.default_rng(0)).values
        layout = {"origin": "lower", "extent": (-np.pi, np.pi, -5, 5), "aspect": "auto"}
        shown = (
            mean.imshow(images.mean(axis=0), vmax=0.13, **layout),
            single.imshow(images[0], vmax=3, **layout),
        )
        mean.set_title(f"{axis} = {OFFSET}" if axis else "no offset")
        single.set_xlabel("azimuth")
    for row, image, label in zip(
        grid, shown, (f"mean of {DETECTOR_EVENTS:,} events", "one event"), strict=True
    ):
        row[0].set_ylabel("pseudorapidity")
        figure.colorbar(image, ax=row, label=f"log(1 + energy), {label}")
    figure.savefig(IMAGES / "paper-figure-4.png", dpi=80)


def exact():
    simulate, rng, rows = PROTOCOL["xor"].simulate, np.random.default_rng(1000), []
    for angle, value in XOR_EXACT.items():
        p, q = (simulate({"angle": a}, 65_536, rng) for a in (0, angle))
        families = BoostedTrees("full"), Neural(capacity="full")
        rows.append([angle, value, *(advopt.adaptive_divergence(p, q, family=f).value for f in families)])
    print_table(["angle", "exact", "trees", "network"], rows)


if __name__ == "__main__":
    figures = {"1": figure_1, "4": figure_4, "exact": exact}
    if set(sys.argv[1:]) - set(figures):
        sys.exit(f"choose from {list(figures)}")
    IMAGES.mkdir(parents=True, exist_ok=True)
    for number in sys.argv[1:] or figures:
        figures[number]()
