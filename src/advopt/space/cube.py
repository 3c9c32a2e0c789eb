"""A space of named parameters, and its unit cube."""

import copy
import math
from collections.abc import Callable, Collection, Mapping
from hashlib import sha256
from itertools import repeat
from typing import Any

import numpy as np

from advopt.errors import InputError
from advopt.space.parameters import Choice, Parameter, cell, parse

Params = dict[str, Any]
Constraint = Callable[[Params], Any]
"""Takes the parameters, and returns whether they are allowed."""

SURVEY, MOST_SURVEYS = 4096, 64  # uniform points in one look for the allowed region, and looks at most
FEWEST_ALLOWED = 24  # of those points; fewer mean that under 1 in 10,000 is allowed
BISECTIONS = 44  # a repaired point is then as near to the boundary as a search can tell
LANDMARKS = 64  # points of the boundary by which a constraint is recognized


class Space:
    """Named parameters, in order. A point is an array of shape (len(space),) in the unit cube.

    Points, `names`, `parameters` and the arrays by parameter cover the free parameters only.

    Args:
        constraint: A function of all the parameters, that returns whether they are allowed.

    Attributes:
        fixed: The values of the parameters that were given as a number.
        all_names: Of the free and the fixed parameters, in the order given.
        levels: How many values each parameter has; 0 for a real one.
        interior: Under a constraint, allowed points (m, d), spread uniformly.
    """

    def __init__(self, parameters: "Mapping[str, Any] | Space", constraint: Constraint | None = None) -> None:
        if isinstance(parameters, Space):
            if constraint is not None and parameters.constraint not in (None, constraint):
                raise InputError("the space already has a constraint; join the two in one function")
            constraint = parameters.constraint if constraint is None else constraint
            parameters = parameters._specs
        if not isinstance(parameters, Mapping) or not parameters:
            raise InputError("the space must map at least one name to a range, such as {'mu': (-1, 1)}")
        self._specs: dict[str, Parameter | float] = {}
        for name, spec in parameters.items():
            if not isinstance(name, str):
                raise InputError(f"parameter names must be text, got {name!r}")
            try:
                self._specs[name] = parse(spec)
            except InputError as error:
                raise InputError(f"parameter {name!r}: {error}") from None
        self.parameters = {name: spec for name, spec in self._specs.items() if isinstance(spec, Parameter)}
        self.fixed = {name: spec for name, spec in self._specs.items() if not isinstance(spec, Parameter)}
        if not self.parameters:
            raise InputError("every parameter is fixed; give at least one a range, such as {'mu': (-1, 1)}")
        self.names, self.all_names = list(self.parameters), list(self._specs)
        self.levels = np.array([parameter.levels for parameter in self.parameters.values()])
        self.ordered = np.array([not isinstance(parameter, Choice) for parameter in self.parameters.values()])
        self.periodic = np.array([bool(getattr(p, "periodic", False)) for p in self.parameters.values()])
        self.constraint: Constraint | None = constraint
        if constraint is not None:
            self._survey()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Users keep pickled Minimizers, whose spaces may have nothing but free parameters."""
        vars(self).update(state if "_specs" in state else vars(Space(state["parameters"])))

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        """Stored runs are tied to this. A constraint counts by what it allows, whatever its code."""
        if self.constraint is None:
            return f"Space({self._specs!r})"
        boundary = self.repair(self._forbidden).round(8)
        digest = sha256(self.interior.tobytes() + boundary.tobytes()).hexdigest()
        return f"Space({self._specs!r}, constraint={digest[:16]})"

    def identity(self) -> dict[str, Any]:
        """What counts where a simulator or a loss reads a space."""
        return {"parameters": self._specs} | ({"constraint": self.constraint} if self.constraint else {})

    def part(self, names: Collection[str]) -> "Space":
        """The space of some of the parameters, which may all be fixed, or be none. It has no constraint."""
        part, free = copy.copy(self), np.array([name in names for name in self.names], bool)
        for attribute in ("_specs", "parameters", "fixed"):
            setattr(part, attribute, {n: spec for n, spec in getattr(self, attribute).items() if n in names})
        part.names, part.all_names, part.constraint = list(part.parameters), list(part._specs), None
        part.levels, part.ordered, part.periodic = self.levels[free], self.ordered[free], self.periodic[free]
        return part

    def decode(self, point: np.ndarray) -> Params:
        """All values at a point, the fixed ones too, each with its own Python type."""
        return self.rows(np.asarray(point)[None])[0]

    def rows(self, points: np.ndarray) -> list[Params]:
        """`decode` for points (n, d)."""
        free = dict(zip(self.names, points.T, strict=True))
        columns = [
            spec.decode(free[name]) if isinstance(spec, Parameter) else repeat(spec, len(points))
            for name, spec in self._specs.items()
        ]
        rows = zip(*columns, strict=True) if columns else [()] * len(points)
        return [dict(zip(self.all_names, row)) for row in rows]  # noqa: B905 - the check would slow searches

    def encode(self, params: Mapping[str, Any]) -> np.ndarray:
        return np.array([parameter.encode(params[name]) for name, parameter in self.parameters.items()])

    def locate(self, params: Mapping[str, Any]) -> np.ndarray | None:
        """The point with these values, or None if they are out of range, forbidden, or not the fixed ones."""
        if any(params.get(name, value) != value for name, value in self.fixed.items()):
            return None
        try:
            point = self.encode(params)
        except (TypeError, ValueError):
            return None
        inside = ((point >= 0) & (point <= 1)).all() and np.allclose(self.snap(point), point)
        return point if inside and self.allowed(point[None])[0] else None

    def check_names(self, params: Mapping[str, Any], whose: str) -> None:
        """Refuse values that leave out a free parameter, or name an unknown one."""
        if not set(self.names) <= set(params) <= set(self.all_names):
            raise InputError(f"{whose} {list(params)}, but the space has {self.all_names}")

    def centre(self, values: Mapping[str, Any]) -> np.ndarray:
        """The point that has these values, and is mid-range in the other parameters."""
        point = np.full(len(self), 0.5)
        for name, value in values.items():
            if name in self.fixed:
                if value != self.fixed[name]:
                    raise InputError(f"{name!r} is fixed at {self.fixed[name]!r}, and cannot be {value!r}")
                continue
            if name not in self.names:
                raise InputError(f"there is no parameter {name!r}; the space has {self.names}")
            try:
                unit = self.parameters[name].encode(value)
            except (TypeError, ValueError):
                unit = math.nan
            if not 0 <= unit <= 1:
                raise InputError(f"{value!r} is outside the range of {name!r}")
            point[self.names.index(name)] = unit
        return point

    def spread(self, point: np.ndarray, widths: np.ndarray) -> dict[str, float]:
        """Widths (d,) around a point, by name and in the parameters' own units."""
        low, high = self.numbers(np.array([point - widths, point + widths]))
        return dict(zip(self.names, ((high - low) / 2).tolist(), strict=True))

    def numbers(self, points: np.ndarray) -> np.ndarray:
        """Points (..., d) in the parameters' own units; a choice becomes its position in the list."""
        return np.stack([p.numbers(points[..., i]) for i, p in enumerate(self.parameters.values())], axis=-1)

    def snap(self, points: np.ndarray) -> np.ndarray:
        """Move the discrete coordinates of points (..., d) to the middles of their cells."""
        levels = np.maximum(self.levels, 1)
        return np.where(self.levels > 0, (cell(points, levels) + 0.5) / levels, points)

    def wrap(self, points: np.ndarray) -> np.ndarray:
        """Points (..., d) with their periodic coordinates taken modulo 1."""
        return np.where(self.periodic, points % 1, points)

    def allowed(self, points: np.ndarray) -> np.ndarray:
        """Whether the constraint allows each of the points (n, d)."""
        if (constraint := self.constraint) is None:
            return np.ones(len(points), bool)
        return np.array([_verdict(constraint, params) for params in self.rows(self.wrap(points))], bool)

    def repair(self, points: np.ndarray) -> np.ndarray:
        """Points (n, d), with each forbidden one moved towards the nearest of `interior` until it is allowed.

        A search that evaluates the repaired points sees a loss on the whole cube, with the same minimum.
        """
        if not len(rows := np.flatnonzero(~self.allowed(points))):
            return points
        outside, repaired = self.snap(self.wrap(points[rows])), points.copy()
        distances = (self.interior**2).sum(1) - 2 * outside @ self.interior.T
        inside = self.interior[distances.argmin(1)]
        for _ in range(BISECTIONS):
            middle = (inside + outside) / 2
            allowed = self.allowed(middle)[:, None]
            inside, outside = np.where(allowed, middle, inside), np.where(allowed, outside, middle)
        repaired[rows] = self.snap(inside)
        return repaired

    def _survey(self) -> None:
        if not callable(self.constraint):
            raise InputError(f"the constraint must be a function of the parameters, got {self.constraint!r}")
        rng, self.interior = np.random.default_rng(0), np.empty((0, len(self)))
        for _ in range(MOST_SURVEYS):
            points = rng.random((SURVEY, len(self)))
            allowed = self.allowed(points)
            self.interior = np.concatenate([self.interior, points[allowed]])
            self._forbidden = points[~allowed][:LANDMARKS]
            if len(self.interior) >= FEWEST_ALLOWED:
                return
        raise InputError(
            f"the constraint allows only {len(self.interior)} of {MOST_SURVEYS * SURVEY:,} points in the "
            "ranges. Check it, or narrow the ranges; for an equality, compute one parameter from the others"
        )


def _verdict(constraint: Constraint, params: Params) -> bool:
    try:
        verdict = constraint(params)
    except Exception as error:
        raise InputError(f"the constraint failed at {params}: {type(error).__name__}: {error}") from error
    if verdict is True or verdict is False:
        return verdict
    if getattr(verdict, "ndim", None) == 0 and isinstance(verdict.item(), bool):  # NumPy's or torch's
        return verdict.item()
    raise InputError(f"the constraint must return True or False, but returned {verdict!r} at {params}")
