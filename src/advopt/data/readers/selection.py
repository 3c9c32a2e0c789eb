"""Row selections such as `80 < M < 100 and Q1 != Q2`. The text is interpreted, never executed."""

import ast
import copy
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from advopt.errors import InputError

MAX_LENGTH = 2000  # characters; the interpreter is recursive
# Quoted text stays as it is. A name in backticks, and the `and` and `or` of ROOT and pandas, are rewritten.
_TOKENS = re.compile(r"""("[^"]*"|'[^']*')|`([^`]*)`|(&&?)|(\|\|?)""")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Add: operator.add, ast.Sub: operator.sub,
    ast.Mult: operator.mul, ast.Div: operator.truediv, ast.USub: operator.neg,
    ast.Not: np.logical_not, ast.And: np.logical_and, ast.Or: np.logical_or,
}  # fmt: skip


class Selection:
    """Comparisons of columns, numbers and quoted text, with + - * /, abs(), and, or, not."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"a selection has at most {MAX_LENGTH} characters, got {len(text)}")
        self.text = text
        self._quoted: dict[str, str] = {}
        try:
            self._tree = ast.parse(f"({_TOKENS.sub(self._rewrite, text)}\n)", mode="eval").body
        except SyntaxError as error:
            raise InputError(f"cannot read the selection {text!r}: {error.msg}") from None

    @property
    def names(self) -> list[str]:
        nodes = list(ast.walk(self._tree))
        functions = [node.func for node in nodes if isinstance(node, ast.Call)]
        found = [node.id for node in nodes if isinstance(node, ast.Name) and node not in functions]
        return [self._quoted.get(name, name) for name in found]

    def conditions(self) -> list["Selection"]:
        """The parts that `and` joins."""
        if not (isinstance(self._tree, ast.BoolOp) and isinstance(self._tree.op, ast.And)):
            return [self]
        parts = [copy.copy(self) for _ in self._tree.values]
        for part, tree in zip(parts, self._tree.values, strict=True):
            part._tree = tree
        return [condition for part in parts for condition in part.conditions()]

    def _rewrite(self, token: re.Match[str]) -> str:
        if token[2] is None:
            return token[1] or (" and " if token[3] else " or ")
        self._quoted[alias := f"_column_{token.start()}_"] = token[2]
        return alias

    def __call__(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        for name, column in columns.items():
            if column.ndim != 1 or (len(column) and isinstance(column[0], np.ndarray)):
                raise InputError(f"a selection needs one value per event, but {name!r} has several")
        mask = np.asarray(self._value(self._tree, columns))
        if mask.dtype != bool or mask.ndim != 1:
            raise InputError(f"the selection {self.text!r} is not a condition on columns")
        return mask

    def _value(self, node: ast.AST, columns: Mapping[str, np.ndarray]) -> Any:
        def apply(op: ast.AST, *operands: ast.AST) -> Any:
            values = [self._value(operand, columns) for operand in operands]
            is_text = {np.asarray(value).dtype.kind in "OU" for value in values}
            if len(is_text) > 1 or (True in is_text and not isinstance(op, ast.cmpop)):
                raise InputError(f"{ast.unparse(node)!r} in the selection treats text as a number")
            function = _OPERATORS[type(op)]
            return function(*values) if len(values) == 1 else reduce(function, values)

        match node:
            case ast.Name(id=name):
                column = columns[self._quoted.get(name, name)]
                return (
                    column.astype(float) if column.dtype.kind in "iu" else column
                )  # small integers overflow
            case ast.Constant(value=int() | float() | str() as value):
                return value
            case ast.Call(func=ast.Name(id="abs"), args=[argument], keywords=[]):
                return abs(self._value(argument, columns))
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return apply(op, operand)
            case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
                return apply(op, left, right)
            case ast.BoolOp(op=op, values=values):
                return apply(op, *values)
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(
                type(op) in _OPERATORS for op in ops
            ):
                pairs = zip(ops, pairwise([left, *rest]), strict=True)
                return reduce(np.logical_and, [apply(op, *pair) for op, pair in pairs])
        raise InputError(f"{ast.unparse(node)!r} is not allowed in a selection. Allowed: {Selection.__doc__}")
