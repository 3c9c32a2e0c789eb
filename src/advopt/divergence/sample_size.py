"""The search for a sample that is large enough: one on which the training and validation losses agree."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from advopt.data.samples import Samples
from advopt.divergence.capacity import LOG_2
from advopt.divergence.family import Divergence, Family, Halves, usable

Sizing = Literal["growth", "bisection"]
Status = Literal["agreed", "budget", "observed"]

SMALLEST = 64  # simulated events, half of which train; the paper's first size
RATIO = 3  # more events on one side than this times the other's add time, and hardly narrow the gap
MIN_GROWTH, MAX_GROWTH = 1.3, 3.0  # smaller steps retrain too often, and larger ones trust a noisy gap
RESOLUTION = 1.1  # bisection ends when its bracket is this narrow
SIGNIFICANT = 2.0  # standard errors by which a divergence must exceed zero to count as found

UNKNOWN = Divergence(LOG_2 / 2, LOG_2 / 2, 1.0, LOG_2, LOG_2)
"""Stands in where there are no events, or their signed weights cancel, so that nothing can be measured."""


@dataclass(frozen=True)
class Sized:
    """A divergence, and what it took.

    Attributes:
        size: Simulated events behind the divergence, training and validation together.
        events: Simulated events drawn; after bisection or a cut, more than `size`.
        status: "agreed" if the losses did. If not, what ran out: the "budget" or the "observed" events.
    """

    divergence: Divergence
    size: int
    events: int
    status: Status


def observed_part(observed: Halves, size: int) -> Halves:
    """As many observed events as are worth setting against this many simulated ones in each half."""
    part = observed[0][: RATIO * size], observed[1][: RATIO * size]
    return part if usable(*part) else observed


def settled(divergence: Divergence, size: int, tolerance: float) -> bool:
    """Whether the losses agree. They also do in a sample too small to learn from, which proves nothing."""
    found = divergence.value > SIGNIFICANT * divergence.stderr
    return divergence.gap <= tolerance and (found or size >= SMALLEST / tolerance)


def sized_divergence(
    family: Family,
    observed: Halves,
    draw: Callable[[int], Samples],
    *,
    most: int,
    smallest: int = SMALLEST,
    sizing: Sizing = "growth",
    seed: int = 0,
) -> Sized:
    """The divergence on the smallest sample whose gap is within the family's tolerance. Events are reused.

    Args:
        observed: Halves in random order.
        draw: Simulates that many new events. A cut may leave fewer. If none come at first, the search ends.
        most: Events to draw, at most.
        sizing: "growth" adds events in steps that follow the gap. "bisection", the paper's way with trees,
            doubles the sample and then looks for the smallest sufficient part of it.
    """
    useful = RATIO * (len(observed[0]) + len(observed[1]))
    simulated = draw(drawn := min(smallest, most, useful))

    def estimate(size: int) -> Divergence:
        q = simulated[0:size:2], simulated[1:size:2]
        return family.estimate(observed_part(observed, size // 2), q, seed) if usable(*q) else UNKNOWN

    too_small = len(simulated)
    while not settled(divergence := estimate(size := len(simulated)), size, family.tolerance):
        if not size or size >= useful or drawn >= most:
            return Sized(divergence, size, drawn, "observed" if size >= useful else "budget")
        # A gap falls about as 1 / size, so its square root is a step that seldom overshoots.
        excess = divergence.gap / family.tolerance
        factor = min(max(math.sqrt(max(excess, 0)), MIN_GROWTH), MAX_GROWTH)
        factor = factor if sizing == "growth" and excess > 1 else 2
        more = min(math.ceil(drawn * factor), most, math.ceil(useful * drawn / size)) - drawn
        too_small, simulated, drawn = size, Samples.concatenate([simulated, draw(more)]), drawn + more
    while sizing == "bisection" and size > max(RESOLUTION * too_small, too_small + 1):
        middle = (too_small + size) // 2
        if settled(trial := estimate(middle), middle, family.tolerance):
            divergence, size = trial, middle
        else:
            too_small = middle
    return Sized(divergence, size, drawn, "agreed")
