"""Numbers and bins that a table gives as text, such as `.nan`, `0.1 - 0.2` or `>= 5`."""

import re
from collections.abc import Sequence

import numpy as np

MISSING = ("", "-", "--", "---", "~", "null")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|\.?inf(?:inity)?)"
_RANGE = re.compile(rf"[\[(]?({_NUMBER})(?:-|to|\.\.|,|;)({_NUMBER})[\])]?[a-z%/]*")
_BOUND = re.compile(rf"([<>]?)(=?)({_NUMBER})(\+?)")
_SPELLINGS = {
    r"\\geq?|≥": ">=",
    r"\\leq?|≤": "<=",
    r"\\infty|∞": "inf",
    r"[−–]|(?<=\d)--(?=\d)": "-",
    r"[\s$]": "",
}
_OUTSIDE = {"underflow": (-np.inf, -np.inf), "overflow": (np.inf, np.inf)}


def number(text: str) -> float:
    """NaN if it is missing. YAML writes `.nan` and `.inf`."""
    text = _plain(text)
    return np.nan if text in MISSING else float(re.sub(r"\.(?=nan|inf)", "", text))


def span(label: str) -> tuple[float, float]:
    """The ends of what a label covers: equal for a point, and NaN if it names no numbers."""
    text = _plain(label)
    if bound := _BOUND.fullmatch(text):
        end = number(bound[3])
        return -np.inf if bound[1] == "<" else end, np.inf if bound[1] == ">" or bound[4] else end
    if ends := _RANGE.fullmatch(text):
        return number(ends[1]), number(ends[2])
    return _OUTSIDE.get(text, (np.nan, np.nan))


def spans(labels: Sequence[str]) -> np.ndarray:
    """Edges (k, 2). Ranges of whole numbers that follow on, as in 0, 1-2, 3-5, >5, hold both their ends."""
    edges = np.array([span(label) for label in labels]).reshape(-1, 2)
    strict = [[bool(re.match(f"{sign}[^=]", _plain(label))) for sign in "><"] for label in labels]
    held = edges + np.reshape(strict, (-1, 2)) * [1, -1]
    whole = (edges == np.round(edges)).all() and (edges[:, 0] < edges[:, 1]).any()
    if whole and (held[1:, 0] == held[:-1, 1] + 1).all() and (edges[1:, 0] != edges[:-1, 1]).any():
        return held + np.array([-0.5, 0.5])
    return edges


def _plain(text: str) -> str:
    for spelling, meaning in _SPELLINGS.items():
        text = re.sub(spelling, meaning, text)
    return text.casefold()
