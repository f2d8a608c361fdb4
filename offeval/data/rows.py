"""A log in encoded form: its transitions, its start states and the index of its episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from offeval.arrays import Bools, Encoded, Floats, Ints


@dataclass(frozen=True, eq=False)
class Columns:
    """Arrays of one length, indexed together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Any) -> Self:
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        return replace(self, **{name: array[rows] for name, array in columns.items() if array is not None})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The parts, end to end. A column that one of them lacks is left out."""
        columns = {column.name: [getattr(part, column.name) for part in parts] for column in fields(cls)}
        whole = {name: arrays for name, arrays in columns.items() if all(array is not None for array in arrays)}
        return cls(**dict.fromkeys(columns) | {name: np.concatenate(arrays) for name, arrays in whole.items()})


@dataclass(frozen=True, eq=False)
class Transitions(Columns):
    states: Encoded
    actions: Encoded
    rewards: Floats
    next_states: Encoded
    """Where the successor was not stored, the state itself stands in."""
    terminated: Bools
    weights: Floats
    """How much each row counts. It is 0 where the row cannot be used."""
    episodes: Ints
    """The number of each row's episode; a loose tuple is an episode of its own."""
    action_probs: Floats | None = None
    masks: Bools | None = None
    next_masks: Bools | None = None


@dataclass(frozen=True, eq=False)
class Starts(Columns):
    states: Encoded
    weights: Floats
    episodes: Ints | None
    """The episode that each start opens; None where the starts were supplied apart."""
    masks: Bools | None = None


@dataclass(frozen=True, eq=False)
class EpisodeIndex(Columns):
    lengths: Ints
    terminated: Bools
    has_final: Bools

    @property
    def first_rows(self) -> Ints:
        return self.lengths.cumsum() - self.lengths

    @property
    def last_rows(self) -> Ints:
        return self.lengths.cumsum() - 1

    @property
    def steps(self) -> Ints:
        """For each row, its step within its episode."""
        return np.arange(self.lengths.sum()) - self.first_rows.repeat(self.lengths)

    @property
    def lacks_successor(self) -> Bools:
        """Episodes that were cut without a final observation, so that their last row leads nowhere."""
        return ~self.terminated & ~self.has_final
