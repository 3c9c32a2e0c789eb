"""Maps of the unit interval onto itself that magnify one end, as a logarithm does.

With an offset c > 0, u goes to log(1 + u/c) / log(1 + 1/c). A negative c does the same from the other end,
and an infinite one changes nothing. Parameters that act as factors then have straight valleys. Beyond the
magnified end, the map goes on straight.
"""

import numpy as np


def stretch(units: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if np.isinf(offsets).all():
        return units + np.zeros(offsets.shape)
    size = np.where(np.isinf(offsets), 1, np.abs(offsets))
    inward = np.where(offsets > 0, units, 1 - units) / size
    moved = (np.log1p(np.maximum(inward, 0)) + np.minimum(inward, 0)) / np.log1p(1 / size)
    return np.where(np.isinf(offsets), units, np.where(offsets > 0, moved, 1 - moved))


def unstretch(stretched: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    size = np.where(np.isinf(offsets), 1, np.abs(offsets))
    inward = np.where(offsets > 0, stretched, 1 - stretched) * np.log1p(1 / size)
    moved = (np.expm1(np.maximum(inward, 0)) + np.minimum(inward, 0)) * size
    return np.where(np.isinf(offsets), stretched, np.where(offsets > 0, moved, 1 - moved))


def log_jacobian(stretched: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Of `unstretch` at points (n, d) of the unit cube, up to a constant."""
    return stretched @ (np.sign(offsets) * np.log1p(1 / np.abs(offsets)))
