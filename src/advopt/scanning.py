"""`scan`: divergences between the observed events and the simulator, along one parameter."""

from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from advopt import seeds
from advopt.data.samples import Samples
from advopt.divergence.boosted import BoostedTrees
from advopt.divergence.checks import check_count
from advopt.divergence.family import MIN_EVENTS, Divergence, Family, checked_family, checked_halves
from advopt.divergence.neural.training import check_model
from advopt.divergence.sample_size import observed_part
from advopt.errors import BudgetError, InputError, SimulatorError
from advopt.report.progress import Progress
from advopt.result import format_value
from advopt.simulation.calling import Simulator
from advopt.simulation.source import EventSource, Policy
from advopt.space import Constraint, Space


@dataclass(frozen=True)
class Scan:
    """Divergences along a parameter.

    Attributes:
        values: Of the parameter.
        divergences: For each family's label, one at each value.
        fixed: The other parameters.
        events: Simulated events spent.
    """

    parameter: str
    values: list[Any]
    divergences: dict[str, list[Divergence]]
    fixed: dict[str, Any]
    events: int

    def table(self) -> pd.DataFrame:
        """One row for each value and family."""
        rows = [
            (value, label, d.value, d.stderr, d.capacity)
            for label, divergences in self.divergences.items()
            for value, d in zip(self.values, divergences, strict=True)
        ]
        return pd.DataFrame(rows, columns=["value", "family", "divergence", "stderr", "capacity"])

    def __repr__(self) -> str:
        table = pd.DataFrame(index=[format_value(value, None) for value in self.values])
        for label, divergences in self.divergences.items():
            table[label] = [format_value(d.value, d.stderr) for d in divergences]
        held = "".join(f"; {name} = {format_value(value, None)}" for name, value in self.fixed.items())
        table.columns.name = self.parameter
        return f"{table.to_string()}\n\n{self.events:,} simulated events{held}"


def scan(
    simulator: Simulator,
    observed: Any,
    space: Mapping[str, Any],
    *,
    budget: int,
    constraint: Constraint | None = None,
    parameter: str | None = None,
    at: Mapping[str, Any] | None = None,
    points: int = 21,
    families: dict[str, Family] | None = None,
    seed: int = 0,
    workers: int = 1,
    progress: bool = False,
) -> Scan:
    """Measure divergences at evenly spaced values of one parameter.

    Args:
        simulator: `simulate(params, n, rng)`, as for `calibrate`.
        observed: The real events; for weights, a Samples.
        space: Each parameter's range.
        budget: Events to simulate. The points share them equally, and all families see the same ones.
        constraint: As for `calibrate`. Values that it forbids are left out, and cost nothing.
        parameter: The one to vary; by default, the first free one.
        at: Values of the others; by default, mid-range.
        points: How many values to take. A choice takes all of its own, and an integer no more than it has.
        families: By label. By default, boosted trees at full, linear and logarithmic capacity.
        seed: With the same seed, the result is the same.
        workers: Processes that simulate.
        progress: Show a progress bar.
    """
    ranges, data = Space(space, constraint), Samples.of(observed)
    parameter = ranges.names[0] if parameter is None else parameter
    line = _line(ranges, parameter, at or {}, points)
    families = families or {
        "Jensen-Shannon": BoostedTrees("full"),
        "linear": BoostedTrees("linear"),
        "logarithmic": BoostedTrees("log"),
    }
    for family in families.values():
        if (model := checked_family(family).model) is not None:
            check_model(model, data.event_shape)
    check_count("budget", budget)
    if (size := budget // len(line)) < MIN_EVENTS:
        least = MIN_EVENTS * len(line)
        raise BudgetError(f"a scan of {len(line)} points needs a budget of at least {least:,}")
    rng = seeds.generator(seeds.checked(seed), "scan")
    real = observed_part(checked_halves(data, rng), size // 2)

    source = EventSource(
        simulator, ranges, budget=budget, seed=seed, reference=data, workers=workers, policy=Policy(retries=0)
    )
    divergences: dict[str, list[Divergence]] = {label: [] for label in families}
    with closing(source), Progress(budget) if progress else nullcontext() as bar:
        for point in line:
            events = source.sample(point, size)
            if source.failures:
                raise SimulatorError(str(source.failures[0]))
            try:
                simulated = checked_halves(events, rng)
            except InputError as error:
                raise SimulatorError(f"at {ranges.decode(point)}: {error}; narrow the range") from None
            for label, family in families.items():
                divergences[label].append(family.estimate(real, simulated, seed))
            if bar:
                bar.advance_to(source.spent)
    fixed = {name: value for name, value in ranges.decode(line[0]).items() if name != parameter}
    return Scan(parameter, [ranges.decode(p)[parameter] for p in line], divergences, fixed, source.spent)


def _line(space: Space, parameter: str, at: Mapping[str, Any], points: int) -> np.ndarray:
    """The points (n, d) of the scan, in the unit cube."""
    check_count("points", points, least=2)
    if parameter not in space.names:
        raise InputError(f"there is no parameter {parameter!r} to scan; the free ones are {space.names}")
    axis = space.names.index(parameter)
    count = points if space.ordered[axis] else space.levels[axis]
    line = np.tile(space.centre(at), (count, 1))
    line[:, axis] = np.linspace(0, 1, count)
    line = np.unique(space.snap(line), axis=0)
    if not (allowed := space.allowed(line)).any():
        raise InputError(f"the constraint forbids the whole scan of {parameter!r}; move the others with `at`")
    return line[allowed]
