"""Slopes of bins beside systematic shifts. The parts along the shifts and across them are shrunk apart.

Otherwise the noise of a slope that a systematic can imitate would seem to tell the two apart, and a fit would
lean on it.
"""

import torch
from torch import Tensor

CLEAR = 5.0  # the log odds from which a slope is taken to differ from the shifts


def shift_basis(shifts: Tensor) -> Tensor:
    """Orthonormal columns (k, r) for the largest of the shifts (k, s), in units of the slopes' noise."""
    basis, sizes, _ = torch.linalg.svd(shifts, full_matrices=False)
    return basis[:, sizes > 1e-6 * sizes[:1]][:, : len(basis) // 4 + 1]


def rejoined(along: Tensor, across: Tensor, odds: Tensor, basis: Tensor) -> Tensor:
    """Slopes (q, k) from their shrunk parts (q, r) and (q, k), and the second one's log odds (q,)."""
    across = across * (odds > CLEAR)[:, None]  # a fit would magnify even a trace of it
    return across + (along - across @ basis) @ basis.T
