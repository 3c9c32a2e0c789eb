"""Trying a process's functions at a few points, to refuse those that cannot work and see what they read."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from advopt import seeds
from advopt.analysis.functions import Tensors, values
from advopt.errors import InputError
from advopt.space import Space

CORNERS, INSIDE = 256, 256  # points at which a rate is tried
STEP = 1e-5  # of a range, for finite differences
SLOPE_TOLERANCE = (
    0.05  # relative; a lost gradient is far larger, and float32 tables in a function far smaller
)
ROUNDING = 1e-6  # relative, since a function may work in float32
ADVICE = "write it with torch, as math, NumPy, float() and .item() lose the gradient"


def survey(space: Space) -> np.ndarray:
    """Allowed points (n, d): first INSIDE random ones, then corners, of which there may be only some."""
    rng, d = seeds.generator(0, "survey"), len(space)
    inside = rng.random((INSIDE, d))
    if space.constraint is not None:
        inside = space.interior[np.arange(INSIDE) % len(space.interior)]
    if 2**d <= CORNERS:
        corners = np.arange(2**d)[:, None] >> np.arange(d) & 1
    else:
        corners = np.vstack([np.zeros(d), np.ones(d), rng.integers(2, size=(CORNERS, d))])
    return space.repair(space.snap(np.vstack([inside, corners])))


class Recorder(dict[str, Tensor]):
    """Notes which names are looked up. Going through it counts as reading them all."""

    def __init__(self, entries: Tensors, read: set[str], otherwise: Callable[[str], Tensor]) -> None:
        super().__init__(entries)
        self._read, self._otherwise = read, otherwise

    def __getitem__(self, name: str) -> Tensor:
        value = super().__getitem__(name)
        self._read.add(name)
        return value

    def __missing__(self, name: str) -> Tensor:
        return self._otherwise(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self._read.add(name)
        return super().pop(name, *default)

    def __iter__(self) -> Iterator[str]:
        self._read.update(self.keys())
        return super().__iter__()

    def items(self) -> Any:
        self._read.update(self.keys())
        return super().items()

    def values(self) -> Any:
        self._read.update(self.keys())
        return super().values()


class Inconclusive(Exception):
    """A function failed on columns that were made up, which may be the cause."""


class Trial:
    """One of a process's functions, with events to try it on.

    Args:
        role: "rate", "weight" or "transform".
        events: None for a rate.
        stand_in: Whether the events only stand for a simulator's. Any other column is then made up.

    Attributes:
        read: The parameters that it has looked up so far.
        made_up: The columns that it has asked of stand-in events, and that they lack.
    """

    def __init__(
        self,
        role: str,
        function: Callable[..., Any],
        space: Space,
        events: Tensors | None = None,
        stand_in: bool = False,
    ) -> None:
        self.role, self.function, self.space = role, function, space
        self.events, self.stand_in = events, stand_in
        self.count = len(next(iter(events.values()))) if events else 1
        self.read: set[str] = set()
        self.made_up: Tensors = {}

    def run(self, points: np.ndarray, closely: int) -> Tensors:
        """Try it at all points, and test its slopes at the first few. Returns its output at the first."""
        self._check_signature()
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            outputs = [self._checked(point) for point in torch.tensor(points)]
            if any(list(output) != list(outputs[0]) for output in outputs):
                raise InputError(f"its {self.role} must return the same columns at all parameters")
            for point, output in zip(torch.tensor(points[:closely]), outputs, strict=False):
                self._check_per_event(point, output)
            self._check_slopes(torch.tensor(points[:closely]))
        return outputs[0]

    def _check_signature(self) -> None:
        arguments = ["params"] if self.events is None else ["params", "events"]
        try:
            inspect.signature(self.function).bind(*arguments)
        except TypeError as error:
            raise InputError(f"its {self.role} must take ({', '.join(arguments)}): {error}") from None
        except ValueError:  # compiled functions have no signature
            pass

    def _call(self, point: Tensor, rows: Tensor | slice = slice(None)) -> Tensors:
        own = {name: value[0] for name, value in values(self.space, point[None]).items()}
        arguments = [Recorder(own, self.read, self._unknown_parameter)]
        if self.events is not None:
            columns = {name: column[rows].clone() for name, column in self.events.items()}
            arguments.append(Recorder(columns, set(), lambda name: self._unknown_column(name)[rows].clone()))
        given = [(name, value, value._version) for mine in arguments for name, value in dict.items(mine)]
        try:
            output = self.function(*arguments)
        except InputError:
            raise
        except Exception as error:
            lost = "requires grad" in str(error) or "numpy" in str(error).lower()
            if self.made_up and not lost:
                raise Inconclusive from error
            raise InputError(
                f"its {self.role} failed at {self._at(point)}: {type(error).__name__}: {error}"
                + (f"; {ADVICE}" if lost else "")
            ) from error
        if changed := [name for name, value, version in given if value._version != version]:
            raise InputError(f"its {self.role} changes {changed} in place; write x = x * y, and not x *= y")
        return self._shaped(output, len(torch.arange(self.count)[rows]))

    def _at(self, point: Tensor) -> dict[str, Any]:
        params = self.space.decode(point.detach().numpy())
        shown = {name: value for name, value in params.items() if name in self.read} or params
        return {name: float(f"{v:.6g}") if isinstance(v, float) else v for name, v in shown.items()}

    def _unknown_parameter(self, name: str) -> Tensor:
        if name in self.space.all_names:
            raise InputError(
                f"its {self.role} reads {name!r}, whose choices are not numbers; "
                "only a simulator can read those"
            )
        raise InputError(f"its {self.role} reads {name!r}, but the space has {self.space.all_names}")

    def _unknown_column(self, name: str) -> Tensor:
        if not self.stand_in:
            raise InputError(
                f"its {self.role} reads the column {name!r}, but the source's columns with one number per "
                f"event are {list(self.events or ())}"
            )
        if name not in self.made_up:
            self.made_up[name] = torch.tensor(seeds.generator(0, str(name)).uniform(0.1, 0.9, self.count))
        return self.made_up[name]

    def _shaped(self, output: Any, count: int) -> Tensors:
        if self.role != "transform":
            output = {"": output}
        elif not isinstance(output, Mapping) or not output:
            raise InputError(f"its transform must return a dict of columns by name, got {output!r:.80}")
        shaped = {}
        for name, value in dict(output).items():
            wanted = "one number" if self.events is None else f"one number per event, shape ({count},)"
            wanted += f", in the column {name!r}" if self.role == "transform" else ""
            try:
                column = torch.as_tensor(value, dtype=None if isinstance(value, Tensor) else torch.float64)
            except (TypeError, ValueError, RuntimeError):
                raise InputError(f"its {self.role} must return {wanted}, got {value!r:.80}") from None
            constant = self.role != "transform" and column.shape in ((), (1,))
            if column.is_complex() or not (constant or column.shape == (count,)):
                got = "complex numbers" if column.is_complex() else f"the shape {tuple(column.shape)}"
                raise InputError(f"its {self.role} must return {wanted}, got {got}")
            shaped[name] = column.double().expand(count)
        return shaped

    def _checked(self, point: Tensor) -> Tensors:
        output = {name: column.detach() for name, column in self._call(point).items()}
        for name, column in output.items():
            if self.events is None and not 0 <= float(column) < np.inf:
                raise InputError(
                    f"its rate is {float(column):g} at {self._at(point)}, but must be finite and not "
                    "negative in the whole space; narrow the ranges, add a constraint, or clamp it"
                )
            if not self.stand_in and not column.isfinite().all():
                where = f" in the column {name!r}" if name else ""
                raise InputError(
                    f"its {self.role} is not finite (NaN or infinity){where} at {self._at(point)}"
                )
        return output

    def _check_per_event(self, point: Tensor, output: Tensors) -> None:
        if self.events is not None and not _agree(self._call(point), output):
            raise InputError(
                f"its {self.role} gives other values each time; draw any random numbers beforehand, "
                "and keep them as a column of the source"
            )
        for rows in (
            torch.arange(self.count).flip(0).tensor_split([self.count // 3]) if self.count > 2 else ()
        ):
            if not _agree(self._call(point, rows), {name: column[rows] for name, column in output.items()}):
                raise InputError(
                    f"its {self.role} must treat each event on its own, but an event's value depends on the "
                    "others; do not normalize or sort over the sample"
                )

    def _check_slopes(self, points: Tensor) -> None:
        """A slope is lost if it differs, at most points, from the secants on both sides, which agree."""
        real = [
            i for i, name in enumerate(self.space.names) if name in self.read and not self.space.levels[i]
        ]
        wrong = torch.zeros(len(real))
        for point in points.clamp(2 * STEP, 1 - 2 * STEP) if real else ():
            with torch.enable_grad():
                output = self._flat(live := point.clone().requires_grad_())
                usable = output.isfinite()
                mix = torch.tensor(seeds.generator(0, "mix").normal(size=int(usable.sum())))
                total = output[usable] @ mix
                [slopes] = torch.autograd.grad(total + 0 * live.sum(), live)
            noise = 1e-12 * output[usable].detach().norm() / STEP
            for number, axis in enumerate(real):
                step = STEP * torch.eye(len(point), dtype=point.dtype)[axis]
                up, down = (
                    (self._flat(point + s * step)[usable] @ mix - total).detach() / s for s in (1, -1)
                )
                secant, bend = (up + down) / (2 * STEP), (up - down).abs() / STEP
                lost = (slopes[axis] - secant).abs() > SLOPE_TOLERANCE * secant.abs() + bend + noise
                wrong[number] += lost
            if not self.stand_in and not slopes.isfinite().all():
                raise InputError(
                    f"the gradient of its {self.role} is not finite at {self._at(point)}; look for a power, "
                    "root or logarithm of zero, even in the unused branch of torch.where"
                )
        if names := [self.space.names[i] for i, n in zip(real, wrong, strict=True) if 2 * n > len(points)]:
            raise InputError(
                f"the gradient of its {self.role} by {names} disagrees with finite differences; {ADVICE}"
            )

    def _flat(self, point: Tensor) -> Tensor:
        return torch.cat(list(self._call(point).values()))


def _agree(first: Tensors, second: Tensors) -> bool:
    return all(
        torch.allclose(
            first[name], column, ROUNDING, ROUNDING * float(column.nan_to_num(0, 0, 0).abs().mean()), True
        )
        for name, column in second.items()
    )
