"""Calling other libraries' models: in blocks, without gradients, and leaving them and torch as they were."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Batch, slices
from offeval.errors import OffevalError, PolicyError
from offeval.spaces import batch_length, concatenate, leaves, map_leaves, take

ROW_CELLS = 512
"""The width assumed of a model's hidden layers, which sets the size of a block."""


def comes_from(model: Any, package: str, name: str | None = None) -> bool:
    """Whether the model's class, or one that it extends, is of this package. Nothing is imported."""
    return any(
        kind.__module__.partition(".")[0] == package and name in (None, kind.__name__) for kind in type(model).__mro__
    )


def in_blocks(function: Callable[..., Batch], observations: Batch, *others: Batch, cells: int = ROW_CELLS) -> Batch:
    """The function's answers for all rows, with a bounded number of rows in the model at a time."""
    rows = batch_length(observations)
    if not rows:  # many models refuse an empty batch, but one blank row shows the answer's shape
        blanks = map_leaves(lambda array: np.zeros((1, *array.shape[1:]), array.dtype), (observations, *others))
        return take(in_blocks(function, *blanks), slice(0))
    blocks = slices(rows, max(cells, sum(array[0].size for array in leaves(observations))))
    try:
        return concatenate([function(*take((observations, *others), block)) for block in blocks])
    except OffevalError:
        raise
    except (AssertionError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        shapes = map_leaves(lambda array: f"{array.dtype}{list(array.shape[1:])}", observations)
        raise PolicyError(
            f"The model failed on the log's observations ({shapes}): {error!s:.300}. It must be given what it was "
            "trained on; to prepare its input, wrap it with Policy.from_probs or Policy.from_function."
        ) from error


def shaped(observations: Batch, shape: tuple[int, ...]) -> NDArray[Any]:
    """Observations in the shape that a model was built for. Flat columns are folded; axes are never swapped."""
    if isinstance(observations, tuple):
        observations = side_by_side(observations)
    if not isinstance(observations, np.ndarray):
        raise PolicyError(
            f"The model takes one array, but the log's observations have the parts {list(observations)}, in no known "
            "order. Wrap it with Policy.from_probs or Policy.from_function, and join the parts there."
        )
    given = observations.shape[1:]
    if math.prod(given) != math.prod(shape) or (given != shape and min(len(given), len(shape)) > 1):
        raise PolicyError(
            f"The model takes observations of shape {shape}, but the log's have shape {given}. If it was trained "
            "behind a wrapper (one-hot, stacked frames), apply that in Policy.from_probs or Policy.from_function."
        )
    return observations.reshape(len(observations), *shape)


def side_by_side(observations: Batch) -> NDArray[Any]:
    """The parts of a batch as the columns of one matrix; beside text, numbers stay numbers."""
    parts = [array.reshape(len(array), -1) for array in leaves(observations)]
    return np.hstack(parts, dtype=object if any(part.dtype.kind in "US" for part in parts) else None)


def tensors_of(module: Any) -> Iterator[Any]:
    return itertools.chain(module.parameters(), module.buffers())


def to_numpy(tensor: Any) -> NDArray[Any]:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()


@contextmanager
def evaluating(modules: Iterable[Any]) -> Iterator[None]:
    """No dropout, no gradients and no update of batch statistics. Each layer gets its own mode back."""
    import torch

    training = [layer for module in modules for layer in module.modules() if getattr(layer, "training", False)]
    try:
        for layer in training:
            layer.training = False
        with torch.no_grad():
            yield
    finally:
        for layer in training:
            layer.training = True


@contextmanager
def drawing_from(rng: np.random.Generator, device: Any = "cpu") -> Iterator[None]:
    """Torch draws from a seed that `rng` gives, and its global generator is put back afterwards."""
    import torch

    device, seed = torch.device(device), int(rng.integers(2**63))
    is_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if is_cpu else [device], device_type="cuda" if is_cpu else device.type):
        torch.default_generator.manual_seed(seed)
        if not is_cpu:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
