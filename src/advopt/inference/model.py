"""A fit is a sum of log densities."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from advopt.emulators.fitted import Fitted, within
from advopt.errors import InputError
from advopt.inference.prior import Prior
from advopt.inference.term import Term
from advopt.inference.terms import MeanTerm
from advopt.space import Parameter, Real, Space


class Model(nn.Module):
    """Calling it gives the log posterior density (n,) at points (n, d) of the unit cube, up to a constant."""

    def __init__(self, terms: Sequence[nn.Module], prior: Prior) -> None:
        super().__init__()
        self.terms, self.prior = nn.ModuleList(terms), prior

    def forward(self, points: Tensor) -> Tensor:
        return sum((term(points) for term in self.terms), self.prior(points))

    def penalized(self, points: Tensor) -> Tensor:
        """The log likelihood plus the users' own log priors. Best fits and profiles maximize this."""
        return sum((term(points) for term in self.terms), self.prior.penalty(points))

    def observing(self, data: Sequence[Tensor]) -> "Model":
        """The same model for other data, a tensor for each term."""
        return Model([term.observing(own) for term, own in zip(self.channels, data, strict=True)], self.prior)

    @property
    def channels(self) -> list[Term]:
        return cast(list[Term], list(self.terms))

    def at(self, space: Space, params: Mapping[str, Any]) -> Tensor:
        """`penalized` at values in their own units, and minus infinity outside the space."""
        space.check_names(params, "log_prob was given")
        point = torch.stack([_unit(name, p, params[name]) for name, p in space.parameters.items()])
        plain = space.wrap(point.detach().numpy())
        inside = ((plain >= 0) & (plain <= 1)).all() and space.allowed(plain[None])[0]
        return self.penalized(point[None])[0] if inside else point.new_tensor(-math.inf)

    def state(self) -> dict[str, np.ndarray]:
        """The arrays that `restore` takes. There are none if a term holds more than tensors."""
        storable = all(isinstance(term, Fitted) for term in self.terms)
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()} if storable else {}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> "Model":
        state = {name: torch.tensor(array) for name, array in arrays.items()}
        terms = within(state, "terms")
        numbers = sorted({key.partition(".")[0] for key in terms}, key=int)
        return cls([MeanTerm.restore(within(terms, n)) for n in numbers], Prior(**within(state, "prior")))


def _unit(name: str, parameter: Parameter, value: Any) -> Tensor:
    try:
        if not isinstance(parameter, Real):
            plain: Any = value.item() if isinstance(value, Tensor) else value
            return torch.tensor(parameter.encode(plain), dtype=torch.float64)
        value = torch.as_tensor(value, dtype=torch.float64, device="cpu").reshape(())
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{value!r} is not one value of {name!r}") from None
    if parameter.log:
        return (value / parameter.low).log() / math.log(parameter.high / parameter.low)
    return (value - parameter.low) / (parameter.high - parameter.low)
