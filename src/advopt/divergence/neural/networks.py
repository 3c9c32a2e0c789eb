"""The supplied networks. They map (batch, *event_shape) to (batch, outputs), and know nothing of a loss."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from advopt.errors import InputError

MAX_SIDE = 8  # a CNN halves its maps down to this, then flattens them: where a feature lies matters


def mlp(event_shape: tuple[int, ...], outputs: int, hidden: Sequence[int] = (64, 64)) -> nn.Sequential:
    widths = [math.prod(event_shape), *hidden]
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.SiLU())]
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(widths[-1], outputs))


def cnn(event_shape: tuple[int, ...], outputs: int, channels: int = 8, hidden: int = 32) -> nn.Sequential:
    if len(event_shape) not in (2, 3):
        raise InputError(
            f"a CNN needs (height, width) or (channels, height, width) events, got {event_shape}"
        )
    depth, height, width = (1, *event_shape)[-3:]
    layers: list[nn.Module] = [nn.Flatten(), nn.Unflatten(1, (depth, height, width))]
    while True:
        layers += [nn.Conv2d(depth, channels, 3, stride=2, padding=1), nn.ReLU()]
        depth, height, width = channels, (height + 1) // 2, (width + 1) // 2
        if max(height, width) <= MAX_SIDE:
            return nn.Sequential(*layers, *mlp((depth, height, width), outputs, [hidden]))
