"""The one translation between users' observations or actions and the matrices that estimators read."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offeval.arrays import Batch, Bools, Encoded, Ints
from offeval.errors import DataError
from offeval.spaces.batches import as_batch, batch_length
from offeval.spaces.labels import Labels, space_of_labels

LARGEST_MAGNITUDE = 1e30
"""Larger numbers are sentinels or overflows, not measurements."""


class CellError(DataError):
    """One value does not fit its space. Callers that know the file turn `row` and `column` into its own terms."""

    def __init__(self, problem: str, row: int, column: int) -> None:
        super().__init__(f"row {row}, column {column}: {problem}")
        self.problem, self.row, self.column = problem, row, column


class UnknownLabelError(CellError):
    """Values are not among the labels of a finite space; `labels` holds all of them."""

    def __init__(self, problem: str, row: int, column: int, labels: NDArray[Any]) -> None:
        super().__init__(problem, row, column)
        self.labels = labels


@dataclass(frozen=True, eq=False)
class Schema:
    """Lays a space out as the columns of a matrix: real values as they are, categories as codes from 0."""

    space: spaces.Space[Any]

    @cached_property
    def levels(self) -> Ints:
        """For each column the number of categories, or 0 where it holds a quantity."""
        return np.concatenate([_levels(leaf) for _, leaf in _leaf_spaces(self.space)])

    @property
    def width(self) -> int:
        return len(self.levels)

    @cached_property
    def is_finite(self) -> bool:
        return bool(self.levels.all())

    @cached_property
    def size(self) -> int:
        """The number of members of a finite space."""
        return math.prod(self.levels.tolist())

    @cached_property
    def column_names(self) -> list[str]:
        """For each column its place in the space, such as "", "[2]" or "['position'][0]"."""
        return [
            "".join(f"[{key!r}]" for key in path) + (f"[{cell}]" if leaf.shape else "")
            for path, leaf in _leaf_spaces(self.space)
            for cell in range(len(_levels(leaf)))
        ]

    def encode(self, values: Any) -> Encoded:
        """Check a batch against the space, and lay it out as a matrix."""
        batch = as_batch(values, self.space)
        rows = batch_length(batch)
        parts: list[Encoded] = []
        for path, leaf in _leaf_spaces(self.space):
            array, width = _part_at(batch, path, self.space), len(_levels(leaf))
            if array.size != rows * width or _has_other_axes(array.shape[1:], leaf.shape):
                raise DataError(f"Rows have shape {array.shape[1:]}, but the space {leaf} has shape {leaf.shape}.")
            parts.append(_encode_leaf(leaf, array.reshape(rows, width), sum(part.shape[1] for part in parts)))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def decode(self, matrix: Encoded) -> Batch:
        """The batch that `encode` would turn into this matrix. It is a copy, which users' code may change."""
        ends = np.cumsum([len(_levels(leaf)) for _, leaf in _leaf_spaces(self.space)])
        return _decode(self.space, iter(np.split(matrix, ends[:-1], axis=1)))

    def members(self, indices: Ints | None = None) -> Encoded:
        """The members of a finite space at these places in its order; by default all of them."""
        indices = np.arange(self.size) if indices is None else indices
        return np.stack(np.unravel_index(indices, self.levels.tolist()), axis=-1)

    def indices(self, matrix: Encoded) -> Ints:
        """The place of each encoded member in the order of a finite space: the inverse of `members`."""
        codes = np.moveaxis(matrix.astype(np.intp, copy=False), -1, 0)
        return codes[0] if self.width == 1 else np.ravel_multi_index(tuple(codes), self.levels.tolist())


def infer_space(batch: Batch) -> spaces.Space[Any]:
    """A lone column of integers or text is discrete, and keeps its labels; other columns are real-valued."""
    if isinstance(batch, Mapping):
        return spaces.Dict([(key, infer_space(part)) for key, part in batch.items()])
    if isinstance(batch, tuple):
        return spaces.Tuple([infer_space(part) for part in batch])
    is_lone_column = batch.size == len(batch)
    if is_lone_column and batch.dtype.kind in "biuUS":
        return space_of_labels(batch)
    if batch.dtype == np.uint8:
        return spaces.Box(0, 255, batch.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, batch.shape[1:], np.float32 if batch.dtype == np.float32 else np.float64)


