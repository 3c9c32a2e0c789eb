"""Fit the parameters of an expensive stochastic simulator to data.

Names load on first use, so that importing advopt, as every worker does, never imports torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from advopt.errors import AdvoptError as AdvoptError
    from advopt.result import Result as Result
    from advopt.result import Step as Step
    from advopt.samples import Samples as Samples
    from advopt.space import Choice as Choice
    from advopt.space import Integer as Integer
    from advopt.space import Real as Real

_HOMES = {
    "AdvoptError": "errors",
    "Choice": "space",
    "Integer": "space",
    "Real": "space",
    "Result": "result",
    "Samples": "samples",
    "Step": "result",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'advopt' has no attribute {name!r}")
    return getattr(import_module(f"advopt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
