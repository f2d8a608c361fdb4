"""Blocks of rows, which keep what is costly to compute from them for the next policy."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from offeval.arrays import Encoded, Floats, Ints
from offeval.data.rows import Transitions

CACHE_BYTES = 2**30


@dataclass
class Allowance:
    """The memory that may still be filled with things that could also be computed again."""

    remaining: int = CACHE_BYTES

    def grants(self, size: int) -> bool:
        """Whether this many bytes are left. If so, they count as spent."""
        if size > self.remaining:
            return False
        self.remaining -= size
        return True


@dataclass(frozen=True, eq=False)
class States:
    """Encoded states, with a place to keep arrays that were derived from them."""

    matrix: Encoded
    allowance: Allowance = field(default_factory=Allowance)
    _kept: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.matrix)

    def keep(self, key: Hashable, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        if key in self._kept:
            return self._kept[key]
        array = compute()
        # A sparse entry comes with its index, and as a rule with a row of its own.
        if self.allowance.grants(array.size * (array.dtype.itemsize + 16 * hasattr(array, "nnz"))):
            self._kept[key] = array
        return array


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a problem, all of one fold."""

    span: slice | Ints
    """Their places in the problem's rows."""
    fold: int
    rows: Transitions
    states: States
    next_states: States
    discounts: Floats
    """γ, or 0 where the row terminates."""
