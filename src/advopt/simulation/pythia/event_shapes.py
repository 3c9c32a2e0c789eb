"""Event shapes, vectorized. Momenta have shape (events, particles, 3) and are padded with zeros."""

from itertools import product

import numpy as np

LEADING = 4  # the search for the thrust axis starts from every signed sum of this many leading momenta
CLIMBS = 8  # and each start climbs at most this many times
GROUP = 125  # events of similar multiplicity climb together: little padding, and small arrays


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.maximum(denominator, np.finfo(float).tiny)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def thrust(momenta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """T = max over unit n of sum |p.n| / sum |p|, and that n.

    Repeating n <- sum sign(p.n) p climbs to a local maximum. The exact search is cubic in the multiplicity.
    """
    lengths = _length(momenta)
    events = np.arange(len(momenta))
    leading = momenta[events[:, None], np.argsort(-lengths, axis=1)[:, :LEADING]]
    signs = np.array([(1, *rest) for rest in product((1, -1), repeat=leading.shape[1] - 1)], dtype=float)
    axes = signs @ leading
    sizes = lengths.shape[1] - (lengths[:, ::-1] > 0).argmax(axis=1)
    for group in np.array_split(np.argsort(sizes), -(-len(sizes) // GROUP)):
        axes[group] = _climb(momenta[group, : sizes[group[-1]]], axes[group])
    best = axes[events, _length(axes).argmax(axis=1)]
    return _ratio(_length(best), lengths.sum(axis=1)), _ratio(best, _length(best)[:, None])


def _climb(momenta: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """From axes (events, starts, 3) to the local maxima above them."""
    axes, moving = starts.copy(), np.arange(len(starts))
    for _ in range(CLIMBS):
        along = starts @ momenta.transpose(0, 2, 1)
        axes[moving] = after = np.copysign(1.0, along, out=along) @ momenta
        moved = (after != starts).any(axis=(1, 2))
        if not moved.any():
            break
        moving, momenta, starts = moving[moved], momenta[moved], after[moved]
    return axes


def broadenings(momenta: np.ndarray, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wide and total jet broadening: per hemisphere, sum |p x n| / (2 sum |p|) around the thrust axis n."""
    lengths = _length(momenta)
    along = np.einsum("epi,ei->ep", momenta, axis)
    across = np.sqrt(np.maximum(lengths**2 - along**2, 0))
    total, forward = across.sum(axis=1), (across * (along > 0)).sum(axis=1)
    norm = 2 * lengths.sum(axis=1)
    return _ratio(np.maximum(forward, total - forward), norm), _ratio(total, norm)


def tensor_eigenvalues(momenta: np.ndarray, power: float) -> np.ndarray:
    """Eigenvalues, largest first, of sum |p|^(power - 2) p p^T / sum |p|^power."""
    lengths = _length(momenta)
    weights = np.where(lengths > 0, lengths, 1.0) ** (power - 2)
    tensor = (momenta * weights[..., None]).transpose(0, 2, 1) @ momenta
    return np.linalg.eigvalsh(_ratio(tensor, np.einsum("eii->e", tensor)[:, None, None]))[:, ::-1]


def sphericity(momenta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sphericity and aplanarity."""
    _, second, third = tensor_eigenvalues(momenta, 2).T
    return 1.5 * (second + third), 1.5 * third


def c_and_d(momenta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The C and D parameters."""
    first, second, third = tensor_eigenvalues(momenta, 1).T
    return 3 * (first * second + second * third + third * first), 27 * first * second * third
