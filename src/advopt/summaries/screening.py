"""Finds the few columns of a wide table that matter, so that richer bases can be spent on them alone."""

import math

import torch
from torch import Tensor

MAX_SCREENED = 256  # columns; all their pairs are tried
SCREENING_EVENTS = 16_384
MARGIN = (
    1.5  # standard deviations beyond the largest that chance gives, so that held-out events stay unbiased
)


def telling_columns(events: Tensor, targets: Tensor, weights: Tensor, most: int) -> Tensor:
    """Columns that clearly follow a target: alone, squared, or times another. The clearest come first."""
    flat = events[:SCREENING_EVENTS].flatten(1)
    columns = flat.shape[1]
    if not most < columns <= MAX_SCREENED:
        return torch.zeros(0, dtype=torch.long)
    flat = torch.cat([flat - flat.mean(0), torch.ones(len(flat), 1)], dim=1)
    squares, clarity = flat.square(), torch.zeros(columns)
    for target in (targets[:SCREENING_EVENTS] * weights[:SCREENING_EVENTS, None]).T:
        centred = (target - target.mean())[:, None]
        scores = (flat * centred).T @ flat / ((squares * centred**2).T @ squares).sqrt().clamp(min=1e-10)
        clarity = clarity.maximum(scores[:-1].abs().amax(1))
    chance = math.sqrt(2 * math.log(columns**2 * targets.shape[1] / 2))
    clearest = clarity.topk(most)
    return clearest.indices[clearest.values > chance + MARGIN]
