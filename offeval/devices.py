"""Where the heavy arithmetic runs: in NumPy on the CPU, or in PyTorch on any other device.

That arithmetic is written once, in the operations that the two libraries spell alike. Whatever leaves it for the
rest of the program, a result or a file, is a NumPy array again.
"""

import sys
from typing import Any, TypeAlias

import numpy as np

from offeval.errors import SettingError

Array: TypeAlias = Any
"""A NumPy array, or a PyTorch tensor on some device."""

CPU = "cpu"
CPU_TILE_CELLS = 2**16
SINGLE_PRECISION_ONLY = ("mps",)


def check_device(device: str) -> None:
    if failure := _failure_of(device):
        raise SettingError(f'The device {device!r} cannot be used here: {failure}. Name another, or "cpu".')


def usable_or_cpu(device: str) -> str:
    """A result may be opened on a machine that lacks the device that it was made on."""
    return CPU if _failure_of(device) else device


def on_device(array: Array, device: str) -> Array:
    return on_host(array) if device == CPU else tensor_on(array, device)


def tensor_on(array: Array, device: Any, dtype: Any = None) -> Any:
    import torch

    # PyTorch takes neither arrays that are read-only nor those that run backwards.
    tensor = array if _is_tensor(array) else torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return tensor.to(device, dtype)


def on_host(array: Array) -> Any:
    return array.cpu().numpy() if _is_tensor(array) else array


def beside(array: Array, other: Array) -> Array:
    """Real numbers, where `other` is and in its precision."""
    if _is_tensor(other):
        return tensor_on(array, other.device, other.dtype)
    return on_host(array).astype(other.dtype, copy=False)


def precise_product(left: Array, right: Array) -> Array:
    """left @ right, for features. A GPU may be set to round single factors to ten bits, which ruins a kernel solve."""
    if _is_tensor(left) and left.device.type not in SINGLE_PRECISION_ONLY:
        return (left.double() @ right.double()).to(left.dtype)
    return left @ right


def library_of(array: Array) -> Any:
    """The module whose functions take this array."""
    return sys.modules["torch"] if _is_tensor(array) else np


def tiles(array: Array) -> list[Array]:
    """Stretches of rows, for a chain of cell-by-cell steps. On the CPU they are short, to stay in its cache."""
    size = max(1, len(array) if _is_tensor(array) else CPU_TILE_CELLS // array.shape[1])
    return [array[start : start + size] for start in range(0, len(array), size)]


def _failure_of(device: str) -> str | None:
    try:
        on_host(on_device(np.zeros(1, np.float32), device))
    except (RuntimeError, AssertionError, ImportError) as error:
        return str(error).partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
    return None


def _is_tensor(array: Array) -> bool:
    return hasattr(array, "cpu")  # asking PyTorch would mean importing it
