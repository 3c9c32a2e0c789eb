"""The errors that advopt raises on purpose. Each message names the cause and, where there is one, the fix."""

from importlib import import_module
from types import ModuleType


class AdvoptError(Exception):
    """Base class. The command line prints these without a traceback."""


class InputError(AdvoptError, ValueError):
    """The data, the space or a setting cannot be used."""


class BudgetError(InputError):
    """The budget does not cover what was asked."""


class SimulatorError(AdvoptError, ValueError):
    """The simulator failed, or returned something other than the events it was asked for."""


class StoreError(AdvoptError):
    """A run directory cannot be used for this run."""


class MissingExtraError(AdvoptError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module} is not installed. In advopt's checkout, run: pip install '.[{extra}]'"
        ) from error
