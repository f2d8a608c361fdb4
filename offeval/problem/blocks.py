"""Blocks of rows, which keep what is costly to compute from them for the next policy."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from offeval.arrays import Encoded, Floats, Ints
from offeval.data.rows import Transitions
from offeval.devices import Array
from offeval.problem.memory import Workspace


@dataclass(frozen=True, eq=False)
class States:
    """Encoded states, with a place to keep arrays that were derived from them."""

    matrix: Encoded
    workspace: Workspace = field(default_factory=Workspace)
    kept: dict[Hashable, Array] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def device(self) -> str:
        return self.workspace.device

    def keep(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        if (array := self.kept.get(key)) is None:
            self.workspace.keep(self.kept, key, array := compute())
        return array

    def afresh(self) -> "States":
        """The same states on the same device, for work whose by-products nothing will read again."""
        return States(self.matrix, Workspace(self.device))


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
    log_rows: int
    """The size of the whole log, which tells whether what is made from all its blocks can be kept."""
