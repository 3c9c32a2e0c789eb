"""The source of a sketch, with its holes filled in. The syntax tree is rewritten; nothing is executed."""

import ast
import inspect
import textwrap
from typing import Any

from advopt.sketch.holes import Sketch
from advopt.space import Params


def listing(sketch: Sketch, holes: Params) -> str:
    """The filled program; or, where Python has no source for it, a call that shows the holes."""
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(sketch.program))).body[0]
    except (OSError, TypeError, SyntaxError):
        function = None
    if not isinstance(function, ast.FunctionDef) or function.name != sketch.program.__name__:
        filled = ", ".join(f"{name}={value!r}" for name, value in holes.items())
        return f"{getattr(sketch.program, '__name__', 'program')}(..., {filled})"

    # A name that the body rebinds can't be replaced by a value. It stays an argument, with that default.
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    rebound = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    rebound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    everything = _Filler(sketch, holes)
    filler = _Filler(sketch, {name: value for name, value in holes.items() if name not in rebound})

    def kept(names: list[ast.arg], defaults: list[Any]) -> tuple[list[ast.arg], list[Any]]:
        pairs = [pair for pair in zip(names, defaults, strict=True) if pair[0].arg not in filler.holes]
        values = [everything.value(name.arg) if name.arg in holes else default for name, default in pairs]
        return [name for name, _ in pairs], values

    arguments = function.args
    required = len(arguments.args) - len(arguments.defaults)
    optional, arguments.defaults = kept(arguments.args[required:], arguments.defaults)
    arguments.args[required:] = optional
    arguments.kwonlyargs, arguments.kw_defaults = kept(arguments.kwonlyargs, arguments.kw_defaults)
    if ast.get_docstring(function) is not None:  # it describes the sketch, not this program
        del function.body[0]
    return ast.unparse(filler.visit(function))


class _Filler(ast.NodeTransformer):
    def __init__(self, sketch: Sketch, holes: Params) -> None:
        self.symbols, self.holes = sketch.symbols, holes

    def value(self, name: str) -> ast.expr:
        value = self.holes[name]
        if name in self.symbols:  # passed around, not called
            operands = ast.arguments([], [ast.arg("a"), ast.arg("b")], None, [], [], None, [])
            return ast.Lambda(operands, self.applied(name, ast.Name("a"), ast.Name("b")))
        if isinstance(value, int | float) and value < 0:  # as a node, the sign gets brackets where needed
            return ast.UnaryOp(ast.USub(), ast.Constant(-value))
        return ast.Name(value.__name__) if hasattr(value, "__name__") else ast.Constant(value)

    def applied(self, name: str, left: ast.expr, right: ast.expr) -> ast.expr:
        node = self.symbols[name][self.holes[name]][1]
        if isinstance(node, ast.cmpop):
            return ast.Compare(left, [node], [right])
        return ast.BinOp(left, node, right)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.value(node.id) if node.id in self.holes else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        plain = len(node.args) == 2 and not any(isinstance(operand, ast.Starred) for operand in node.args)
        if name in self.holes and name in self.symbols and plain:
            return self.applied(name, *map(self.visit, node.args))
        return self.generic_visit(node)

    def visit_If(self, node: ast.If | ast.IfExp) -> Any:
        """Keep only the branch that a flag selects."""
        self.generic_visit(node)
        if not isinstance(node.test, ast.Constant):
            return node
        return (node.body if node.test.value else node.orelse) or ast.Pass()

    visit_IfExp = visit_If

    def generic_visit(self, node: ast.AST) -> ast.AST:
        """Also drop the `pass` that a removed branch left, unless its block would be empty."""
        super().generic_visit(node)
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not isinstance(statement, ast.Pass)] or [ast.Pass()]
        return node
