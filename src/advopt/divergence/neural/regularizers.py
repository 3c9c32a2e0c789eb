"""Dropout, l2 and R1 for any network."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout)
R1_SCALE = 0.35  # R1 is a ridge on the inputs, whose best strength goes as values per event over events
R1_FEW_VALUES = 32  # with fewer, a steep logit is more often real than noise, so the penalty fades


class InputDropout(nn.Dropout):
    """Dropout that hooks itself before a network's linear and convolutional layers, all but the first."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__(0.0)
        layers = [
            m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d)
        ]
        for layer in layers[1:] or layers:
            layer.register_forward_pre_hook(self._drop)

    def _drop(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
        return (self(inputs[0]), *inputs[1:]) if self.p and self.training else None


def l2_penalty(network: nn.Module) -> Tensor:
    """The mean squared length of a unit's incoming weights, summed over layers. Biases are free."""
    return torch.stack([w.square().sum() / len(w) for w in network.parameters() if w.ndim > 1]).sum()


def r1_coefficient(values: int, weights: Tensor) -> float:
    """The default, for events of this many values, with these weights (n,)."""
    events = float(weights.sum() ** 2 / weights.square().sum())
    return R1_SCALE * values / events * values / (values + R1_FEW_VALUES)


@contextmanager
def twice_differentiable(network: nn.Module) -> Iterator[None]:
    """Without the fused kernels for attention and cuDNN's for recurrence, which R1 cannot differentiate."""
    recurrent = any(isinstance(module, nn.RNNBase) for module in network.modules())
    with (
        sdpa_kernel(SDPBackend.MATH),
        torch.backends.cudnn.flags(enabled=False) if recurrent else nullcontext(),
    ):
        yield


def r1_penalty(logits: Tensor, arguments: Sequence[Tensor], per_event: bool) -> Tensor:
    """The squared gradient of the logits of observed events (Mescheder, Geiger and Nowozin, 2018).

    With respect to the events, it is averaged over them. With respect to the network's weights, as
    Algorithms 3 and 4 print it, it is the squared gradient of the mean logit.
    """
    gradients = torch.autograd.grad(logits.sum(), arguments, create_graph=True, materialize_grads=True)
    total = torch.stack([gradient.square().sum() for gradient in gradients]).sum()
    return total / len(logits) ** (1 if per_event else 2)
