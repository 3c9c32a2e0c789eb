"""Sources of error that move several bins together.

    covariance = independent part + F Fᵀ,    with a column of F for each source and each group that it moves

Where it is open whether n things move together or apart, each gets its own error, and all a common one of
√(1 − 1/n) times that. This covariance has the variance of full correlation in their sum and that of
independence in their differences, so it understates neither a normalization nor a shape.

A relative shift is taken of the prediction. Taken of the data, it would pull a fit down (D'Agostini 1994).
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from advopt.data.containers import numbers
from advopt.data.histograms.covariance import ROUNDING
from advopt.errors import InputError

Correlation = Literal["full", "table", "open", "none"]
LARGEST_FRACTION = 0.5  # a larger shift is no factor on its value, which may be near zero by chance
SMOOTHER = 0.5  # shifts are absolute if they have less than this of the roughness of their fractions
_FILLER = re.compile(
    r"sys(t|tematics?)?|err(ors?)?|unc(ert(aint(y|ies))?)?|cor(r|related)?|on|in|the|from|"
    r"overall|global|absolute|integrated|additional"
)


@dataclass(frozen=True, eq=False)
class Systematic:
    """One source in one table. By one standard deviation, it moves a value v by `absolute + relative * v`.

    Attributes:
        absolute, relative: Shape (k,).
        correlation: Whether it moves the bins of its table together, or that is "open". If it is "full", it
            moves those of other tables with them, where its name and origin are the same.
        origin: The record that it comes from. It is open whether others mean the same source by its name.
    """

    name: str
    absolute: np.ndarray
    relative: np.ndarray
    correlation: Correlation = "full"
    origin: str = ""

    @classmethod
    def of(cls, label: str, shifts: np.ndarray, values: np.ndarray) -> Self:
        """From shifts (k,) at the measured values. It is a factor unless they are clearly smoother."""
        name, sizes = source_name(label), np.abs(shifts)
        small = (sizes > 0) & (sizes <= LARGEST_FRACTION * np.abs(values))
        fractions = np.divide(shifts, values, out=np.zeros(len(values)), where=small)
        if is_normalization(name):  # files give its size, also where a value is negative
            fractions = np.abs(fractions)
        elif _roughness(shifts[small]) < SMOOTHER * _roughness(fractions[small]) - 1e-12:
            return cls(name, shifts, 0 * fractions)
        return cls(name, np.where(small, 0, shifts), fractions)

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> Self:
        restored: dict[str, Any] = fields | {
            side: np.array(fields[side]) for side in ("absolute", "relative")
        }
        return cls(**restored)

    def arguments(self) -> dict[str, Any]:
        return vars(self) | {"absolute": self.absolute.tolist(), "relative": self.relative.tolist()}

    def __getitem__(self, bins: Any) -> Self:
        return replace(self, absolute=self.absolute[bins], relative=self.relative[bins])

    def at(self, values: np.ndarray) -> np.ndarray:
        return self.absolute + self.relative * values


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The sources in a table's total errors, and the independent variance (k,) that they replace."""

    sources: list[Systematic]
    replaced: np.ndarray

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> Self:
        return cls([*map(Systematic.restore, fields["sources"])], np.array(fields["replaced"]))

    def arguments(self) -> dict[str, Any]:
        return {"sources": [s.arguments() for s in self.sources], "replaced": self.replaced.tolist()}

    def __getitem__(self, bins: Any) -> Self:
        return type(self)([source[bins] for source in self.sources], self.replaced[bins])

    def within(self, room: np.ndarray, values: np.ndarray) -> Self:
        """Beside a covariance that lacks the variances `room` (k,): the sources that it cannot include."""
        together = [source for source in self.sources if source.correlation != "open"]
        for sources in (self.sources, together):
            if variance(sources, values).sum() <= (1 + ROUNDING) ** 2 * room.sum():
                return type(self)(sources, np.minimum(self.replaced, room))
        return type(self)([], 0 * room)


