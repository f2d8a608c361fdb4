"""Batches: arrays with one row each, nested in tuples and dicts as Gymnasium's vector envs nest them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offeval.arrays import Batch
from offeval.errors import DataError

MAX_NESTING = 16


def as_batch(values: Any, space: spaces.Space[Any] | None = None, depth: int = 0) -> Batch:
    """Bring a batch, or a list of single observations or actions, into batched form."""
    if type(values) is np.ndarray and values.dtype != object and not isinstance(space, spaces.Tuple):
        return values
    if depth > MAX_NESTING:
        raise DataError(f"Values are nested more than {MAX_NESTING} levels deep. Flatten them.")
    is_rows = isinstance(values, list) or (isinstance(values, np.ndarray) and values.dtype == object and values.ndim)
    if is_rows and len(values) and isinstance(values[0], Mapping):
        if any(not isinstance(row, Mapping) or row.keys() != values[0].keys() for row in values):
            raise DataError(f"Not every row has the keys {list(values[0])}. Give all rows the same keys.")
        values = {key: [row[key] for row in values] for key in values[0]}
    elif column_names(values) and (isinstance(space, spaces.Dict) or (space is None and _holds_text(values))):
        values = {str(name): np.asarray(values[name]) for name in values.columns}
    elif space is None and is_rows and len(values) and isinstance(values[0], tuple) and any(map(np.ndim, values[0])):
        values = tuple(_transpose(values))
    if isinstance(values, Mapping):
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        return {key: as_batch(part, parts.get(key), depth + 1) for key, part in values.items()}
    if isinstance(space, spaces.Tuple):
        columns = values if isinstance(values, tuple) else _transpose(values)
        if len(columns) != len(space):
            raise DataError(f"Values have {len(columns)} parts, but the space {space} has {len(space)}.")
        return tuple(as_batch(column, part, depth + 1) for column, part in zip(columns, space.spaces, strict=True))
    if space is None and isinstance(values, tuple) and all(np.ndim(part) for part in values):
        return tuple(as_batch(part, None, depth + 1) for part in values)
    try:
        array = np.asarray(values)
        if array.dtype.kind == "U" and not isinstance(values, np.ndarray) and (array == "nan").any():
            array = np.array(values, object)  # NumPy turns a NaN among text into text
        # Data frames hand over text and lists as objects.
        return _without_objects(array) if array.dtype == object else array
    except ValueError as error:
        raise DataError("Rows differ in shape. Give every row the same number of values.") from error


def column_names(values: Any) -> list[str]:
    """The names of a data frame's columns; none for anything else, or where pandas only numbered them."""
    columns = getattr(values, "columns", ())
    return [] if type(columns).__name__ == "RangeIndex" else [str(name) for name in columns]


def _holds_text(frame: Any) -> bool:
    return len(frame.columns) > 1 and any(isinstance(cell, str) for cell in np.asarray(frame[:1]).flat)


def _transpose(rows: Any) -> list[Any]:
    try:
        if isinstance(rows, np.ndarray) and rows.ndim > 1:
            return list(np.moveaxis(rows, 1, 0))
        return [list(column) for column in zip(*rows, strict=True)]
    except (TypeError, ValueError) as error:
        raise DataError("A Tuple space needs a tuple of arrays, or rows that are tuples of one length.") from error


def _without_objects(array: NDArray[Any]) -> NDArray[Any]:
    """A plain array, unless a cell is missing: as text, None and NaN would pass for labels."""
    if any(cell is None or (isinstance(cell, float) and np.isnan(cell)) for cell in array.flat):
        return array
    return np.array(array.tolist())


def leaves(batch: Batch) -> Iterator[NDArray[Any]]:
    """The arrays of a batch."""
    if isinstance(batch, Mapping | tuple):
        for part in batch.values() if isinstance(batch, Mapping) else batch:
            yield from leaves(part)
    else:
        yield batch


def map_leaves(function: Callable[..., Any], first: Batch, *others: Batch) -> Batch:
    """Apply `function` to the matching arrays of batches that are nested alike."""
    if isinstance(first, Mapping):
        if any(not isinstance(other, Mapping) or other.keys() != first.keys() for other in others):
            raise DataError(f"Not all observations or actions have the keys {list(first)}. Give all the same keys.")
        return {key: map_leaves(function, part, *(other[key] for other in others)) for key, part in first.items()}
    if isinstance(first, tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)


def take(batch: Batch, rows: Any) -> Batch:
    """The given rows of a batch; an integer gives a single observation or action."""
    if isinstance(batch, np.ndarray) and isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
        # Several times as quick as indexing, but it would first copy all of an array that has gaps.
        return batch.take(rows, axis=0) if batch.flags.c_contiguous else batch[rows]
    return map_leaves(lambda array: array[rows], batch)


def concatenate(batches: Sequence[Batch]) -> Batch:
    try:
        return map_leaves(lambda *arrays: np.concatenate(arrays), *batches)
    except ValueError as error:
        raise DataError(f"Observations or actions differ in shape from one part to another: {error}") from error


def batch_length(batch: Batch) -> int:
    lengths = {len(array) if array.ndim else -1 for array in leaves(batch)}
    if len(lengths) != 1 or -1 in lengths:
        raise DataError("A batch needs one row for each item, and the same number of rows in each of its parts.")
    return lengths.pop()
