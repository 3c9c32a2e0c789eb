"""What a statistic learns from."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

REFERENCE_EVENTS = 2048


@dataclass(frozen=True)
class Examples:
    """Events and what to guess from each.

    Attributes:
        events: Shape (n, ...).
        targets: Shape (n, q), with unit variance.
        weights: Shape (n,), with a mean of about one.
        groups: A number per event. Events made at the same parameters share one, and are held out together:
            otherwise a fit could pass by recognizing the group.
        reference: Some events like the observed ones. Every fit is centred on them.
        masses: Each event's part in a statistic's mean, if that is not its weight squared.
    """

    events: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    reference: np.ndarray
    masses: np.ndarray | None = None

    @classmethod
    def weighted(
        cls, events: np.ndarray, targets: Tensor, w: Tensor, groups: np.ndarray, reference: np.ndarray
    ) -> tuple["Examples", Tensor]:
        """For events with weights w, and the factor that takes a guess back to the targets' units.

        A statistic's variance counts as in the fit: by w² in the simulation, and by |w| in the data.
        """
        roots = (w.square() + w.abs()).sqrt()
        size = roots.square().mean().sqrt()
        roots = roots / size
        y = targets * (w / roots.clamp(min=1e-12))[:, None]
        scale = y.square().mean().sqrt()
        return cls(
            events, (y / scale).numpy(), roots.numpy(), groups, reference, w.abs().numpy()
        ), scale / size**2
