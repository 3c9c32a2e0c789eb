"""The scale on which a Gaussian process sees losses."""

import numpy as np

HUGE = 1e300  # the difference of two larger losses can overflow


class Warp:
    """Brings losses to the scale of one, and failures to the worst loss.

    Args:
        compress: Take the logarithm of those far above the median, so that a few do not flatten the rest.
    """

    def __init__(self, losses: np.ndarray, compress: bool) -> None:
        finite = losses[np.isfinite(losses)].clip(-HUGE, HUGE)
        self.lowest, self.worst, self.compress = finite.min(), finite.max(), compress
        self.scale = np.median(finite[finite > self.lowest] - self.lowest)

    def __call__(self, losses: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = np.minimum((losses.clip(self.lowest, self.worst) - self.lowest) / self.scale, HUGE)
        return np.arcsinh(scaled) if self.compress else scaled

    def inverse(self, value: float) -> float:
        return float(self.lowest + self.scale * (np.sinh(value) if self.compress else value))