def variance(sources: Sequence[Systematic], values: np.ndarray) -> np.ndarray:
    return sum((source.at(values) ** 2 for source in sources), np.zeros(len(values)))


def words(label: str) -> list[str]:
    """Those that tell one source from another."""
    found = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold())
    return [word for word in found if not _FILLER.fullmatch(word)]


def source_name(label: str) -> str:
    """One spelling for `sys,lumi`, `Lumi.` and `luminosity uncertainty`."""
    return re.sub(r"\b(lumi|norm)(n|ali)\w*", r"\1", " ".join(words(label))) or "sys"


def is_normalization(name: str) -> bool:
    return name in ("lumi", "norm")


def stated(given: Any, values: np.ndarray) -> list[Systematic]:
    """From a dict of names and sizes: each a fraction, a percentage, or a shift for each of the values."""
    if isinstance(given, list) and all(isinstance(source, Systematic) for source in given):
        return given
    if not isinstance(given, Mapping):
        raise InputError(
            f"`systematics` gives each source's size by name, as in {{'lumi': 0.05}}; got {given!r}"
        )
    sources = [_stated(str(label), size, values) for label, size in given.items()]
    names = Counter(source.name for source in sources)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(f"two of the systematics {list(given)} stand for {repeated[0]!r}; rename one")
    return sources


def _stated(label: str, size: Any, values: np.ndarray) -> Systematic:
    if isinstance(size, str) and re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*%", size):
        size = float(size[:-1]) / 100
    sizes = numbers(size, f"the systematic {label!r}").astype(float)
    if sizes.ndim == 0 and abs(sizes) < 1:
        return Systematic(source_name(label), np.zeros(len(values)), np.full(len(values), sizes))
    if sizes.shape != values.shape or not np.isfinite(sizes[~np.isnan(values)]).all():
        raise InputError(
            f"the systematic {label!r} must be a fraction such as 0.05, a percentage such as '5%', or "
            f"{len(values)} finite shifts, one per bin; got {size!r:.80}"
        )
    return Systematic.of(label, np.nan_to_num(sizes), np.nan_to_num(values))


def factors(
    tables: Sequence[tuple[slice, Sequence[Systematic]]], values: np.ndarray, uses: Mapping[str, int]
) -> np.ndarray:
    """F, shape (k, m), at these values (k,).

    Args:
        tables: Each table's bins among the k, and its sources.
        uses: How many separately fitted data sets have a source. Its variance counts that many times, which
            is at least what any correlation between them would give.
    """
    groups: dict[str, dict[object, np.ndarray]] = {}
    totals: dict[str, np.ndarray] = {}
    for number, (bins, sources) in enumerate(tables):
        for place, source in enumerate(sources):
            shifts = np.zeros(len(values))
            shifts[bins] = source.at(values[bins])
            totals[source.name] = totals.get(source.name, 0) + shifts
            if source.correlation == "open":  # each bin's own error stays in the independent part
                shifts *= math.sqrt(_common(int(np.logical_or(source.absolute, source.relative).sum())))
            own = groups.setdefault(source.name, {})
            group = source.origin if source.correlation == "full" else (number, place)
            own[group] = own.get(group, 0) + shifts
    columns = [column for own in groups.values() for column in own.values()]
    for name, total in totals.items():
        if share := _common(len(groups[name])) + uses.get(name, 1) - 1:
            columns.append(math.sqrt(share) * total)
    return np.array(columns).reshape(-1, len(values)).T


def _common(count: int) -> float:
    """The variance to add to that many independent things, so that their sum has that of full correlation."""
    return 1 - 1 / max(count, 1)


def _roughness(sizes: np.ndarray) -> float:
    steps = np.diff(np.log(np.abs(sizes)), 2 if len(sizes) > 2 else 1)
    return float(steps @ steps)
