"""Parameters, and the unit cube in which every method searches."""

from advopt.space.cube import Constraint, Params, Space
from advopt.space.parameters import Choice, Integer, Parameter, Real

__all__ = ["Choice", "Constraint", "Integer", "Parameter", "Params", "Real", "Space"]
