"""`Space.decode` for a batch. Point by point, it would cost more than the optimizer does."""

from collections import defaultdict

import numpy as np

from advopt.space import Choice, Integer, Params, Space


class Decoder:
    """All choices convert together, and so do equal ranges."""

    def __init__(self, space: Space) -> None:
        self.names, self.ranges, values = space.names, defaultdict(list), []
        for column, parameter in enumerate(space.parameters.values()):
            if isinstance(parameter, Choice):
                values += list(parameter.values)
            else:
                self.ranges[parameter].append(column)
        self.choices, self.table = np.flatnonzero(~space.ordered), np.fromiter(values, object)
        self.levels = space.levels[self.choices]
        self.starts = self.levels.cumsum() - self.levels

    def _values(self, points: np.ndarray) -> np.ndarray:
        values = np.empty(points.shape, object)
        for parameter, columns in self.ranges.items():
            numbers = parameter.numbers(points.take(columns, 1))
            values[:, columns] = numbers.astype(int) if isinstance(parameter, Integer) else numbers
        if len(self.choices):
            cells = np.minimum((points.take(self.choices, 1) * self.levels).astype(int), self.levels - 1)
            values[:, self.choices] = self.table.take(self.starts + cells)
        return values

    def rows(self, points: np.ndarray) -> list[Params]:
        return [dict(zip(self.names, row)) for row in self._values(points).tolist()]  # noqa: B905 - it is slow

    def arrays(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Numbers, flags and text get their NumPy type, and a mixture stays an array of objects."""
        arrays = {}
        for name, column in zip(self.names, self._values(points).T, strict=True):
            types = set(map(type, column))
            arrays[name] = column.astype(types.pop()) if types in ({float}, {int}, {bool}, {str}) else column
        return arrays
