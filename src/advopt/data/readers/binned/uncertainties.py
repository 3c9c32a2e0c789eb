"""A bin's error from its sources, which may include a total or subtotals beside their parts."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from advopt.data.names import position
from advopt.errors import InputError

TOTAL = "total"
AGREEMENT = 0.05  # relative: a published subtotal is this close to the sum of its rounded parts
_FILLER = re.compile(r"err(ors?)?|unc(ert(aint(y|ies))?)?")
_STATISTICAL = re.compile(r"\W*(data\W*|total\W*)?stat", re.IGNORECASE)
_QUOTED_APART = re.compile(r"lumi|norm|theo", re.IGNORECASE)

Shifts = Mapping[str, np.ndarray]
"""By source, shape (k, 2): how far each value moves each way, with signs. 0 or NaN where a bin lacks it."""


def both_ways(down: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Shifts from errors whose signs say nothing."""
    return np.column_stack([-np.abs(down), np.abs(up)])


def combined(shifts: Shifts, chosen: Sequence[str] | None = None) -> np.ndarray | None:
    """Shape (k, 2), down and up, or None if there are no errors.

    Args:
        chosen: The sources to add. By default all, less those whose total or subtotal the bin has too.
    """
    sources = list((_without_parts(signed(shifts)) if chosen is None else finest(shifts, chosen)).values())
    if not any(_given(source).any() for source in sources):  # fixed layouts write zeros for no errors
        return None
    missing = np.isnan(sources).any(axis=2).all(axis=0)
    return np.where(np.reshape(missing, (-1, 1)), np.nan, quadrature(sources))


def finest(shifts: Shifts, chosen: Sequence[str] | None = None) -> Shifts:
    """The chosen sources; by default, all that are no sum of others."""
    shifts, labels = signed(shifts), list(shifts)
    if chosen is None:
        given = {label: source for label, source in shifts.items() if _given(source).any()}
        total = any(map(is_total, given))
        return {label: s for label, s in given.items() if not _is_sum(label, given, total)}
    try:
        return {labels[position(label, labels)]: shifts[labels[position(label, labels)]] for label in chosen}
    except InputError:
        raise InputError(f"its sources of error are {labels}, not {list(chosen)}") from None


def _is_sum(label: str, shifts: Shifts, has_total: bool) -> bool:
    try:
        return bool(_parts(label, shifts))
    except InputError:  # beside a total, it need not be clear what a subtotal includes
        if has_total:
            return True
        raise


def signed(shifts: Shifts) -> Shifts:
    """Many files give only the size of a downward shift, which would read as a second upward one."""
    no_signs = not any((source < 0).any() for source in shifts.values())

    def is_size(label: str, source: np.ndarray) -> bool:
        two_sided = is_total(label) or _STATISTICAL.match(label) or np.array_equal(*source.T)
        return no_signs or bool(two_sided and not (source < 0).any())

    return {label: both_ways(*s.T) if is_size(label, s) else s for label, s in shifts.items()}


def quadrature(sources: Iterable[np.ndarray]) -> np.ndarray:
    shifts = np.nan_to_num(np.array(list(sources)))
    sides = np.minimum(shifts.min(axis=2), 0), np.maximum(shifts.max(axis=2), 0)
    return np.column_stack([np.linalg.norm(side, axis=0) for side in sides])


def _given(source: np.ndarray) -> np.ndarray:
    return np.nan_to_num(source).any(axis=1)


def _without_parts(shifts: Shifts) -> dict[str, np.ndarray]:
    left = dict(shifts)
    for label in sorted(shifts, key=lambda label: not is_total(label)):
        covered = _given(left[label])
        for part in _parts(label, left) if covered.any() else ():
            left[part] = np.where(covered[:, None], np.nan, left[part])
    return left


def _words(label: str) -> list[str]:
    words = [word for word in re.findall(r"[^\W_]+", label.casefold()) if not _FILLER.fullmatch(word)]
    return [TOTAL if word == "tot" else word for word in words]


def is_total(label: str) -> bool:
    return _words(label) == [TOTAL]


def _parts(label: str, shifts: Shifts) -> list[str]:
    """The sources that this one sums up. Their sizes show it if all are listed, or else their labels."""
    others, words = [other for other in shifts if other != label], _words(label)
    if is_total(label):
        return others
    kinds = [word[:3] for word in words if word != TOTAL]
    if len(kinds) != 1 or (TOTAL not in words and kinds != ["sys"]):
        return []
    others = [other for other in others if not is_total(other)]
    systematic = [other for other in others if not _STATISTICAL.match(other)]
    usual = [other for other in systematic if not _QUOTED_APART.search(other)]
    named = [other for other in others if any(word.startswith(kinds[0]) for word in _words(other))]
    guesses = [guess for guess in (named, usual, systematic, others) if len(guess) > 1]
    misses = [np.abs(_ratios(guess, label, shifts) - 1).mean() for guess in guesses]
    if misses and min(misses) < AGREEMENT and (TOTAL in words or _given(shifts[label]).sum() > 2):
        return guesses[np.argmin(misses)]
    parts = [] if TOTAL not in words else usual if kinds == ["sys"] else named
    if parts and np.median(_ratios(parts, label, shifts)) > 1 + 2 * AGREEMENT:
        raise InputError(
            f"{label!r} is smaller than the sum of {parts}, so it is unclear which of them it includes; "
            "list the sources to add with `errors`"
        )
    return parts


def _ratios(parts: list[str], label: str, shifts: Shifts) -> np.ndarray:
    """Of the parts' sum to one source, in the bins that have that."""
    bins = _given(shifts[label])
    return quadrature(shifts[part] for part in parts)[bins].sum(1) / quadrature([shifts[label]])[bins].sum(1)
