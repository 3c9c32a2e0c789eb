"""Combinations of bins that a control variate can follow. Single bins, and noisy slopes, are too rough."""

import numpy as np
import torch
from numpy.polynomial.legendre import legvander
from torch import Tensor

from advopt.data.histograms import Histograms

MOMENTS, MOST = 6, 48  # of a table, and of all together


def moments(tables: Histograms) -> Tensor:
    """Polynomials (bins, r) in the bins' numbers, for each table that has the full weight."""
    full = [table.weight == tables.weights.max() for table in tables.tables]
    count = int(np.clip(MOST // sum(full), 2, MOMENTS))
    parts = [
        legvander(np.linspace(-1, 1, len(table)), min(count, len(table)) - 1)[
            :, table.normalization == "area" : count * used
        ]
        for table, used in zip(tables.tables, full, strict=True)
    ]
    return torch.block_diag(*map(torch.from_numpy, parts))
