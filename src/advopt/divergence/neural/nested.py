"""The family of nested models (Eq. 3): networks of growing width."""

from advopt.data.samples import Samples
from advopt.divergence.capacity import size_at
from advopt.divergence.checks import check_count
from advopt.divergence.family import Family, Logits, coin_toss
from advopt.divergence.neural.discriminator import MLP
from advopt.divergence.neural.family import Neural


class NestedWidths(Family):
    """One hidden layer, whose width doubles at each step of the capacity. Algorithm 1 searches it.

    Args:
        width: At full capacity. Capacity zero has no units, and tosses a coin.
    """

    def __init__(self, width: int = 64) -> None:
        check_count("width", width)
        self.width, self.step = width, 1 / int(width).bit_length()

    def train(self, p: Samples, q: Samples, capacity: float, seed: int) -> Logits:
        units = size_at(capacity, self.width, logarithmic=True)
        return Neural(MLP([units]), "full").train(p, q, 1.0, seed) if units else coin_toss
