"""A config's `limit`: the upper limits and significances to print after a result."""

import math
from dataclasses import dataclass
from typing import Any

from advopt.cli.parsing import Section
from advopt.errors import InputError
from advopt.result import Result
from advopt.result.posterior import Calculator
from advopt.space import Real, Space


@dataclass
class Limit:
    """The arguments of `Result.upper_limit`."""

    name: str
    level: float = 0.95
    null: float | None = None
    calculator: Calculator = "auto"

    def check(self, space: Space) -> None:
        real = {n: p for n, p in space.parameters.items() if isinstance(p, Real) and not p.periodic}
        if self.name not in real:
            raise InputError(
                f"{self.name!r} is not among the free, real parameters with no period, {list(real)}"
            )
        if not 0 < self.level < 1:
            raise InputError(f"the level is a probability between 0 and 1, such as 0.95; got {self.level:g}")
        low, high = real[self.name].low, real[self.name].high
        if self.null is None:
            self.null = 0 if low <= 0 < high else low
        if not low <= self.null < high:
            raise InputError(f"the null value must lie from {low:g} to below {high:g}, got {self.null:g}")

    def answer(self, result: Result, seed: int) -> str:
        name, high = self.name, result.ranges[self.name][1]
        options: dict[str, Any] = {"null": self.null, "calculator": self.calculator, "seed": seed}
        expected = result.expected_limits(name, self.level, **options)
        try:
            observed = result.upper_limit(name, self.level, **options)
        except InputError:  # any other cause has been raised by the band
            observed = math.inf
        found, *band = (
            f"{x:#.3g}".rstrip(".") if x < math.inf else f">{high:g}" for x in (observed, *expected)
        )
        lines = [
            f"upper limit on {name} at {100 * self.level:g}% (CLs)",
            f"observed      {found}",
            f"expected      {band[2]}; 68% band {band[1]} to {band[3]}; 95% band {band[0]} to {band[4]}",
            f"significance  {result.significance(name, **options):.2f} sigma over {name} = {self.null:g}",
        ]
        if math.inf in (observed, *expected):
            lines.append(f"  - A limit lies above the range of {name}. Raise its upper end, and fit again.")
        if not result.valid:
            lines.append("  - The fit is NOT VALID, and so neither are these numbers.")
        return "\n".join(lines)


def limits_of(option: Any, space: Space) -> list[Limit]:
    """From a name, a limit's keys, or a list of either."""
    entries = [] if option is None else option if isinstance(option, list) else [option]
    try:
        keys = [entry if isinstance(entry, dict) else {"name": str(entry)} for entry in entries]
        limits = [Limit(**Section(Limit).read(entry, required=("name",))) for entry in keys]
        for limit in limits:
            limit.check(space)
    except InputError as error:
        raise InputError(f"limit: {error}") from None
    return limits
