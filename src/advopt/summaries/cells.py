"""A learnt statistic of events, divided into counts in a few cells and sums of what is left within them.

The cells are the k-means clusters of the score, which keeps as much information in them as their number
allows. Events that weigh heavily on the fit, yet are rare, so come to be counted, with Poisson's law.
"""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits
from torch import Tensor

from advopt.data.samples import Samples
from advopt.divergence.neural.discriminator import Discriminator
from advopt.summaries.crossfit import CrossFit
from advopt.summaries.examples import REFERENCE_EVENTS, Examples
from advopt.summaries.pool import scattered
from advopt.summaries.scores import Scores
from advopt.summaries.selection import MIN_NOVELTY, SIGNIFICANT
from advopt.summaries.statistic import FOLDS, Statistic, fit_statistic

CLUSTERED = 1 << 14  # events from which the cells are found
TELLING = 0.005  # the information that a remainder must add, over the posterior's


@dataclass(frozen=True)
class Cells:
    """Call it on n events and their folds. It gives (n, b + k + 1): the cell, k remainders, and a one.

    Attributes:
        statistic: Of q outputs. Without one, there is a single cell.
        scales: Shape (q, c): picks the outputs that were learnt, and scales them by how much they matter.
        centres: Of the cells, shape (b, c).
        whitening: Shape (c, k): gives the remainders unit variance.
        colouring: Shape (k, c): from the remainders back to what the cell leaves of the outputs.
    """

    statistic: Statistic | None
    scales: Tensor
    centres: Tensor
    whitening: Tensor
    colouring: Tensor

    @classmethod
    def single(cls) -> "Cells":
        nothing = torch.zeros(0, 0).double()
        return cls(None, nothing, torch.zeros(1, 0).double(), nothing, nothing)

    @classmethod
    def learn(
        cls, scores: Scores | None, observed: float, count: int, model: Discriminator | None, seed: int
    ) -> tuple["Cells", dict[str, float]]:
        """At most `count` cells, and the network's metrics. Without a model, only fixed bases are fitted.

        Args:
            observed: The effective number of observed events.
        """
        if (
            scores is None
            or np.bincount(scores.folds, minlength=FOLDS).min() < 4
            or not np.ptp(scores.events, axis=0).any()
        ):
            return cls.single(), {}
        shares = scores.masses / scores.masses.sum()
        roots = (shares * len(shares)).sqrt()
        ratios = scores.slopes / scores.masses[:, None]
        whole = (shares @ ratios.square()).sqrt()
        ratios = ratios - shares @ ratios
        sizes = (shares @ ratios.square()).sqrt()
        if not (varying := sizes > 1e-6 * whole + 1e-12).any():
            return cls.single(), {}
        targets, rng = (ratios * roots[:, None] / sizes)[:, varying], np.random.default_rng(seed)
        reference = scores.events[rng.choice(len(shares), REFERENCE_EVENTS, p=shares.numpy())]
        examples = Examples(scores.events, targets.numpy(), roots.numpy(), scores.folds, reference)
        network = CrossFit(model, examples, seed) if model else None
        statistic, values, _ = fit_statistic(examples, network)
        metrics = network.metrics if network else {}

        # An output that was not learnt would only scatter the events over the cells.
        gains = targets * roots[:, None] * (values - shares @ values)
        gains = gains.new_zeros(len(gains), gains.shape[1]).index_add_(0, scores.origins, gains)
        if not (clear := gains.sum(0) > (SIGNIFICANT + 1) * gains.norm(dim=0)).any():
            return cls.single(), metrics
        scales = sizes[varying].diag()[:, clear]
        values, few = values @ scales, scattered(len(values), CLUSTERED)
        clusters = KMeans(
            min(count, len(values[few].unique(dim=0))), n_init=1, max_iter=30, random_state=seed % 2**32
        )
        with threadpool_limits(1):  # or its sums would depend on the threads' timing
            centres = torch.from_numpy(clusters.fit(values[few], sample_weight=shares[few]).cluster_centers_)
        spread = values - shares @ values
        unit = (
            _whitening(spread / (deviations := (shares @ spread.square()).sqrt()), shares)
            / deviations[:, None]
        )
        offsets = values - centres[torch.cdist(values, centres).argmin(1)]
        left = offsets @ unit
        whitening = _whitening(left, shares)
        # A remainder that says next to nothing would only add the noise of its slopes.
        turn, slopes, _ = torch.linalg.svd((left @ whitening).T * shares @ ratios, full_matrices=False)
        whitening = unit @ whitening @ turn[:, observed * slopes**2 > TELLING]
        colouring = (offsets @ whitening).T * shares @ offsets
        return cls(statistic, scales, centres, whitening, colouring), metrics

    def __len__(self) -> int:
        return len(self.centres) + self.whitening.shape[1] + 1

    def __call__(self, samples: Samples, folds: np.ndarray) -> Tensor:
        features = torch.zeros(len(samples), len(self), dtype=torch.float64)
        values = features.new_zeros(len(samples), self.scales.shape[1])
        if self.statistic:
            for fold in np.unique(folds).tolist():
                rows = np.flatnonzero(folds == fold)
                values[rows] = self.statistic(samples.values[rows], fold) @ self.scales
        nearest = torch.addmm(self.centres.square().sum(1), values, self.centres.T, alpha=-2).argmin(1)
        features[:, len(self.centres) : -1] = (values - self.centres[nearest]) @ self.whitening
        features[:, -1] = 1
        return features.scatter_(1, nearest[:, None], 1)


def _whitening(values: Tensor, shares: Tensor) -> Tensor:
    """For values of at most unit variance. Combinations that hardly vary are dropped."""
    variances, axes = torch.linalg.eigh(values.T * shares @ values)
    return (axes / variances.abs().sqrt())[:, variances > MIN_NOVELTY]
