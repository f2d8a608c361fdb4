"""Rows that do not start where the one before them led."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Batch, Bools
from offeval.spaces import leaves, map_leaves, take

JUMP = (
    "the next observation is not the following row's observation, yet the episode does not end here. "
    "Mark the end of the episode, or use Dataset.from_transitions if the rows are loose tuples."
)


def jumps(observations: Batch, next_observations: Batch) -> Bools:
    """For each row, whether the following row starts anywhere but at its next observation."""
    return np.r_[differ(take(observations, slice(1, None)), take(next_observations, slice(-1))), False]


def differ(first: Batch, second: Batch) -> Bools:
    """For each row, whether the two batches differ by more than rounding."""
    return np.any(list(leaves(map_leaves(_arrays_differ, first, second))), axis=0)


def _arrays_differ(*arrays: NDArray[Any]) -> Bools:
    first, second = (array.reshape(len(array), math.prod(array.shape[1:])) for array in arrays)
    if first.shape != second.shape:
        return np.ones(len(first), bool)
    is_different = (first != second).any(axis=1)
    if {first.dtype.kind, second.dtype.kind} == {"f"}:
        # A NaN passes here, to be named by the check on cells.
        gaps = np.abs(second[is_different] - first[is_different])
        is_different[is_different] = (gaps > 1e-6 * np.abs(first[is_different]) + 1e-9).any(axis=1)
    return is_different
