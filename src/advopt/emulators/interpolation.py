"""From a sample's sums at a few nodes to its sums anywhere, in the parameters of a weight and a transform.

It is kernel ridge regression, with

    k(θ, θ') = (1 + w(θ) · w(θ')) × (1 + exp(−|x(θ) − x(θ')|² / 2 L²)).

w holds the user's own weights of a few probe events, chosen to span all the others' (empirical interpolation;
Barrault and others 2004). So products, kinks and tails in a weight are exact. x is how far events have moved.
The length L and the ridge are chosen by leaving out each node in turn.
"""

from collections.abc import Callable
from itertools import product

import torch
from scipy.linalg import qr
from torch import Tensor, nn

Map = Callable[[Tensor], Tensor]

LENGTHS = (0.06, 0.12, 0.25, 0.5, 1, 2, 5, 15)  # in widths of the nodes
RIDGES = torch.logspace(-14, -1, 14, dtype=torch.float64)  # of the kernel's largest eigenvalue
SPANNED = 1e-5  # probes are added until no event's weights differ by more from a combination of theirs
MOST_PROBES = 0.6  # per node


class Interpolator(nn.Module):
    """Calling it on points (n, d) gives their kernels (n, j) with the nodes.

    Args:
        weights, places: From points (n, d) to w (n, probes) and to x (n, c). Either may have no columns.
    """

    def __init__(self, nodes: Tensor, weights: Map, places: Map) -> None:
        super().__init__()
        self.weights, self.places, self.length = weights, places, LENGTHS[-1]
        known, self.known_places = weights(nodes), places(nodes)
        self.known_weights = known / known.square().mean(0).clamp(min=1e-300) / max(known.shape[1], 1)
        self.width = self.known_places.var(0, correction=0).sum().clamp(min=1e-300) if self.moves else 1
        self.nodes = nodes

    @property
    def moves(self) -> bool:
        return bool(self.known_places.shape[1])

    def forward(self, points: Tensor) -> Tensor:
        kernels = 1 + self.weights(points) @ self.known_weights.T
        if not self.moves:
            return kernels
        centre = self.known_places.mean(0)
        here, there = self.places(points) - centre, self.known_places - centre
        squares = torch.addmm(
            here.square().sum(1, keepdim=True) + there.square().sum(1), here, there.T, alpha=-2
        )
        return kernels * (1 + (squares / (-2 * self.width * self.length**2)).clamp(min=-50).exp())

    def fit(self, values: Tensor, wobble: Tensor, care: Tensor) -> tuple[Map, Tensor]:
        """The map from values to the kernels' coefficients, and a matrix to the errors of leaving a node out.

        Noise that nearby nodes share would pass for a shape. So what is predicted of a draw of it is charged.

        Args:
            values, wobble: The values (j, m) in comparable units, and a draw of their noise.
            care: How much each node's error counts. The fit is tried both with that weight and without.
        """
        best = None
        for length, roots in product(LENGTHS if self.moves else LENGTHS[:1], (care**0, care)):
            self.length = length
            scales, axes = torch.linalg.eigh(self(self.nodes) * roots * roots[:, None])
            axes = axes * roots[:, None]
            divided = axes / (scales.clamp(min=0) + RIDGES[:, None, None] * scales[-1])
            inverses = divided @ axes.T
            misses = inverses / inverses.diagonal(dim1=1, dim2=2)[:, :, None]
            risk, ridge = (((misses @ values).square() - 2 * wobble * (misses @ wobble)).sum(2) @ care).min(0)
            if best is None or risk < best[0]:
                best = risk, length, divided[ridge], axes, misses[ridge]
        assert best
        _, self.length, divided, axes, misses = best
        return lambda values: divided @ (axes.T @ values), misses  # the inverse itself would lose digits


def spanning(weights: Tensor) -> Tensor:
    """Columns of some events' weights (j, n) at the nodes, that span all of them (a pivoted QR)."""
    unit = weights / weights.norm(dim=0).clamp(min=1e-300)
    triangle, order = qr(unit.numpy(), mode="r", pivoting=True, check_finite=False)
    rank = min(int((abs(triangle.diagonal()) > SPANNED).sum()), int(MOST_PROBES * len(weights)))
    return torch.from_numpy(order[:rank]).long()
