"""The bias of tables that divide one random sum by another, in calls with few entries.

    mean of a / b  ≈  true ratio × (1 + variance of b / b²)

A table does not say what it is. So all but plain histograms are suspected, with the most bias that their
errors allow: the ratio's own variance over its value. It falls as 1 / events, which the emulator can fit.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

PLAIN = 0.02  # in a histogram of unweighted events, the logarithm of an entry's size scatters by less
LEAST_PRECISE = (
    0.1  # relative variance of a ratio in one call; beyond, the bias no longer falls as 1 / events
)


class Quotients:
    """For b calls and m bins.

    Args:
        values, variances: Shape (b, m), with NaN where there is no value; the variances of one event.
        lengths: Of the tables.
    """

    def __init__(self, values: Tensor, variances: Tensor, events: Tensor, lengths: Sequence[int]) -> None:
        tables = zip(values.split(list(lengths), 1), variances.split(list(lengths), 1), strict=True)
        suspected = torch.cat([torch.full((v.shape[1],), not _is_plain(v, w)) for v, w in tables])
        level, self._variances = events @ values.nan_to_num(), events @ variances / events.sum()
        level = level / events.sum()
        self._suspected = suspected & (level > 0) & ~(values < 0).any(0)
        self._relative = (self._variances / level.square()).where(self._suspected, 0)
        self._biases = (self._relative * level).minimum((self._variances * events.median()).sqrt())

    def bias(self, combinations: Tensor) -> float:
        """The largest, times a call's events, among combinations (m, q) of the bins."""
        return float((self._biases @ combinations).abs().max())

    def fewest_events(self, combinations: Tensor) -> float:
        """Of a call in which the bins that make up most of the combinations' noise are precise enough."""
        shares, order = combinations.square().sum(1) * self._variances, self._relative.argsort()
        median = order[(shares[order].cumsum(0) < shares.sum() / 2).sum()]
        return float(self._relative[median]) / LEAST_PRECISE


def _is_plain(values: Tensor, variances: Tensor) -> bool:
    """Whether what an entry adds is a factor of its bin's times a factor of its call's."""
    logs = (variances / values).log()
    logs = logs.where(logs.isfinite(), torch.nan)
    for axis in (0, 1, 0, 1, 0) if values.shape[1] > 1 else (0,):
        logs = logs - logs.nanmedian(axis, keepdim=True).values
    return not bool(logs.abs().nanmean() > PLAIN)
