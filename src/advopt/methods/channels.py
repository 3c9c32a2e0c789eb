"""A run of the default method on several channels and processes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from advopt import seeds
from advopt.analysis.analysis import Analysis
from advopt.analysis.channel import Channel
from advopt.data.histograms import Histograms
from advopt.data.samples import Samples
from advopt.divergence.neural.discriminator import Discriminator
from advopt.inference.estimate import Estimate
from advopt.inference.learner import Learner
from advopt.inference.mixture import MixtureLearner
from advopt.inference.shapes import ShapeLearner, summary_of
from advopt.inference.stacks import stacks
from advopt.methods.run import OUTLINE, PooledRun
from advopt.result import Observer
from advopt.result.yields import Stack, Yields
from advopt.simulation.source import Block, EventSource
from advopt.simulation.tables import Tables, merged
from advopt.summaries.summary import FitTest

CENTRAL = 5  # calls


class ChannelRun(PooledRun):
    def __init__(
        self, source: EventSource, analysis: Analysis, model: Discriminator, seed: int, observer: Observer
    ) -> None:
        self.mixtures = [MixtureLearner(analysis, channel, model, seed) for channel in analysis.channels]
        learners = [_learner(mixture) for mixture in self.mixtures]
        costs = [process.cost for process in analysis.simulated]
        super().__init__(source, learners, seed, observer, axes=analysis.axes, costs=costs)

    def describe(
        self, tests: Sequence[FitTest], near: Sequence[Sequence[Block]], estimate: Estimate, mode: Tensor
    ) -> tuple[FitTest, list[Yields]]:
        centre = np.median(self.prior.sample(OUTLINE, seeds.generator(0, "prior")), axis=0)
        prior, draws = (
            torch.from_numpy(self.space.repair(centre[None])[0]),
            torch.from_numpy(self.space.wrap(estimate.draws)),
        )
        owned, records, named = self._owned(self.source.blocks), [], []
        early = [blocks[: 2 * count] for blocks, count in zip(owned, self.usual, strict=True)]
        for mixture, test in zip(self.mixtures, tests, strict=True):
            channel, labels = mixture.channel, mixture.channel.labels
            counts = (
                mixture.fit.counts(mode).tolist()
                if mixture.fit and channel.has_rates
                else [1.0] * len(labels)
            )
            sizes = [
                len(process.stored or ()) if owner is None else sum(block.generated for block in owned[owner])
                for process, owner in zip(channel.processes, mixture.sources, strict=True)
            ]
            own = [] if (owner := mixture.sources[0]) is None else early[owner]
            drawn = _table_stacks(channel, test, own, prior) or stacks(
                channel, mixture.generated(early), mixture.generated(near), prior, mode, draws
            )
            records.append(
                Yields(
                    channel.name,
                    float(channel.observed.event_weights.sum())
                    if isinstance(channel.observed, Samples)
                    else None,
                    dict(zip(labels, counts, strict=True)),
                    dict(zip(labels, sizes, strict=True)),
                    test.p_value,
                    drawn,
                )
            )
            places = [f"{column} of {channel.name!r}" for column in test.columns]
            named.append(
                replace(test, columns=places or [f"channel {channel.name!r}"] * (test.p_value < 0.01))
            )
        return FitTest.joined(named), records


def _table_stacks(channel: Channel, test: FitTest, early: Sequence[Block], prior: Tensor) -> list[Stack]:
    """For a simulator that returns histograms. The early calls nearest to the prior's centre show that."""
    nearest = sorted(early, key=lambda block: np.linalg.norm(block.point - prior.numpy()))
    calls = [block.samples for block in nearest if isinstance(block.samples, Tables)][:CENTRAL]
    if not (calls and test.comparison and isinstance(channel.observed, Histograms)):
        return []
    return [
        Stack(
            after.title,
            "value",
            after.edges,
            after.data,
            after.errors,
            before.prediction[None],
            after.prediction[None],
            after.prediction_errors,
        )
        for before, after in zip(
            merged(calls).compared(channel.observed).tables, test.comparison.tables, strict=True
        )
    ]


def _learner(mixture: MixtureLearner) -> Learner:
    """Events that serve one channel's shape, as they are, are fitted as in the short form."""
    channel = mixture.channel
    (process, *_), (owner, *_), (view, *_) = channel.processes, mixture.sources, mixture.views
    if owner is None or channel.has_rates or process.weight or process.transform or mixture.sharing[view]:
        return mixture
    summary = summary_of(channel.observed, mixture.model, seeds.derive(mixture.seed, channel.name))
    return ShapeLearner(summary, owner, lambda samples: view.seen(channel.named(samples)))
