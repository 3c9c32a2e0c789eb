"""Trees and RNTuples in ROOT files, through uproot."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from advopt.data.readers.tables import Table, only
from advopt.errors import InputError, import_extra

TABLE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "RNTuple")


class Root(Table):
    names: list[str]

    def __init__(self, path: Path, key: str | None, stack: ExitStack) -> None:
        file = stack.enter_context(import_extra("uproot", "root").open(path, array_cache=None))
        if file.file.fEND > path.stat().st_size:
            raise InputError("it is cut short")
        classes = file.classnames(cycle=False)
        trees = [name for name, kind in classes.items() if kind.endswith(TABLE_CLASSES)]
        self.tree = file[only(trees, key, "tree or RNTuple")]
        self.names = list(self.tree.keys())
        self.width = len(self.names)

    def size(self, positions: Sequence[int]) -> int:
        return self.tree.num_entries * len(positions)

    def read(self, positions: Sequence[int]) -> list[np.ndarray]:
        return [_column(self.tree[self.names[i]].array(), self.names[i]) for i in positions]


def _column(branch: Any, name: str) -> np.ndarray:
    awkward = import_extra("awkward", "root")
    if branch.fields:
        raise InputError(f"{name!r} holds records; choose among their fields {branch.fields} with `columns`")
    if branch.ndim == 2 and isinstance(branch.type.content, awkward.types.ListType):
        cells = np.split(awkward.flatten(branch).to_numpy(), np.cumsum(awkward.num(branch).to_numpy())[:-1])
        return np.fromiter(cells, object, len(branch))
    return branch.to_numpy(allow_missing=False)
