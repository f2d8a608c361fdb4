"""Small dense networks as plain matrices, and the one loop that trains them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from offeval.arrays import Floats, Ints, slices
from offeval.devices import CPU, Array, beside, library_of, on_device, on_host
from offeval.functions.optimiser import FIXED_TARGETS, RotatedAdam

Slopes: TypeAlias = Callable[[Floats, Ints], Floats]
"""From the outputs on some rows, and the numbers of those rows, to each row's gradient of its loss."""

WARM_UP_STEPS = 20
DECAYING_SHARE = 0.7
ROWS_PER_WEIGHT = 10


@dataclass(frozen=True, eq=False)
class DenseNetwork:
    """SiLU layers. Each matrix holds a layer's weights, with its biases as the last row.

    It runs on the device where its layers are; what goes in and comes out is NumPy's.
    """

    layers: tuple[Array, ...]

    @staticmethod
    def random(sizes: Sequence[int], rng: np.random.Generator, device: str = CPU) -> "DenseNetwork":
        layers = [
            np.pad(rng.normal(0, 1.4 / rows**0.5, (rows, columns)), ((0, 1), (0, 0)))
            for rows, columns in pairwise(sizes)
        ]
        layers[0][-1] = rng.normal(0, 0.3, sizes[1])
        layers[-1] *= 0.05
        return DenseNetwork(tuple(layer.astype(np.float32) for layer in layers)).to(device)

    def to(self, device: str) -> "DenseNetwork":
        return DenseNetwork(tuple(on_device(layer, device) for layer in self.layers))

    def copy(self) -> "DenseNetwork":
        return DenseNetwork(tuple(layer + 0 for layer in self.layers))

    def __call__(self, inputs: Floats) -> Floats:
        parts = slices(len(inputs), 32 * max(layer.shape[1] for layer in self.layers))
        return np.concatenate([self._forward(inputs[part])[0] for part in parts])

    def with_exact_means(self, inputs: Floats, values: Floats, weights: Floats) -> "DenseNetwork":
        """Refit a lone output by least squares on the last hidden layer, where the rows are enough.

        Steps of training leave a jitter that matters for a rare, large reward.
        """
        *hidden, last = self.layers
        if len(inputs) < ROWS_PER_WEIGHT * len(last):
            return self
        features = DenseNetwork((*hidden, beside(np.eye(len(last)), last)))(inputs).astype(np.float64)
        rooted, residuals = features * np.sqrt(weights)[:, None], values - features @ on_host(last)[:, 0]
        gram = rooted.T @ rooted
        ridge = 1e-6 * np.trace(gram) / len(gram) * np.eye(len(gram))
        change = np.linalg.solve(gram + ridge, features.T @ (weights * residuals))
        return DenseNetwork((*hidden, last + beside(change[:, None], last)))

    def training(self, inputs: Floats, batches: Ints, slopes: Slopes, rate: float) -> Iterator["DenseNetwork"]:
        """Train a copy, on the rows that each line of `batches` names, and yield it after every step.

        What is yielded is live: it changes with later steps.
        """
        live, optimiser, inputs = self.copy(), RotatedAdam(FIXED_TARGETS), np.ascontiguousarray(inputs)
        for step, rows in enumerate(batches):
            schedule = min(1, (step + 1) / WARM_UP_STEPS, (1 - step / len(batches)) / DECAYING_SHARE)
            moves = optimiser.moves(live.gradients(inputs, rows, slopes), rate * schedule)
            for layer, move in zip(live.layers, moves, strict=True):
                layer += move
            yield live

    def gradients(self, inputs: Floats, rows: Ints, slopes: Slopes) -> list[Array]:
        """Of the mean loss on these rows, in each layer's matrix."""
        outputs, signals, gates = self._forward(inputs.take(rows, axis=0))
        errors, gradients = beside(slopes(outputs, rows) / len(rows), self.layers[0]), []
        ones = library_of(errors).ones_like(errors[:, 0])
        for layer, signal in zip(self.layers[::-1], signals[::-1], strict=True):
            gradients.append(library_of(errors).vstack([signal.T @ errors, ones @ errors]))
            if gates:
                errors = errors @ (layer[:-1].T / 2)
                errors *= _silu_slope_in_half(signal, gates.pop())
        return gradients[::-1]

    def _forward(self, inputs: Floats) -> tuple[Floats, list[Array], list[Array]]:
        """The outputs, each layer's input, and each hidden layer's gate.

        SiLU(x) is h × gate, with h = x / 2 and gate = 1 + tanh(h): fewer passes than with an exponential.
        """
        *hidden, last = self.layers
        signals, gates = [beside(inputs, last)], []
        for layer in hidden:
            signal = _affine(signals[-1], layer / 2)
            gate = library_of(signal).tanh(signal)
            gate += 1
            signal *= gate
            signals.append(signal)
            gates.append(gate)
        return on_host(_affine(signals[-1], last)), signals, gates


def _affine(signal: Array, layer: Array) -> Array:
    result = signal @ layer[:-1]
    result += layer[-1]
    return result


def _silu_slope_in_half(output: Array, gate: Array) -> Array:
    slope = 2 - gate
    slope *= output
    slope += gate
    return slope
