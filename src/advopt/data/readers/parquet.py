"""Parquet files, through pyarrow."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from advopt.data.readers.tables import Table
from advopt.errors import import_extra


class Parquet(Table):
    names: list[str]

    def __init__(self, path: Path, key: str | None, stack: ExitStack) -> None:
        self.file = stack.enter_context(import_extra("pyarrow.parquet", "parquet").ParquetFile(path))
        self.names = self.file.schema_arrow.names
        self.width = len(self.names)

    def size(self, positions: Sequence[int]) -> int:
        return self.file.metadata.num_rows * len(positions)

    def read(self, positions: Sequence[int]) -> list[np.ndarray]:
        return [self.file.read([self.names[i]]).column(0).to_numpy() for i in positions]
