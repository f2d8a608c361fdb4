"""The one translation between users' observations or actions and the matrices that estimators read."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offeval.arrays import Batch, Encoded, Ints
from offeval.errors import DataError
from offeval.spaces.batches import as_batch, batch_length
from offeval.spaces.leaf_codes import decode_leaf, encode_leaf, leaf_levels


@dataclass(frozen=True, eq=False)
class Schema:
    """Lays a space out as the columns of a matrix: real values as they are, categories as codes from 0."""

    space: spaces.Space[Any]

    @cached_property
    def levels(self) -> Ints:
        """For each column the number of categories, or 0 where it holds a quantity."""
        return np.concatenate([leaf_levels(leaf) for _, leaf in _leaf_spaces(self.space)])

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
            for cell in range(len(leaf_levels(leaf)))
        ]

    def encode(self, values: Any) -> Encoded:
        """Check a batch against the space, and lay it out as a matrix."""
        batch = as_batch(values, self.space)
        rows = batch_length(batch)
        parts: list[Encoded] = []
        for path, leaf in _leaf_spaces(self.space):
            array, width = _part_at(batch, path, self.space), len(leaf_levels(leaf))
            if array.size != rows * width or _has_other_axes(array.shape[1:], leaf.shape):
                raise DataError(f"Rows have shape {array.shape[1:]}, but the space {leaf} has shape {leaf.shape}.")
            parts.append(encode_leaf(leaf, array.reshape(rows, width), sum(part.shape[1] for part in parts)))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def decode(self, matrix: Encoded) -> Batch:
        """The batch that `encode` would turn into this matrix. It is a copy, which users' code may change."""
        ends = np.cumsum([len(leaf_levels(leaf)) for _, leaf in _leaf_spaces(self.space)])
        return _decode(self.space, iter(np.split(matrix, ends[:-1], axis=1)))

    def members(self, indices: Ints | None = None) -> Encoded:
        """The members of a finite space at these places in its order; by default all of them."""
        indices = np.arange(self.size) if indices is None else indices
        return np.stack(np.unravel_index(indices, self.levels.tolist()), axis=-1)

    @property
    def decoded_members(self) -> Batch:
        """All members of a finite space, as users see them."""
        return self.decode(self.members())

    def indices(self, matrix: Encoded) -> Ints:
        """The place of each encoded member in the order of a finite space: the inverse of `members`."""
        codes = np.moveaxis(matrix.astype(np.intp, copy=False), -1, 0)
        return codes[0] if self.width == 1 else np.ravel_multi_index(tuple(codes), self.levels.tolist())


def _has_other_axes(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Flat rows fit any shape of their size, but an image with its axes in another order would be scrambled."""
    axes, wanted_axes = ([size for size in sizes if size > 1] for sizes in (shape, wanted))
    return min(len(axes), len(wanted_axes)) > 1 and axes != wanted_axes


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


def _decode(space: spaces.Space[Any], parts: Iterator[Encoded]) -> Batch:
    if isinstance(space, spaces.Dict):
        return {key: _decode(part, parts) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_decode(part, parts) for part in space.spaces)
    return decode_leaf(space, next(parts))
