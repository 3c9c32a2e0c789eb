"""NumPy and HDF5 files. Nothing is ever unpickled."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from advopt.data.readers.tables import Table, check_size, only
from advopt.errors import InputError, import_extra


class Array(Table):
    """One array on disk: with named fields, a matrix of columns, or one column of events of any shape."""

    def __init__(self, array: Any) -> None:
        if not array.shape:
            raise InputError("it holds one number, not an array of events")
        self.array = array
        self.names = list(array.dtype.names) if array.dtype.names else None
        self.width = len(self.names) if self.names else array.shape[1] if array.ndim == 2 else 1

    def size(self, positions: Sequence[int]) -> int:
        return math.prod(self.array.shape) * len(positions) // (1 if self.names else max(self.width, 1))

    def read(self, positions: Sequence[int]) -> list[np.ndarray]:
        if self.names:
            return [np.array(self.array[self.names[i]]) for i in positions]
        return list(self.array[:, list(positions)].T) if self.array.ndim == 2 else [np.array(self.array)]


class Group(Table):
    """One array per column."""

    names: list[str]

    def __init__(self, arrays: Any, sizes: dict[str, int]) -> None:
        self.arrays, self.names, self.width, self.sizes = (
            arrays,
            list(sizes),
            len(sizes),
            list(sizes.values()),
        )

    def size(self, positions: Sequence[int]) -> int:
        return sum(self.sizes[i] for i in positions)

    def read(self, positions: Sequence[int]) -> list[np.ndarray]:
        return [np.asarray(self.arrays[self.names[i]]) for i in positions]


def open_npy(path: Path, key: str | None, stack: ExitStack) -> Table:
    return Array(np.lib.format.open_memmap(path, mode="r"))


def open_npz(path: Path, key: str | None, stack: ExitStack) -> Table:
    archive: Any = stack.enter_context(np.lib.npyio.NpzFile(stack.enter_context(path.open("rb"))))
    sizes = {item.filename.removesuffix(".npy"): item.file_size // 8 for item in archive.zip.infolist()}
    if key is None:
        return Group(archive, sizes)
    check_size(sizes[only(archive.files, key, "array")])
    return Array(archive[key])


def open_hdf5(path: Path, key: str | None, stack: ExitStack) -> Table:
    h5py = import_extra("h5py", "hdf5")
    node = stack.enter_context(h5py.File(path, "r"))
    if key is not None:
        node = node[key if key in node else only(list(node), key, "group or dataset")]
    while isinstance(node, h5py.Group):
        if "pandas_type" in node.attrs:
            raise InputError("it is in pandas' own layout; read it with pandas, or save it as Parquet")
        datasets = {name: item for name, item in node.items() if isinstance(item, h5py.Dataset)}
        if columns := {
            name: item.size for name, item in datasets.items() if item.shape and not item.dtype.names
        }:
            return Group(node, columns)
        node = node[only([item.name for item in node.values()], None, "dataset")]
    return Array(node)
