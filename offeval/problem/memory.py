"""Keeping what is costly to compute, within a budget."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from offeval.devices import CPU, Array

T = TypeVar("T")

CACHE_BYTES = 2**30
PASSING_ARRAYS = 4


class Memo(dict[Hashable, Any]):
    """Called with a key and a way to compute its value, it computes that only once."""

    def __call__(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self:
            self.setdefault(key, compute())  # of two threads that race here, both go on with one answer
        return self[key]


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
class Workspace:
    """The device on which arrays are derived from states, and the room to keep them."""

    device: str = CPU
    allowance: Allowance = field(default_factory=Allowance)
    _passing: deque[tuple[dict[Hashable, Array], Hashable]] = field(default_factory=deque, init=False, repr=False)

    def keep(self, store: dict[Hashable, Array], key: Hashable, array: Array) -> None:
        """Past the allowance only the latest few arrays stay, which is enough for all the work on one block."""
        store[key] = array
        if not self.allowance.grants(_bytes_of(array)):
            self._passing.append((store, key))
            if len(self._passing) > PASSING_ARRAYS:
                oldest_store, oldest_key = self._passing.popleft()
                oldest_store.pop(oldest_key, None)


def _bytes_of(array: Array) -> int:
    # A sparse entry comes with its index, and as a rule with a row of its own.
    return array.nnz * (array.dtype.itemsize + 16) if hasattr(array, "nnz") else array.nbytes
