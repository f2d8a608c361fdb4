"""Finding rows of a matrix among a known set of distinct rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Encoded, Ints


@dataclass(frozen=True, eq=False)
class RowIndex:
    """Numbers the distinct rows of a matrix. Build it with `RowIndex.of`."""

    rows: Encoded

    @staticmethod
    def of(matrix: Encoded) -> "RowIndex":
        if matrix.shape[1] == 1:
            return RowIndex(distinct(matrix[:, 0])[:, None])
        return RowIndex(matrix[np.unique(_keys(matrix), return_index=True)[1]])

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, matrix: Encoded) -> Ints:
        """The number of each row, or -1 where it is not in the index."""
        keys = _keys(matrix)
        if keys.dtype == np.intp and self._by_code is not None:
            return self._by_code[keys.clip(-1, len(self._by_code) - 1)]
        places = np.minimum(np.searchsorted(self._sorted_keys, keys), len(self) - 1)
        return np.where(self._sorted_keys[places] == keys, places, -1)

    @cached_property
    def _sorted_keys(self) -> NDArray[Any]:
        return _keys(self.rows)

    @cached_property
    def _by_code(self) -> Ints | None:
        """Small codes are looked up, many times faster than by a search. The last entry answers for all others."""
        codes = self._sorted_keys
        if not _are_small_codes(codes):
            return None
        numbers = np.full(int(codes[-1]) + 2, -1)
        numbers[codes] = np.arange(len(codes))
        return numbers


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """`np.unique` of a vector, in one pass where it holds small codes."""
    if values.dtype.kind in "US":  # only for text is hashing quicker than sorting
        return np.unique(values)
    if not _are_small_codes(values):
        ordered = np.sort(values)
        return ordered[np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)]]
    is_seen = np.zeros(int(values.max()) + 1, bool)
    is_seen[values] = True
    return np.flatnonzero(is_seen)


def _are_small_codes(values: NDArray[Any]) -> bool:
    return bool(values.dtype == np.intp and len(values) and values.min() >= 0 and values.max() < 8 * len(values) + 1024)


def _keys(matrix: Encoded) -> NDArray[Any]:
    """One sortable key a row: the value itself, or a 64-bit hash, which sorts far faster than whole rows."""
    if matrix.shape[1] == 1:
        return matrix[:, 0]
    keys = np.zeros(len(matrix), np.uint64)
    for column in matrix.T:
        keys ^= (column.astype(np.float64) + 0.0).view(np.uint64)  # adding 0.0 turns -0.0 into 0.0
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # the SplitMix64 finaliser
            keys ^= keys >> np.uint64(31)
            keys *= np.uint64(multiplier)
        keys += np.uint64(0x9E3779B97F4A7C15)
    return keys
