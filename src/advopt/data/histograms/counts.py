"""Telling a table of counts from one of other measurements."""

import numpy as np
from scipy.special import gammaincinv, ndtr

THREE_DIGITS = 5e-3  # relative: the most that rounding to three digits, or to more, changes an error
EMPTY_ERRORS = 1, 2  # besides 0, tools give an empty bin the error 1, 1.15 or 1.84


def are_counts(values: np.ndarray, errors: np.ndarray | None) -> bool:
    """Whether values (k,) are whole and not negative, and errors (k, 2) say nothing but that they are counts.

    Such errors are the counts' roots, or their central Poisson intervals (Garwood 1936).
    """
    if (values < 0).any() or (values % 1).any():
        return False
    if errors is None:
        return True
    empty, counts, errors = errors[values == 0], values[values > 0, None], errors[values > 0]
    if ((empty != 0) & ((empty < EMPTY_ERRORS[0]) | (empty > EMPTY_ERRORS[1]))).any():
        return False
    intervals = np.abs(gammaincinv(counts + np.array([0, 1]), ndtr([-1, 1])) - counts)
    return _rounds_to(np.sqrt(counts), errors) or _rounds_to(intervals, errors)


def _rounds_to(exact: np.ndarray, published: np.ndarray) -> bool:
    """At three digits or more, at two digits, at one decimal, or as whole numbers."""
    steps = 10 ** (np.floor(np.log10(exact)) - 1), 0.1, 1
    rounded = [np.isclose(published, step * np.round(exact / step)) for step in steps]
    return bool(np.any([np.isclose(published, exact, rtol=THREE_DIGITS), *rounded], axis=0).all())
