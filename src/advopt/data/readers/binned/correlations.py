"""What the labels of a table's errors say about how each source moves the bins."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from advopt.data.histograms.systematics import (
    Breakdown,
    Correlation,
    Systematic,
    source_name,
    variance,
    words,
)
from advopt.data.readers.binned.uncertainties import AGREEMENT, Shifts, combined, finest, quadrature

_INDEPENDENT = re.compile(
    r"(uncor\w*|point to point|bin to bin uncor\w*)( .*)?|((data|mc|total) )?stat(s|istics?|istical)?( .*)?|"
    r"poisson|total"
)
_NAMELESS = re.compile(r"(?i)\W*((y|value)?[ _]?(err(ors?)?|unc(ertainty)?|sigma)|[de]y|e?\d+)")
_SYSTEMATIC = re.compile(r"(?i)sys|lumi|norm|cor")
_CORRELATED = re.compile(r"(?i)(?<![a-z])(cor|corr|correlated)(?![a-z])")
_DENIED = re.compile(r"(?i)uncor|partial|\bno[nt]\b")
UNLISTED = "sys"  # the name of what a total holds beyond the listed sources


def correlation(label: str) -> Correlation:
    name = source_name(label)
    if _INDEPENDENT.fullmatch(" ".join(words(label))):
        return "none"
    if name == "lumi":
        return "full"
    return "table" if name == "norm" or (_CORRELATED.search(label) and not _DENIED.search(label)) else "open"


def names(shifts: Shifts) -> set[str]:
    """By which `correlations` may refer to a table's sources."""
    return {UNLISTED, *map(source_name, shifts)}


def breakdown(
    shifts: Shifts,
    chosen: Sequence[str] | None,
    values: np.ndarray,
    origin: str,
    settings: Mapping[str, Correlation],
) -> Breakdown | None:
    """The sources among a table's errors that are not independent from bin to bin.

    Args:
        chosen: As for `combined`.
        settings: The user's correlations, by the sources' names.
    """
    if (sides := combined(shifts, chosen)) is None:
        return None
    total, values = np.nan_to_num(sides.mean(axis=1)) ** 2, np.nan_to_num(values)
    parts = {label: np.nan_to_num(source) for label, source in finest(shifts, chosen).items()}
    kinds = _kinds(list(parts))
    sizes = {label: np.diff(source)[:, 0] / 2 for label, source in parts.items()}
    if chosen is None and "none" in kinds.values():
        rest = np.maximum(total - quadrature(parts.values()).mean(axis=1) ** 2, 0)
        if rest.sum() > 2 * AGREEMENT * total.sum():
            sizes[label := f"{UNLISTED} (error)"], kinds[label] = np.sqrt(rest), "open"
    sources, independent = [], np.zeros(len(values))
    for label, size in sizes.items():
        source, stated = Systematic.of(label, size, values), settings.get(source_name(label))
        if (kind := stated or kinds[label]) != "none" and size[values != 0].any():
            sources.append(replace(source, correlation=kind, origin="" if stated else origin))
        independent += size**2 * (kind in ("none", "open"))
    if not independent[values != 0].all():  # the bins would be known exactly against each other
        sources = [replace(source, correlation="open") for source in sources]
    moved = variance([source for source in sources if source.correlation != "open"], values)
    return Breakdown(sources, np.minimum(moved, np.maximum(total - independent, 0))) if sources else None


def _kinds(labels: list[str]) -> dict[str, Correlation]:
    """Without a statistical error, one that has no name, or the only one, is each bin's own."""
    kinds = {label: correlation(label) for label in labels}
    plain = [
        label
        for label in labels
        if _NAMELESS.fullmatch(label) or (len(labels) == 1 and not _SYSTEMATIC.search(label))
    ]
    if plain and "none" not in kinds.values():
        kinds[plain[0]] = "none"
    return kinds