def check_numbers(matrix: NDArray[Any], first_column: int = 0) -> NDArray[Any]:
    """The matrix as numbers, all of them finite and of a plausible size."""
    if matrix.dtype.kind not in "biuf":
        # One word in a column turns its numbers into text too, so look for the word first.
        for is_number in (_reads_as_number, lambda cell: isinstance(cell, Real | np.bool_)):
            is_bad = ~np.vectorize(is_number, otypes=[bool])(matrix.astype(object))
            _refuse(is_bad, matrix, first_column, "is not a number. Mend it, or declare a space of labels.")
        matrix = matrix.astype(np.float64)
    if matrix.dtype.kind == "f" and matrix.size and not float(max(matrix.max(), -matrix.min())) <= LARGEST_MAGNITUDE:
        mend = f"is not a finite number of size {LARGEST_MAGNITUDE:g} or less. Mend it, or remove its episode."
        _refuse(~(np.abs(matrix) <= np.float64(LARGEST_MAGNITUDE)), matrix, first_column, mend)
    return matrix


def _reads_as_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _has_other_axes(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Flat rows fit any shape of their size, but an image with its axes in another order would be scrambled."""
    axes, wanted_axes = ([size for size in sizes if size > 1] for sizes in (shape, wanted))
    return min(len(axes), len(wanted_axes)) > 1 and axes != wanted_axes


def _refuse(is_bad: Bools, matrix: NDArray[Any], first_column: int, problem: str) -> None:
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0].tolist()
        raise CellError(f"{matrix.item(row, column)!r:.60} {problem}", row, first_column + column)


def _leaf_spaces(space: spaces.Space[Any], path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaf_spaces(part, (*path, key))
    else:
        yield path, space


def _part_at(batch: Batch, path: tuple[Any, ...], space: spaces.Space[Any]) -> NDArray[Any]:
    part: Any = space
    for key in path:
        if isinstance(part, spaces.Dict) and not (isinstance(batch, Mapping) and batch.keys() == part.spaces.keys()):
            raise DataError(f"The space is a Dict with the keys {list(part.spaces)}; give values with just those keys.")
        if isinstance(part, spaces.Tuple) and not isinstance(batch, tuple):
            raise DataError(f"The space {part} needs a tuple of arrays, or rows that are tuples.")
        batch, part = batch[key], part[key]
    if not isinstance(batch, np.ndarray):
        raise DataError(f"Values are nested more deeply than the space {space}. Declare a Dict or Tuple space.")
    return batch


def _levels(leaf: spaces.Space[Any]) -> Ints:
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


def _encode_leaf(leaf: spaces.Space[Any], matrix: NDArray[Any], first_column: int) -> Encoded:
    if isinstance(leaf, spaces.Box):
        matrix = check_numbers(matrix, first_column)
        return matrix if matrix.dtype in (np.float32, np.uint8) else matrix.astype(np.float64, copy=False)
    if isinstance(leaf, Labels) and leaf.labels.dtype.kind in "US":
        if matrix.dtype == object:
            _refuse(matrix == np.array(None), matrix, first_column, "is missing. Give it a label.")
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
        is_unknown = (codes < 0) | (codes >= _levels(leaf))
        if matrix.dtype.kind == "f":
            is_unknown |= matrix != np.round(matrix)
    if is_unknown.any():
        row, column = np.argwhere(is_unknown)[0].tolist()
        problem = f"{matrix.item(row, column)!r:.60} is not in the space {leaf}. Mend it, or declare a wider space."
        raise UnknownLabelError(problem, row, first_column + column, np.unique(matrix[is_unknown]))
    return codes


def _decode(space: spaces.Space[Any], parts: Iterator[Encoded]) -> Batch:
    if isinstance(space, spaces.Dict):
        return {key: _decode(part, parts) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_decode(part, parts) for part in space.spaces)
    matrix = next(parts)
    if isinstance(space, Labels):
        return space.labels[matrix[:, 0].astype(np.intp)]
    values = matrix if isinstance(space, spaces.Box) else matrix.astype(np.int64) + _first_label(space)
    return values.astype(space.dtype).reshape(len(matrix), *(space.shape or ()))
