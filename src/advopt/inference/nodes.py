"""At which nodes, and with how many events, a process is summed to make its template."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from advopt.emulators.region import Region
from advopt.inference.learner import Lesson
from advopt.inference.observations import Observation
from advopt.inference.ridges import along_ridge
from advopt.inference.templates import Template
from advopt.space import Space
from advopt.summaries.generated import Generated
from advopt.summaries.integrals import Integrals
from advopt.summaries.staged.integrals import controlled_integrals

STEERING_EVENTS = 1 << 15  # are learnt from, and weighted at all nodes, while the result only steers
TRANSFORMED = 1 << 22  # events times nodes, for which the statistic is evaluated anew
MORE_WORK = 4  # times that where the noise shows, and that much less while steering
MOST_NODES = 400  # choosing the kernel takes time with the cube of this
ROUGH = 0.1  # the chi-squared that the error of an interpolation may add


class Place(NamedTuple):
    """The region around the posterior, and its most central draw."""

    region: Region
    centre: Tensor

    @classmethod
    def of(cls, space: Space, lesson: Lesson) -> "Place":
        unrolled = (region := Region.around(space, lesson.blurred)).unroll(lesson.draws)
        offsets = (unrolled - unrolled.median(0).values) / unrolled.std(0).clamp(min=1e-300)
        return cls(region, lesson.draws[offsets.square().sum(1).argmin()])


def refined(
    part: Generated,
    observation: Observation,
    lesson: Lesson,
    place: Place,
    uses: float,
    total: float | None,
    rng: np.random.Generator,
) -> tuple[Generated, Integrals, Template]:
    """Nodes, and events at each, are added while the data could see the error of the interpolation.

    The nodes lie ever further from the centre. Those far out measure the slopes of a smooth process.

    Args:
        uses: As for `Template`.
        total: In a fit of shapes, how many events the data are worth.
    """
    (region, centre), view, response = place, part.view, None
    if part.pool and view.reads["transform"].any():
        integrals = Integrals.of(part, observation.features, observation.width, centre[None], 0, 1, rng)
        response = Template(part, integrals, centre[None], region, lesson, uses).response
        part = along_ridge(part, response, centre, lesson.draws) if response else part
    clouds = [part.sheared(cloud).clamp(0, 1) for cloud in (lesson.draws, lesson.blurred, lesson.distant)]
    varied, count = int((view.reads["weight"] | view.reads["transform"]).sum()), max(len(part.events), 1)
    each, usual = 8 * bool(varied) + 4 * varied, TRANSFORMED / (MORE_WORK if lesson.steering else 1)
    work, weighed = usual, min(STEERING_EVENTS / count, 1) if lesson.steering and view.process.weight else 1
    while True:
        nodes = torch.cat([centre[None], *(cloud[rng.permutation(len(cloud))[:each]] for cloud in clouds)])
        turns = int(weighed * count * len(nodes) / work) + 1
        integrals = Integrals.of(part, observation.features, observation.width, nodes, weighed, turns, rng)
        integrals = controlled_integrals(part, integrals, observation.features, observation.smooth, centre)
        template = Template(part, integrals, nodes, region, lesson, uses)
        rate = float(total / template.masses if total else part.rates(centre[None]))
        if rate * template.error > ROUGH and 3 * len(nodes) < MOST_NODES:
            each, work = 3 * each, 3 * work
        elif rate * template.noise > ROUGH and turns > 1 and work < MORE_WORK * usual:
            work *= MORE_WORK
        else:
            template.response = template.response and (response or template.response)
            return part, integrals, template
