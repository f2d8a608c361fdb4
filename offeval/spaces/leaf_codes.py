"""Encoding and decoding a space that has no parts, such as a Box or a Discrete."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offeval.arrays import Encoded, Ints
from offeval.errors import DataError
from offeval.spaces.cells import UnknownLabelError, check_numbers, refuse_first
from offeval.spaces.labels import Labels, has_text


def leaf_levels(leaf: spaces.Space[Any]) -> Ints:
    """For each of its columns the number of categories, or 0 for a quantity."""
    match leaf:
        case spaces.Discrete() | Labels():
            return np.array([int(leaf.n)])
        case spaces.MultiDiscrete():
            return leaf.nvec.ravel().astype(int)
        case spaces.MultiBinary():
            return np.full(math.prod(leaf.shape), 2)
        case spaces.Box():
            return np.zeros(math.prod(leaf.shape), int)
    raise DataError(
        f"The space {leaf!r:.60} is unsupported. Use Discrete, Box, MultiDiscrete, MultiBinary, Labels, Tuple or Dict."
    )


def _first_label(leaf: spaces.Space[Any]) -> Ints:
    return np.ravel(getattr(leaf, "start", 0)).astype(np.int64)


def encode_leaf(leaf: spaces.Space[Any], matrix: NDArray[Any], first_column: int) -> Encoded:
    if isinstance(leaf, spaces.Box):
        matrix = check_numbers(matrix, first_column)
        return matrix if matrix.dtype in (np.float32, np.uint8) else matrix.astype(np.float64, copy=False)
    if has_text(leaf):
        if matrix.dtype == object:
            refuse_first(matrix == np.array(None), matrix, first_column, "is missing. Give it a label.")
        matrix = matrix.astype(str, copy=False)
    else:
        matrix = check_numbers(matrix, first_column)
    if isinstance(leaf, Labels):
        order = leaf.labels.argsort()
        codes = order[np.minimum(np.searchsorted(leaf.labels[order], matrix), leaf.n - 1)]
        is_unknown = leaf.labels[codes] != matrix
    else:
        with np.errstate(invalid="ignore"):  # a number too large to cast falls outside the levels
            codes = matrix.astype(np.int64, copy=False) - _first_label(leaf)
        is_unknown = (codes < 0) | (codes >= leaf_levels(leaf))
        if matrix.dtype.kind == "f":
            is_unknown |= matrix != np.round(matrix)
    if is_unknown.any():
        row, column = np.argwhere(is_unknown)[0].tolist()
        problem = f"{matrix.item(row, column)!r:.60} is not in the space {leaf}. Mend it, or declare a wider space."
        raise UnknownLabelError(problem, row, first_column + column, np.unique(matrix[is_unknown]))
    return codes


def decode_leaf(leaf: spaces.Space[Any], matrix: Encoded) -> NDArray[Any]:
    if isinstance(leaf, Labels):
        return leaf.labels[matrix[:, 0].astype(np.intp)]
    values = matrix if isinstance(leaf, spaces.Box) else matrix.astype(np.int64) + _first_label(leaf)
    return values.astype(leaf.dtype).reshape(len(matrix), *(leaf.shape or ()))
