"""Blocks of rows, which keep what is costly to compute from them for the next policy."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np

from offeval.arrays import Encoded, Floats, Ints
from offeval.data.rows import Transitions
from offeval.devices import Array, library_of
from offeval.problem.memory import Workspace


@dataclass(frozen=True, eq=False)
class States:
    """Encoded states, with a place to keep arrays that were derived from them."""

    matrix: Encoded
    workspace: Workspace = field(default_factory=Workspace)
    following: "States | None" = None
    """Where each of these led, if they are a block's logged states."""
    _kept: dict[Hashable, Array] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def device(self) -> str:
        return self.workspace.device

    def keep(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        if (array := self._kept.get(key)) is None:
            self.workspace.keep(self._kept, key, array := compute())
        return array

    def by_row(self, key: Hashable, compute: Callable[[Encoded], Array]) -> Array:
        """A costly row for each state. Along an episode, the row of the state that followed the one before serves."""
        if self.following is None:
            return self.keep(key, lambda: compute(self.matrix))
        later = self.following.by_row(key, compute)
        is_new = np.r_[True, (self.matrix[1:] != self.following.matrix[:-1]).any(axis=1)]
        rows = library_of(later).roll(later, 1, 0)
        rows[np.flatnonzero(is_new)] = compute(self.matrix[is_new])
        return rows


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
