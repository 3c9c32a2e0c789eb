"""Update rules: from draws and their utilities to a direction for the distribution's parameters.

With s(x) the score, F the Fisher matrix and u the utilities:

    natural       F⁻¹ sum u s(x)
    search        sum u s(x)
    variational   sum u p(x) s(x), the gradient of the probability and not of its logarithm
    equation7     diag(p) sum u s(x), as "Discrete Natural Evolution Strategies" prints it

Eq. 7 multiplies a score taken in logits by an inverse Fisher matrix taken in probabilities. Where the
natural gradient divides by p, it multiplies.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor

from advopt.search.discrete import Categorical
from advopt.search.distributions import SearchDistribution
from advopt.search.score import score

RuleName = Literal["natural", "search", "variational", "equation7"]
Rule = Callable[[SearchDistribution, Tensor, Tensor], Sequence[Tensor]]


def natural(distribution: SearchDistribution, draws: Tensor, utilities: Tensor) -> Sequence[Tensor]:
    return distribution.precondition(score(distribution, draws, utilities))


def variational(distribution: SearchDistribution, draws: Tensor, utilities: Tensor) -> Sequence[Tensor]:
    """Each choice is weighted by its own probability, as a product over many would vanish."""
    if not isinstance(distribution, Categorical):
        return score(distribution, draws, utilities * distribution.log_prob(draws).detach().exp())
    own = torch.from_numpy(distribution.probabilities()).gather(1, draws.T.long())
    rows = [score(distribution, draws, utilities * p)[0][variable] for variable, p in enumerate(own)]
    return [torch.stack(rows)]


def equation7(distribution: SearchDistribution, draws: Tensor, utilities: Tensor) -> Sequence[Tensor]:
    """The equation is about categoricals; other distributions take the natural gradient."""
    if not isinstance(distribution, Categorical):
        return natural(distribution, draws, utilities)
    return [score(distribution, draws, utilities)[0] * torch.from_numpy(distribution.probabilities())]


RULES: dict[str, Rule] = {
    "natural": natural,
    "search": score,
    "variational": variational,
    "equation7": equation7,
}
