"""A network as plain data: how it is built, what it is fed, and its weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from offeval.arrays import Encoded, Floats
from offeval.devices import usable_or_cpu
from offeval.functions.embedding import Embedding
from offeval.functions.neural.inputs import Pixels


@dataclass(frozen=True, eq=False)
class Architecture:
    states: Pixels | Embedding
    actions: Embedding
    state_shape: tuple[int, ...]
    """Of one state, as the network gets it."""
    width: int
    layers: int
    module: Callable[..., Any] | None
    """The user's own, in place of the default. Only copies of it are ever run."""
    device: str

    def inputs(self, states: Encoded, actions: Encoded) -> tuple[Floats, Floats]:
        return self.states(states), self.actions(actions)

    def build(self) -> Any:
        from offeval.functions.neural import modules

        if self.module is not None:
            return modules.private_copy(self.module)
        return modules.DefaultBody(self.state_shape, self.actions.size, self.width, self.layers)


@dataclass(frozen=True, eq=False)
class Network:
    """From pairs to the last hidden layer."""

    architecture: Architecture
    weights: tuple[Floats, ...]
    size: int
    scale: float = 1.0

    def features(self, states: Encoded, actions: Encoded) -> Floats:
        from offeval.functions.neural import modules

        body, device = self._running
        return self.scale * modules.features(body, *self.architecture.inputs(states, actions), device)

    def normalised(self, states: Encoded, actions: Encoded) -> "Network":
        """With features of mean square length 1 on these pairs, as a kernel's are: one ridge then suits any module."""
        length = float(np.linalg.norm(self.features(states, actions)) / np.sqrt(len(states)))
        return replace(self, scale=self.scale / (length or 1))

    def __getstate__(self) -> dict[str, Any]:
        """A worker's device may not be there where its answer goes."""
        return {name: value for name, value in vars(self).items() if name != "_running"}

    @cached_property
    def _running(self) -> tuple[Any, str]:
        from offeval.functions.neural import modules

        device = usable_or_cpu(self.architecture.device)
        return modules.load(self.architecture.build(), self.weights).to(device), device
