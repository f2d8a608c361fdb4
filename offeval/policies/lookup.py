"""Policies that answer by finding the observation among the logged ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Batch, Encoded, Floats, Ints, slices
from offeval.errors import PolicyError
from offeval.policies.outputs import Outputs
from offeval.policies.policy import DeterministicPolicy, FinitePolicy
from offeval.spaces import RowIndex, Schema, take


class NoRowError(PolicyError):
    """A target that is written in the log was asked about an observation at which the log has no row."""


@dataclass(frozen=True, eq=False)
class Lookup:
    """Numbers the distinct observations at which the log holds a row."""

    schema: Schema
    index: RowIndex
    endings: RowIndex
    """Observations that only ever end an episode. No action follows them, so any answer will do."""
    nearest: bool

    @staticmethod
    def of(schema: Schema, logged: Any, starts: Encoded, nearest: bool) -> "Lookup":
        following = _rounded(schema, logged.next_states)
        acted_at = RowIndex.of(np.concatenate([following[~logged.terminated], _rounded(schema, starts)]))
        ended = following[logged.terminated]
        endings = RowIndex.of(ended[acted_at.find(ended) < 0])
        return Lookup(schema, RowIndex.of(_rounded(schema, logged.states)), endings, nearest)

    def find(self, observations: Batch) -> Ints:
        states = _rounded(self.schema, self.schema.encode(observations))
        places = self.index.find(states)
        lacking = np.flatnonzero(places < 0)
        places[lacking] = 0
        if len(self.endings):
            lacking = lacking[self.endings.find(states[lacking]) < 0]
        if len(lacking) and not self.nearest:
            raise NoRowError(
                "The target is given as columns of the log, and no row has the observation "
                f"{take(observations, lacking[0])!s:.80}. Give the target as a function, or let the nearest logged "
                "observation answer with nearest=True (on the command line, add ,nearest)."
            )
        if len(lacking):
            places[lacking] = self._nearest(states[lacking])
        return places

    def _nearest(self, states: Encoded) -> Ints:
        """By standardised distance; a different category counts as two standard deviations."""
        is_real = self.schema.levels == 0
        if not is_real.any() and self.schema.width == 1:
            raise PolicyError("Observations are categories, so none is nearest. Give the target as a table.")
        centre, scale, known = self._standardised
        places, half_norms = np.empty(len(states), np.intp), (known**2).sum(axis=1) / 2
        for rows in slices(len(states), len(known)):
            half_distances = half_norms - (states[rows][:, is_real] - centre) / scale @ known.T
            for column in np.flatnonzero(~is_real):
                half_distances += 2 * (states[rows, column, None] != self.index.rows[:, column])
            places[rows] = half_distances.argmin(axis=1)
        return places

    @cached_property
    def _standardised(self) -> tuple[Floats, Floats, Floats]:
        reals = self.index.rows[:, self.schema.levels == 0].astype(float)
        centre, spread = reals.mean(axis=0), reals.std(axis=0)
        scale = np.where(spread > 0, spread, 1)
        return centre, scale, (reals - centre) / scale


def _rounded(schema: Schema, states: Encoded) -> Encoded:
    """States at the precision of their space, which is how a policy is shown them."""
    return schema.encode(schema.decode(states))


@dataclass(frozen=True, eq=False)
class LoggedActionPolicy(DeterministicPolicy):
    lookup: Lookup
    actions: Batch

    @property
    def is_known_everywhere(self) -> bool:
        return False

    def act(self, observations: Batch) -> Batch:
        return take(self.actions, self.lookup.find(observations))


@dataclass(frozen=True, eq=False)
class LoggedProbsPolicy(FinitePolicy):
    lookup: Lookup
    table: Floats
    outputs: Outputs

    @property
    def is_known_everywhere(self) -> bool:
        return False

    def raw_probs(self, observations: Batch) -> ArrayLike:
        return self.outputs.spreading(self._actions)(self.table[self.lookup.find(observations)])
