"""Checks on the arguments of exact computations."""

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Floats
from offeval.errors import SettingError


def as_distribution(weights: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    """Weights of this shape, scaled to sum to 1."""
    array = np.asarray(weights, np.float64)
    if array.shape != shape:
        raise SettingError(f"{name} has shape {array.shape}, but needs shape {shape}.")
    if (array < 0).any() or not 0 < array.sum() < np.inf:
        raise SettingError(f"{name} needs finite weights of 0 or more, and at least one above 0.")
    return array / array.sum()
