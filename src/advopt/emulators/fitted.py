"""Modules that are nothing but their tensors, so that they can be stored without pickling."""

from collections.abc import Mapping
from typing import Any, Self, get_type_hints

from torch import Tensor, nn


class Fitted(nn.Module):
    """Built from named tensors and other such modules. A subclass annotates each of them."""

    def __init__(self, **parts: Any) -> None:
        super().__init__()
        for name, part in parts.items():
            if isinstance(part, Tensor):
                self.register_buffer(name, part)
            else:
                self.add_module(name, part)

    def replace(self, **parts: Any) -> Self:
        return type(self)(**self._buffers | self._modules | parts)

    @classmethod
    def restore(cls, state: Mapping[str, Tensor]) -> Self:
        """From its `state_dict()`."""
        kinds = get_type_hints(cls)
        parts: dict[str, Any] = {name: tensor for name, tensor in state.items() if "." not in name}
        for name in {key.partition(".")[0] for key in state} - set(parts):
            parts[name] = kinds[name].restore(within(state, name))
        return cls(**parts)


def within(state: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    """The part of a `state_dict()` that belongs to one submodule."""
    return {key.partition(".")[2]: tensor for key, tensor in state.items() if key.startswith(f"{name}.")}
