"""Running a torch module on batches of observations, and reading what it returns as arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from offeval.arrays import Batch, Floats
from offeval.policies.networks import drawing_from, evaluating, in_blocks, tensors_of, to_numpy
from offeval.spaces import batch_length, leaves, map_leaves


@dataclass(frozen=True, eq=False)
class TorchNetwork:
    module: Any

    @property
    def device(self) -> Any:
        return next((tensor.device for tensor in tensors_of(self.module)), "cpu")

    def probe(self, row: Batch) -> tuple[Any, bool]:
        """The output for one row, and whether the module drew random numbers to give it."""
        import torch

        def generator_state() -> Any:
            device = torch.device(self.device)
            return (
                torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
            )

        seen: list[Any] = []

        def keep(output: Any) -> Floats:
            seen.append(output)
            return np.zeros(1)

        with drawing_from(np.random.default_rng(0), self.device):
            before = generator_state()
            self._run(keep, row)
            return seen[0], not torch.equal(before, generator_state())

    def values(self, observations: Batch) -> Any:
        # A module that squeezes its output drops the batch axis of a single row.
        return self._run(lambda output: np.atleast_1d(to_numpy(output)), observations)

    def random_values(self, observations: Batch, rng: np.random.Generator) -> Any:
        with drawing_from(rng, self.device):
            return self.values(observations)

    def listed_probs(self, observations: Batch) -> Floats:
        def probs(output: Any) -> Floats:
            values = to_numpy(output.probs).reshape(output.batch_shape.numel(), -1)
            return np.hstack([1 - values, values]) if values.shape[1] == 1 else values

        return self._run(probs, observations)

    def mode(self, observations: Batch) -> Any:
        def mode(output: Any) -> Any:
            value = getattr(output, "base_dist", output).mode
            for transform in getattr(output, "transforms", ()):  # a squashed Gaussian acts on its squashed mean
                value = transform(value)
            return to_numpy(value)

        return self._run(mode, observations)

    def sample(self, observations: Batch, rng: np.random.Generator) -> Any:
        with drawing_from(rng, self.device):
            return self._run(lambda output: to_numpy(output.sample()), observations)

    def several(self, observations: Batch, rng: np.random.Generator, samples: int) -> Any:
        """`samples` draws from each row's distribution, for one pass through the module."""

        def draw(output: Any, rows: Floats) -> Any:
            return to_numpy(output.sample((samples,))).reshape(samples, len(rows), -1).swapaxes(0, 1)

        with drawing_from(rng, self.device):
            drawn = self._run(draw, observations, np.zeros(batch_length(observations)))
        return drawn.reshape(-1, drawn.shape[2])

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        def log_prob(output: Any, taken: Any) -> Floats:
            drawn = output.sample()
            values = drawn.new_tensor(taken).reshape(drawn.shape)
            is_possible = output.support.check(values).reshape(len(taken), -1).all(dim=1)
            values[~is_possible] = drawn[~is_possible]  # torch raises on a value outside the support
            return np.where(
                to_numpy(is_possible), to_numpy(output.log_prob(values)).reshape(len(taken), -1).sum(1), -np.inf
            )

        with drawing_from(np.random.default_rng(0), self.device):
            return self._run(log_prob, observations, np.asarray(actions))

    def _run(self, read: Callable[..., Batch], observations: Batch, *others: Batch) -> Any:
        with evaluating([self.module]):
            return in_blocks(lambda block, *rest: read(self.forward(block), *rest), observations, *others)

    def forward(self, observations: Batch) -> Any:
        """Integers go in as they are, for embeddings and one-hot codes, unless the module takes only real numbers."""
        import torch

        weight = next((tensor for tensor in tensors_of(self.module) if tensor.is_floating_point()), None)
        dtype, device = (torch.float32, self.device) if weight is None else (weight.dtype, weight.device)

        def real(array: Any) -> Any:
            return torch.tensor(array.reshape(-1, 1) if array.ndim == 1 else array, dtype=dtype, device=device)

        def real_or_code(array: Any) -> Any:
            return torch.tensor(array, dtype=torch.long, device=device) if array.dtype.kind == "i" else real(array)

        try:
            return self.module(map_leaves(real_or_code, observations))
        except (IndexError, RuntimeError):
            if not any(array.dtype.kind == "i" for array in leaves(observations)):
                raise
            return self.module(map_leaves(real, observations))
