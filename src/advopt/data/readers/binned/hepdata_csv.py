"""HEPData's CSV: notes that start with `#:`, and a block of rows for each dependent variable."""

import csv
import re
from typing import Any

from advopt.data.readers.layout import SEPARATORS

_NOTE = re.compile(r'"?#: ')


def is_export(start: str) -> bool:
    return bool(re.match('"?#: (table_doi|name):', start))


def blocks(text: str) -> list[list[list[str]]]:
    """Each is a header and its rows."""
    text = re.sub(r'(?ms)^"?#: description:.*?(?=^"?#: )', "", text)  # it may go on for several lines
    lines = ["" if _NOTE.match(line) or not line.strip(",; \t") else line for line in text.splitlines()]
    found = [block.splitlines() for block in re.split(r"\n{2,}", "\n".join(lines).strip("\n"))]
    separator = next((mark for mark in SEPARATORS if all(mark in line for line in found[0])), ",")
    return [_rectangular(list(csv.reader(block, delimiter=separator))) for block in found]


def _rectangular(rows: list[list[str]]) -> list[list[str]]:
    """A spreadsheet pads every block to the width of the widest."""
    width = max(index for index, name in enumerate(rows[0]) if name) + 1
    if uneven := [row for row in rows if len(row) < width or any(row[width:])]:
        raise ValueError(f"the row {uneven[0]} does not have the {width} fields of its header")
    return [row[:width] for row in rows]


def table(text: str, axes: int) -> dict[str, Any]:
    """As HEPData's YAML has it. The file does not say how many of its variables are independent."""
    independent: list[Any] = []
    dependent: list[Any] = []
    for block in blocks(text):
        variables = _variables(block)
        binned = [index + 1 for index, variable in enumerate(variables) if variable["binned"]]
        split = min(max([axes, *binned]), len(variables) - 1)
        independent, dependent = variables[:split], dependent + variables[split:]
    return {"independent_variables": independent, "dependent_variables": dependent}


def _variables(block: list[list[str]]) -> list[dict[str, Any]]:
    variables: list[dict[str, Any]] = []
    for name, *cells in zip(*block, strict=True):
        label, _, role = name.strip().rpartition(" ")
        if not variables or role not in ("LOW", "HIGH", "+", "-"):
            values = [{"value": cell, "errors": []} for cell in cells]
            variables.append({"header": {"name": name}, "values": values, "binned": False})
            continue
        variables[-1]["binned"] |= role == "LOW"
        for value, cell in zip(variables[-1]["values"], cells, strict=True):
            if role == "+":
                value["errors"].append({"label": label, "asymerror": {"plus": cell}})
            elif role == "-":
                value["errors"][-1]["asymerror"]["minus"] = cell
            else:
                value[role.lower()] = cell
    return variables
