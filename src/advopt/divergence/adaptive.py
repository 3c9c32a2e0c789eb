"""The adaptive divergence of two samples."""

from typing import Any

from advopt.divergence.family import Divergence, Family, checked_family, halves


def adaptive_divergence(p: Any, q: Any, *, family: Family | None = None, seed: int = 0) -> Divergence:
    """How far apart two samples are, by the weakest discriminator that tells them apart well enough.

    Args:
        p, q: Arrays, tensors, data frames or Samples. Half of each trains; the other half measures.
        family: The discriminators to use; `Neural()` by default.
        seed: With the same seed, the result is the same.
    """
    if family is None:
        from advopt.divergence.neural.family import Neural  # torch takes longer to load than trees to train

        family = Neural()
    return checked_family(family).estimate(*halves(p, q, seed), seed)
