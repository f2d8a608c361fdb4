"""A network in training. Its callers work in NumPy, and leave PyTorch and the device to it."""

import numpy as np
import torch
from torch import nn

from offeval.arrays import Encoded, Floats
from offeval.devices import beside, on_host
from offeval.errors import SolveError
from offeval.functions.neural import modules
from offeval.functions.neural.descent import Descent
from offeval.functions.neural.network import Architecture, Network

WARM_UP = 0.02
COOL_DOWN = 0.7
"""The shares of the steps over which the rate rises from nothing, and falls back to it."""


class Learner:
    """A body that gives features, under a linear head that starts at 0."""

    def __init__(
        self,
        architecture: Architecture,
        example: tuple[Encoded, Encoded],
        outputs: int,
        steps: int,
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        self.architecture, self.device, self.steps, self.rate = architecture, architecture.device, steps, rate
        self.example = example
        self.body = architecture.build()
        if architecture.module is None:
            modules.load(self.body, modules.random_weights(self.body, rng))
        self.body.to(self.device)
        self.size = modules.feature_count(self.body, *architecture.inputs(*example), self.device)
        zeros = np.zeros((outputs, self.size), np.float32), np.zeros(outputs, np.float32)
        self.head = modules.load(nn.Linear(self.size, outputs, device="meta"), zeros).to(self.device)
        self.descent = Descent([self.body, self.head], self.device)

    @torch.no_grad()
    def predict(self, states: Encoded, actions: Encoded) -> Floats:
        """(pairs, outputs)."""
        outputs = on_host(
            self.head(modules.forward(self.body, *self.architecture.inputs(states, actions), self.device))
        )
        if not np.isfinite(outputs).all():
            raise SolveError("The network's training diverged. Lower learning_rate, or normalise the module's layers.")
        return outputs

    @torch.enable_grad()
    def regress(self, states: Encoded, actions: Encoded, targets: Floats, steps: int) -> None:
        """Lower the squared error, in one pass over these pairs."""
        batches = (np.array_split(array, steps) for array in (*self.architecture.inputs(states, actions), targets))
        for batch_states, batch_actions, batch_targets in zip(*batches, strict=True):
            outputs = self.head(modules.forward(self.body, batch_states, batch_actions, self.device))
            wanted = beside(batch_targets, outputs)
            progress = (self.descent.optimiser.steps + 0.5) / self.steps
            rate = self.rate * min(progress / WARM_UP, 1, (1 - progress) / COOL_DOWN)
            self.descent.step(nn.functional.mse_loss(outputs, wanted), rate)

    def scale_outputs(self, factor: float) -> None:
        for parameter in self.head.parameters():
            parameter.detach().mul_(factor)

    def frozen(self) -> tuple[Network, Floats]:
        """The body, and the head as (features + 1, outputs) with its biases last."""
        weight, bias = modules.weights_of(self.head)
        network = Network(self.architecture, modules.weights_of(self.body), self.size).normalised(*self.example)
        return network, np.vstack([weight.T / network.scale, bias]).astype(np.float64)
