"""A digest of what determines a simulator's events, so that a run never mixes two simulators.

It covers the user's source code (less comments and layout), the constants and helper functions that the
code reads, and an object's constructor arguments. Installed code, advopt's included, counts by name, so
that upgrading keeps runs usable. State that the code may change as it runs, such as a counter or a list
of calls, is left out. An object can define `identity()` to say what else counts.
"""

import ast
import dis
import inspect
import sysconfig
import textwrap
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))
_CONSTANT = (bool, int, float, complex, str, bytes, PurePath, np.generic, type(None))
_MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "setdefault", "update"}


def fingerprint(*things: Any) -> str:
    digest = sha256()
    for part in _parts(things, set()):
        digest.update(part.data if isinstance(part, np.ndarray) else f"{part}\0".encode())
    return digest.hexdigest()


def _parts(thing: Any, seen: set[int]) -> Iterator[Any]:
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


def _is_users(thing: Any) -> bool:
    """Whether it is a function or a module whose code is not installed."""
    if isinstance(thing, FunctionType):
        return not thing.__code__.co_filename.startswith(_INSTALLED)
    return inspect.ismodule(thing) and not (vars(thing).get("__file__") or _INSTALLED[0]).startswith(
        _INSTALLED
    )


def _methods(kind: type) -> list[FunctionType]:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return [member for member in members if isinstance(member, FunctionType) and _is_users(member)]


def _object(thing: Any) -> list[Any]:
    kind, methods = type(thing), _methods(type(thing))
    if hasattr(thing, "identity"):
        return [kind, thing.identity()]
    constructor = getattr(kind.__init__, "__code__", None)
    arguments = (
        constructor.co_varnames[1 : constructor.co_argcount + constructor.co_kwonlyargcount]
        if constructor
        else ()
    )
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
    names = {name for code in _codes(function.__code__) for name in code.co_names}
    read = {name: function.__globals__[name] for name in names & set(function.__globals__)}
    read |= inspect.getclosurevars(function).nonlocals
    for module in [value for value in read.values() if inspect.ismodule(value) and _is_users(value)]:
        read |= {f"{module.__name__}.{name}": vars(module)[name] for name in names & set(vars(module))}
    state = _changed(function)
    if (
        _tree(function) is None and names & _MUTATORS
    ):  # without its syntax, any container may be the one it fills
        state |= {name for name, value in read.items() if isinstance(value, list | dict)}
    inputs = sorted((name, value) for name, value in read.items() if name.rpartition(".")[2] not in state)
    if (tree := _tree(function)) is not None:
        body: Any = ast.unparse(tree)
    else:
        body = [
            (code.co_code, code.co_names, [c for c in code.co_consts if isinstance(c, _CONSTANT)])
            for code in _codes(function.__code__)
        ]
    return [body, function.__defaults__, function.__kwdefaults__, inputs]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _tree(function: FunctionType) -> ast.AST | None:
    """The function's syntax; None for a lambda, whose line holds other code, or if there is no source."""
    if function.__name__ == "<lambda>":
        return None
    try:
        return ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return None


def _changed(function: FunctionType) -> set[str]:
    """The names and attributes that a function assigns to or fills."""
    changed = {
        instruction.argval
        for code in _codes(function.__code__)
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")
    }
    for node in ast.walk(_tree(function) or ast.Pass()):
        match node:
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATORS:
                pass
            case ast.Subscript(value=target, ctx=ast.Store()) | ast.Attribute(value=target, ctx=ast.Store()):
                pass
            case _:
                continue
        changed.add(getattr(target, "id", None) or getattr(target, "attr", ""))
    return changed
