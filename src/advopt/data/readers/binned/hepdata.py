"""HEPData's YAML and CSV: a table's file, or a whole submission as one file, a folder or an archive."""

import gzip
import tarfile
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from advopt.data.readers.binned import hepdata_csv
from advopt.data.readers.binned.bins import Bins, Source
from advopt.data.readers.binned.labels import number, span, spans
from advopt.data.readers.binned.text import Columns, converted
from advopt.data.readers.binned.uncertainties import both_ways
from advopt.data.readers.tables import only
from advopt.errors import InputError

SUBMISSION = "submission.yaml"
YAML = (".yaml", ".yml", ".yaml.gz", ".yml.gz")


class HepData(Source):
    """YAML."""

    def __init__(self, path: Path) -> None:
        is_yaml = path.name.lower().endswith(YAML)
        self.path = path.parent if is_yaml else path
        documents = self._load(path.name if is_yaml else SUBMISSION)
        self.tables = {
            table.get("name", path.stem): table
            for table in documents
            if isinstance(table, dict) and ("dependent_variables" in table or "data_file" in table)
        }

    def _load(self, name: str) -> list[Any]:
        """Every scalar stays text: YAML's own rules take 1e-3 for a word, and 010 for 8."""
        content = self._content(name)
        content = gzip.decompress(content) if name.lower().endswith(".gz") else content
        return list(yaml.load_all(content.decode("utf-8-sig"), yaml.CBaseLoader))

    def _content(self, name: str) -> bytes:
        if self.path.is_dir():
            return (self.path / name).read_bytes()
        if self.path.suffix.lower() == ".zip":
            with zipfile.ZipFile(self.path) as archive:
                return archive.read(_member(archive.namelist(), name))
        with tarfile.open(self.path) as tar:
            file = tar.extractfile(_member(tar.getnames(), name))
            return file.read() if file else b""

    def _table(self, key: str | None, axes: int) -> dict[str, Any]:
        table = self.tables[only(list(self.tables), key, "HEPData table")]
        return table if "dependent_variables" in table else self._load(table["data_file"])[0]

    def _variables(self, key: str | None, axes: int) -> tuple[list[Any], list[Any]]:
        table = self._table(key, axes)
        independent, dependent = table.get("independent_variables") or [], table["dependent_variables"]
        if len(independent) not in ((0, 1) if axes == 1 else (axes,)):
            raise InputError(f"it must have {axes} independent variables, but has {len(independent)}")
        if len({len(variable["values"]) for variable in (*independent, *dependent)}) > 1:
            raise InputError("its variables differ in length")
        return [variable["values"] for variable in independent], dependent

    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        independent, dependent = self._variables(key, 1)
        cells = _chosen(dependent, columns)
        values = np.array([number(cell["value"]) for cell in cells])
        shifts: dict[str, np.ndarray] = {}
        for row, (cell, value) in enumerate(zip(cells, values, strict=True)):
            seen: list[str] = []
            for error in cell.get("errors") or ():
                seen.append(label := error.get("label", "error"))
                label += f" ({seen.count(label)})" if seen.count(label) > 1 else ""
                shifts.setdefault(label, np.zeros((len(cells), 2)))[row] = _shifts(error, value)
        return Bins(_axis(independent[0]) if independent else np.zeros((len(cells), 2)), values, shifts)

    def matrix(self, key: str | None) -> np.ndarray:
        """One triangle is enough, and pairs that are not listed are uncorrelated."""
        independent, dependent = self._variables(key, 2)
        if len(dependent) != 1:
            raise InputError(f"a matrix has one dependent variable, but this has {len(dependent)}")
        points = [[_point(cell) for cell in axis] for axis in independent]
        order = list(dict.fromkeys(points[0] + points[1]))
        if not any(isinstance(point, str) for point in order):
            order.sort()
        index = {point: i for i, point in enumerate(order)}
        matrix = np.full((len(order), len(order)), np.nan)
        for row, column, cell in zip(*points, dependent[0]["values"], strict=True):
            matrix[index[row], index[column]] = number(cell["value"])
        return np.nan_to_num(np.where(np.isnan(matrix), matrix.T, matrix))


class HepDataCsv(HepData):
    """It holds one table, so `key` is ignored."""

    def __init__(self, path: Path) -> None:
        self.text = path.read_text(encoding="utf-8-sig")

    def _table(self, key: str | None, axes: int) -> dict[str, Any]:
        return hepdata_csv.table(self.text, axes)

    def bins(self, key: str | None, columns: Sequence[str | int] | None) -> Bins:
        """Several `columns` are those of a text table, in the first block that has them."""
        if columns is None or len(columns) == 1:
            return super().bins(key, columns)
        blocks, names = hepdata_csv.blocks(self.text), {name for name in columns if isinstance(name, str)}
        header, *rows = next((block for block in blocks if names <= set(block[0])), blocks[0])
        cells = [converted(column, ".") for column in np.array(rows, object).T]
        return Columns(header, cells).bins(key, columns)


def _member(members: list[str], name: str) -> str:
    for member in members:
        if PurePosixPath(member).name == name:
            return member
    hint = "; if it holds CSV files, unpack it and give one of those" if name == SUBMISSION else ""
    raise InputError(f"it holds no {name}{hint}")


def _chosen(variables: list[Any], columns: Sequence[str | int] | None) -> list[Any]:
    names = [variable["header"]["name"] for variable in variables]
    wanted = [0] if columns is None and len(names) == 1 else list(columns or ())
    found = [i for i, name in enumerate(names) if wanted in ([i], [name])]
    if len(found) != 1:
        raise InputError(f"choose one of {names} by its name or its position from 0, as in `columns: [0]`")
    return variables[found[0]]["values"]


def _edges(cell: dict[str, str]) -> tuple[float, float]:
    if "low" in cell and "high" in cell:
        return span(cell["low"])[0], span(cell["high"])[1]
    return span(cell["value"])


def _axis(cells: list[dict[str, str]]) -> np.ndarray:
    if any("low" in cell for cell in cells):
        return np.array([_edges(cell) for cell in cells])
    return spans([cell["value"] for cell in cells])


def _point(cell: dict[str, str]) -> Any:
    return cell.get("value", str(cell)) if np.isnan(low := _edges(cell)[0]) else low


def _shifts(error: dict[str, Any], value: float) -> Any:
    def shift(text: str) -> float:
        return number(text[:-1]) / 100 * abs(value) if text.endswith("%") else np.nan_to_num(number(text))

    if "symerror" in error:
        return both_ways(*[np.array([shift(error["symerror"])])] * 2)
    return shift(error["asymerror"]["minus"]), shift(error["asymerror"]["plus"])
