"""Splitting a cloud of points into its separate basins, and choosing among the points."""

import numpy as np

SEPARATION = 2.6  # between two groups' means, over the sum of their widths; halving a uniform cloud gives 1.7
STRAGGLERS = 4.0  # a single point must lie this much further off, times the root of the dimension
SPLITS = 2  # levels of splitting, so at most four basins; further ones share a Gaussian
BALANCE = 1 / 2  # a basin gets points in proportion to this power of its probability


def find_basins(points: np.ndarray, splits: int = SPLITS) -> list[np.ndarray]:
    """The rows of each basin. A cloud is cut at a clear gap along a coordinate or a principal axis."""
    count = len(points)
    if not splits or count < 12 or not points.shape[1]:
        return [np.arange(count)]
    scaled = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), np.finfo(float).tiny)
    views = np.hstack([scaled, scaled @ np.linalg.eigh(scaled.T @ scaled)[1]])
    order = views.argsort(axis=0)
    views = np.take_along_axis(views, order, axis=0)
    sizes = np.arange(1, count + 1)[:, None]

    def running(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = values.cumsum(axis=0) / sizes
        return means, np.sqrt(np.maximum((values**2).cumsum(axis=0) / sizes - means**2, 1e-14))

    (low, low_width), (high, high_width) = running(views), (part[::-1] for part in running(views[::-1]))
    widths = low_width[:-1] + high_width[1:]
    # The gap must be empty too, or the far tail of any cloud would pass for a basin.
    quality = np.where(np.diff(views, axis=0) > 0.5 * widths, (high[1:] - low[:-1]) / widths, 0)
    quality -= STRAGGLERS * points.shape[1] ** 0.5 / np.minimum(sizes, count - sizes)[:-1] ** 0.5
    cut, view = np.unravel_index(quality.argmax(), quality.shape)
    if quality[cut, view] < SEPARATION:
        return [np.arange(count)]
    sides = np.split(order[:, view], [cut + 1])
    return [side[rows] for side in sides for rows in find_basins(points[side], splits - 1)]


def balanced(basins: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Rows, with more from the small basins, which only simulating there can confirm or rule out."""
    sizes = np.array([len(rows) for rows in basins])
    wanted = np.round(sizes.sum() * sizes**BALANCE / (sizes**BALANCE).sum()).astype(int)
    return np.concatenate(
        [np.resize(rng.permutation(rows), n) for rows, n in zip(basins, wanted, strict=True)]
    )


def spread_out(points: np.ndarray, count: int, rng: np.random.Generator, axes: np.ndarray) -> np.ndarray:
    """A stratified choice: points are halved again and again along the widest of some axes."""
    scaled = axes * points / np.maximum(points.std(axis=0), np.finfo(float).tiny)

    def choose(rows: np.ndarray, wanted: int) -> list[int]:
        if wanted == 1 or len(rows) == 1:
            return [rng.choice(rows)] * wanted
        rows = rows[np.argsort(scaled[rows, scaled[rows].std(axis=0).argmax()])]
        cut = -(-len(rows) * (wanted // 2) // wanted)
        return choose(rows[:cut], wanted // 2) + choose(rows[cut:], wanted - wanted // 2)

    return points[rng.permutation(choose(np.arange(len(points)), count))]
