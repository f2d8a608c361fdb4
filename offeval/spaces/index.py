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
            return RowIndex(np.unique(matrix)[:, None])
        return RowIndex(matrix[np.unique(_keys(matrix), return_index=True)[1]])

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, matrix: Encoded) -> Ints:
        """The number of each row, or -1 where it is not in the index."""
        keys = _keys(matrix)
        places = np.minimum(np.searchsorted(self._sorted_keys, keys), len(self) - 1)
        return np.where(self._sorted_keys[places] == keys, places, -1)

    @cached_property
    def _sorted_keys(self) -> NDArray[Any]:
        return _keys(self.rows)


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
