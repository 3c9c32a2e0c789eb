"""Every loss of a `minimize` run, on disk as soon as it is known, so that an interrupted search continues.

A search depends only on its seed and its losses, so it continues by starting again and looking them up.
The file only grows. It has a line of JSON for each of these:

    {"format_version": 1, "afresh": false}     a call begins; if afresh, the earlier lines no longer count
    [17, "9f86d081884c7d65", 0.25]             an evaluation: its number, a digest of its point, and its loss
    {"finished": [2000, null]}                 the call has ended; these were its evaluations and target
"""

import json
import logging
import math
from hashlib import blake2b
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from advopt.errors import StoreError
from advopt.simulation.losses import Batch, Loss, outcomes
from advopt.simulation.workers import Workers

FORMAT_VERSION = 1
SHARE, FEWEST_REPEATS = 0.05, 16  # of a noisy loss's stored points are evaluated twice more
SIGMAS = 3.0  # an unchanged noisy loss starts afresh about once in a thousand times

Key = tuple[int, str]


class Journal:
    """Evaluates the batches of one search in turn, except where their losses are stored.

    Args:
        path: A file that belongs to this loss and search.
        goal: The call's evaluations and target. A call that repeats a finished one starts afresh.
        check: Whether to evaluate stored points again, since the loss may read data that have changed.

    Attributes:
        repeats: How many stored points `check_noisy` needs; 0 unless the stored losses show noise. Without
            noise, `evaluate` repeats one point by itself.
    """

    def __init__(self, path: Path, goal: list[float | None], check: bool = True) -> None:
        self._goal, self._count = goal, 0
        self._stored, finished = _read(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a", encoding="utf-8")
        self._file.write("\n")  # ends a line that a crash cut short
        self._begin(afresh=finished == goal)
        seen = {(point, loss) for (_, point), loss in self._stored.items() if math.isfinite(loss)}
        noisy = len(seen) > len({point for point, _ in seen})
        self._trusted = noisy or not check
        self.repeats = max(FEWEST_REPEATS, round(SHARE * len(self._stored))) if noisy and check else 0

    def close(self) -> None:
        self._file.close()

    def finish(self) -> None:
        self._write({"finished": self._goal})

    def evaluate(self, loss: Loss, batch: Batch, points: np.ndarray, workers: Workers) -> np.ndarray:
        """The losses of the batch's first rows, which lie at these points (n, d) of the unit cube."""
        keys = [(self._count + row, _digest(point)) for row, point in enumerate(points)]
        self._count += len(keys)
        known = {row: self._stored[key] for row, key in enumerate(keys) if key in self._stored}
        if known and not self._trusted:
            known = self._checked(loss, batch, keys, known, workers)
        missing = [row for row in range(len(keys)) if row not in known]
        for rows, values in outcomes(loss, batch, missing, workers, parts=len(missing)):
            known.update(zip(rows, values.tolist(), strict=True))
            self._write(*([*keys[row], known[row]] for row in rows))
        return np.array([known[row] for row in range(len(keys))])

    def stored(self, first: int, points: np.ndarray) -> list[float]:
        """The losses of evaluations from this number on, at these points (n, d), while they are stored."""
        keys = ((number, _digest(point)) for number, point in enumerate(points, first))
        return [self._stored[key] for key in takewhile(self._stored.__contains__, keys)]

    def check_noisy(self, stored: np.ndarray, again: np.ndarray) -> None:
        """Start afresh if stored losses (n,) stand apart from two new ones (2, n) at each of their points.

        If the loss is the same, each of a point's three values is as likely as the others to be the stored
        one, whatever the noise. That gives a permutation test.
        """
        values = np.vstack([stored, again])
        values = values[:, np.isfinite(values).all(0)].clip(-1e150, 1e150)
        squares = (values - values.mean(0)) ** 2
        shares = squares[:, squares.any(0)] / squares.sum(0)[squares.any(0)]
        changed = not values.size or (shares[0] - 1 / 3).sum() > SIGMAS * np.sqrt(shares.var(0).sum())
        if changed:
            self._begin(afresh=True)
        _report(again.size, changed, "The loss is noisy, so a change smaller than its noise would go unseen.")

    def _checked(
        self, loss: Loss, batch: Batch, keys: list[Key], known: dict[int, float], workers: Workers
    ) -> dict[int, float]:
        """Those of the stored losses that still hold, going by the first finite one."""
        row = next((row for row, value in known.items() if math.isfinite(value)), None)
        if row is None:
            return {}
        [(_, [value])] = outcomes(loss, batch, [row], workers, parts=1)
        self._trusted = True
        _report(1, changed := not math.isclose(value, known[row]))
        if not changed:
            return known
        self._begin(afresh=True)
        self._write([*keys[row], value])
        return {row: value}

    def _begin(self, afresh: bool) -> None:
        self._write({"format_version": FORMAT_VERSION, "afresh": afresh})
        if afresh:
            self._stored = {}

    def _write(self, *entries: Any) -> None:
        self._file.writelines(json.dumps(entry) + "\n" for entry in entries)
        self._file.flush()


def _report(evaluations: int, changed: bool, caveat: str = "") -> None:
    verdict = "They differ, so the search starts afresh." if changed else f"They agree. {caveat}".strip()
    logging.getLogger("advopt").warning(f"Stored losses were checked with {evaluations:,} more. {verdict}")


def _digest(point: np.ndarray) -> str:
    return blake2b(point.tobytes(), digest_size=8).hexdigest()


def _read(path: Path) -> tuple[dict[Key, float], Any]:
    """The losses that count, and the goal of the last call if it finished."""
    stored: dict[Key, float] = {}
    finished = None
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            entry = json.loads(line)
        except ValueError:  # empty, or cut short
            continue
        match entry:
            case [int(number), str(point), float(loss)]:
                stored[number, point] = loss
            case {"finished": goal}:
                finished = goal
            case {"format_version": version} if version != FORMAT_VERSION:
                raise StoreError(f"{path} has format {version}; this advopt reads format {FORMAT_VERSION}")
            case {"afresh": afresh}:
                stored, finished = {} if afresh else stored, None
    return stored, finished
