"""Small dense networks, and the one loop that trains them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from offeval.arrays import Floats, Ints, slices

if TYPE_CHECKING:
    from torch import Tensor

WARM_UP_STEPS = 20
DECAYING_SHARE = 0.7
ROWS_PER_WEIGHT = 10


@dataclass(frozen=True, eq=False)
class DenseNetwork:
    """SiLU layers. Each matrix holds a layer's weights, with its biases as the last row."""

    layers: tuple[Floats, ...]

    @staticmethod
    def random(sizes: Sequence[int], rng: np.random.Generator) -> "DenseNetwork":
        layers = [
            np.pad(rng.normal(0, 1.4 / rows**0.5, (rows, columns)), ((0, 1), (0, 0)))
            for rows, columns in pairwise(sizes)
        ]
        layers[0][-1] = rng.normal(0, 0.3, sizes[1])
        layers[-1] *= 0.05
        return DenseNetwork(tuple(layer.astype(np.float32) for layer in layers))

    def copy(self) -> "DenseNetwork":
        return DenseNetwork(tuple(layer.copy() for layer in self.layers))

    def __call__(self, inputs: Floats) -> Floats:
        import torch

        layers = [torch.from_numpy(layer) for layer in self.layers]
        parts = slices(len(inputs), 8 * max(layer.shape[1] for layer in self.layers))
        return np.concatenate([_forward(layers, torch.from_numpy(inputs[part])).numpy() for part in parts])

    def with_exact_means(self, inputs: Floats, values: Floats, weights: Floats) -> "DenseNetwork":
        """Refit a lone output by least squares on the last hidden layer, where the rows are enough.

        Steps of training leave a jitter that matters for a rare, large reward.
        """
        *hidden, last = self.layers
        if len(inputs) < ROWS_PER_WEIGHT * len(last):
            return self
        reader = DenseNetwork((*hidden, np.eye(len(last), dtype=np.float32)))
        features, residuals = reader(inputs).astype(np.float64), values - self(inputs)[:, 0]
        gram = features.T @ (features * weights[:, None])
        last = last.copy()
        ridge = 1e-6 * np.trace(gram) / len(gram) * np.eye(len(gram))
        last[:, 0] += np.linalg.solve(gram + ridge, features.T @ (weights * residuals))
        return DenseNetwork((*hidden, last))

    def training(
        self,
        inputs: Floats,
        batches: Ints,
        loss: Callable[["Tensor", "Tensor"], "Tensor"],
        rate: float,
    ) -> Iterator["DenseNetwork"]:
        """Train a copy, on the rows that each line of `batches` names, and yield it after every step.

        `loss` takes the outputs and the row numbers. What is yielded is live: it changes with later steps.
        """
        import torch

        from offeval.functions.neural.optimiser import FIXED_TARGETS, RotatedAdam

        live = self.copy()
        layers = [torch.nn.Parameter(torch.from_numpy(layer)) for layer in live.layers]
        optimiser = RotatedAdam([torch.nn.ParameterList([layer]) for layer in layers], FIXED_TARGETS)
        features = torch.from_numpy(inputs)
        for step, rows in enumerate(torch.from_numpy(batches)):
            schedule = min(1, (step + 1) / WARM_UP_STEPS, (1 - step / len(batches)) / DECAYING_SHARE)
            with torch.enable_grad():
                optimiser.step(loss(_forward(layers, features.index_select(0, rows)), rows), rate * schedule)
            yield live


def _forward(layers: Sequence["Tensor"], values: "Tensor") -> "Tensor":
    import torch

    for depth, layer in enumerate(layers):
        weights, biases = layer.split(len(layer) - 1)
        values = torch.addmm(biases, torch.nn.functional.silu(values) if depth else values, weights)
    return values
