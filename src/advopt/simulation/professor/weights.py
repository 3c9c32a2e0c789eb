"""Professor's weights files, which choose the tables and bins of a tune.

    /ANALYSIS/d01-x01-y01         2       # a pattern for the start of a path, and a weight
    /ANALYSIS/d01-x01-y01#0:3     0       # bins by position, without the last; or @0.1:0.5, by value
    /ANALYSIS/d02                 1 normA # only the shape counts

A bin takes the last line that covers it. Professor multiplies chi-squared by the square of the weight.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from advopt.data.histograms import Histograms
from advopt.data.histograms.paths import bare
from advopt.data.readers.binned.files import YODA, HistogramFile, Table, open_source, reading
from advopt.data.readers.binned.whole import as_drawn
from advopt.errors import InputError

_LINE = re.compile(r"([^#@\s]+)(?:([#@])([^:\s]*)(:)?(\S*))?(?:\s+(?:weight=)?(\S+))?(?:\s+(norm[AS]))?")


@dataclass(frozen=True)
class _Rule:
    line: str
    path: re.Pattern[str]
    kind: str | None
    low: float
    high: float | None
    weight: float
    shape: bool

    @classmethod
    def of(cls, line: str) -> "_Rule":
        try:
            if not (parts := _LINE.fullmatch(line)):
                raise ValueError
            path, kind, low, colon, high, weight, shape = parts.groups()
            ends = float(low or "-inf"), float(high or "inf") if colon else None
            if not 0 <= float(weight or 1) < np.inf or (kind and not (low or colon)):
                raise ValueError
            return cls(line, re.compile(bare(path)), kind, *ends, float(weight or 1), bool(shape))
        except (ValueError, re.error):
            raise InputError(
                f"the line {line!r} is not a path with any #bins or @values, a weight, and normA or normS"
            ) from None

    def covers(self, edges: np.ndarray) -> np.ndarray:
        places, (lower, upper) = np.arange(len(edges)), edges.T
        if self.kind == "#":
            return places == self.low if self.high is None else (places >= self.low) & (places < self.high)
        if self.kind == "@":
            return (upper > self.low) & (lower <= (self.low if self.high is None else self.high))
        return places >= 0


def professor_weights(weights: str | Path, reference: str | Path, theory: float = 0.0) -> Histograms:
    """The measured tables that a weights file selects, each with the square of its weight.

    Bins with the weight 0 are left out. A table with several weights becomes one for each stretch of bins.

    Args:
        reference: A YODA file of measured tables, or a folder of them.
        theory: As in `Histograms`.
    """
    with reading(str(weights), None):
        text = Path(weights).expanduser().read_text(encoding="utf-8-sig")
        lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
        rules = [_Rule.of(line) for line in lines if line]
    tables: list[Table] = []
    used = set()
    for file in _files(Path(reference).expanduser(), rules):
        with reading(str(file), None):
            source = open_source(str(file))
            for key in source.keys():  # noqa: SIM118
                if own := [rule for rule in rules if rule.path.match(bare(key))]:
                    used.update(own)
                    bins = source.bins(key, None)
                    tables += _stretches(file, key, as_drawn(bins).edges, bins.density is None, own)
    if unused := [rule.line for rule in rules if rule.weight and rule not in used]:
        raise InputError(f"no table in {reference} matches these lines of {weights}: {unused}")
    if not tables:
        raise InputError(f"{weights} gives no bin a weight above 0")
    return HistogramFile(tables=tables, theory=theory).read()


def _files(reference: Path, rules: list[_Rule]) -> list[Path]:
    """Rivet has thousands, each named after its analysis."""
    if not reference.is_dir():
        return [reference]
    files = sorted(path for path in reference.iterdir() if path.name.endswith(YODA))
    analyses = {rule.path.pattern.strip("^/").partition("/")[0] for rule in rules}
    named = {path.name.partition(".")[0]: path for path in files}
    return [named[name] for name in sorted(analyses)] if analyses <= set(named) else files


def _stretches(file: Path, key: str, edges: np.ndarray, drawn: bool, rules: list[_Rule]) -> Iterator[Table]:
    """`drawn` says whether the file's values are divided by the bins' widths, as a scatter's are."""
    weights, shape = np.zeros(len(edges)), any(rule.shape for rule in rules)
    for rule in rules:
        weights[rule.covers(edges)] = rule.weight
    stretches = [list(bins) for weight, bins in groupby(range(len(edges)), weights.__getitem__) if weight]
    if shape and len(stretches) > 1:
        raise InputError(f"only the shape of {key} counts, so its bins must have one weight, without gaps")
    for bins in stretches:
        table = Table(key=key, path=str(file), weight=float(weights[bins[0]] ** 2), name=key)
        if len(bins) < len(edges):
            table.range = float(edges[bins].min()), float(edges[bins].max())
        if len(stretches) > 1:
            table.name = f"{key}#{bins[0]}:{bins[-1] + 1}"
        if shape:
            table.normalization, table.density = "area", drawn or None
        yield table
