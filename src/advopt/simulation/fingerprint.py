"""A digest of data, of settings, or of a simulator's code. Stored runs hold these, so they must not change.

It covers the user's source (less comments and layout), the constants and helpers that it reads, and an
object's constructor arguments or `identity()`. Installed code counts by name, and state that the code changes
as it runs not at all. So it sees edits that few events show, and leaves everything else to repeats.py.
"""

import ast
import dis
import inspect
import sysconfig
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path, PurePath
from textwrap import dedent
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))
_CONSTANT = (bool, int, float, complex, str, bytes, PurePath, np.generic, type(None))
_MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "setdefault", "update"}


def fingerprint(*things: Any) -> str:
    digest = sha256()
    for part in _parts(things, set()):
        digest.update(part.data if isinstance(part, np.ndarray) else f"{part}\0".encode())
    return digest.hexdigest()


def _parts(thing: Any, seen: set[int]) -> Iterator[Any]:
    thing = _digested_as(thing)
    if isinstance(thing, _CONSTANT):
        yield thing
    elif isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
        yield from (thing.shape, thing.dtype, np.ascontiguousarray(thing).ravel().view(np.uint8))
    elif isinstance(thing, list | tuple):
        for item in thing:
            yield from _parts(item, seen)
    elif isinstance(thing, dict):
        yield from _parts(list(thing.items()), seen)
    elif isinstance(thing, partial):
        yield from _parts((thing.func, thing.args, thing.keywords), seen)
    elif isinstance(thing, MethodType):
        yield from _parts((thing.__func__, thing.__self__), seen)
    elif id(thing) not in seen:
        seen = seen | {id(thing)}
        if isinstance(thing, FunctionType):
            yield from _parts(_function(thing), seen)
        elif isinstance(thing, type):
            yield from _parts((thing.__qualname__, _methods(thing)), seen)
        elif inspect.ismodule(thing):
            yield thing.__name__
        else:
            yield from _parts(_object(thing), seen)


def _digested_as(thing: Any) -> Any:
    """A dataclass's generated methods count as code, so one that gains a field must name its first form."""
    return vars(thing).get("FIRST_FORM", thing) if isinstance(thing, type) else thing


def _is_users(thing: FunctionType | ModuleType) -> bool:
    path = thing.__code__.co_filename if isinstance(thing, FunctionType) else vars(thing).get("__file__")
    return bool(path and not path.startswith(INSTALLED))


def _methods(kind: type) -> list[FunctionType]:
    members = (member for base in kind.__mro__ for member in vars(_digested_as(base)).values())
    return [member for member in members if isinstance(member, FunctionType) and _is_users(member)]


def _object(thing: Any) -> list[Any]:
    kind, methods = type(thing), _methods(type(thing))
    if hasattr(thing, "identity"):
        return [kind, thing.identity()]
    arguments = inspect.getargs(kind.__init__.__code__).args[1:] if hasattr(kind.__init__, "__code__") else []
    running = [method for method in methods if method.__name__ not in ("__init__", "__post_init__")]
    state = set().union(*(_changed(method) for method in running))
    own = any(method.__name__ == "__init__" for method in methods)
    attributes = {
        name: value
        for name, value in getattr(thing, "__dict__", {}).items()
        if name not in state and (name in arguments or (own and isinstance(value, (*_CONSTANT, np.ndarray))))
    }
    return [kind, attributes]


def _function(function: FunctionType) -> list[Any]:
    if not _is_users(function):
        return [function.__qualname__]
    codes = _codes(function.__code__)
    names = {name for code in codes for name in code.co_names}
    read = {name: function.__globals__[name] for name in names & set(function.__globals__)}
    read |= inspect.getclosurevars(function).nonlocals
    for module in [value for value in read.values() if inspect.ismodule(value) and _is_users(value)]:
        read |= {f"{module.__name__}.{name}": vars(module)[name] for name in names & set(vars(module))}
    state, tree = _changed(function), _tree(function)
    if tree is None and names & _MUTATORS:  # without its syntax, any container may be the one it fills
        state |= {name for name, value in read.items() if isinstance(value, list | dict)}
    inputs = sorted((name, value) for name, value in read.items() if name.rpartition(".")[2] not in state)
    compiled = [(c.co_code, c.co_names, [k for k in c.co_consts if isinstance(k, _CONSTANT)]) for c in codes]
    return [ast.unparse(tree) if tree else compiled, function.__defaults__, function.__kwdefaults__, inputs]


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(inner for c in code.co_consts if isinstance(c, CodeType) for inner in _codes(c))]


def _tree(function: FunctionType) -> ast.AST | None:
    """The function's syntax; None for a lambda, whose line holds other code, or if there is no source."""
    try:
        return None if function.__name__ == "<lambda>" else ast.parse(dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return None


def _changed(function: FunctionType) -> set[str]:
    """The names and attributes that a function assigns to or fills."""
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    changed = {step.argval for step in steps if step.opname in ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")}
    for node in ast.walk(_tree(function) or ast.Pass()):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in _MUTATORS:
            node = node.func
        elif not isinstance(getattr(node, "ctx", None), ast.Store):
            continue
        if isinstance(node, ast.Subscript | ast.Attribute):
            changed.add(getattr(node.value, "id", None) or getattr(node.value, "attr", ""))
    return changed
