"""One free value for each logged pair."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from offeval.arrays import Encoded, Ints, add_up
from offeval.functions.features import FeatureMap, FunctionClass, Matrix
from offeval.policies import WeightedActions
from offeval.problem import Problem, States, Target
from offeval.spaces import RowIndex
from offeval.spaces.index import distinct

LARGEST_LOOKUP = 2**24
MOST_LONE_STATES = 0.1
MOST_NAMED_POINTS = 4


@dataclass(frozen=True)
class Tabular(FunctionClass):
    """A table over the pairs that the log holds. A pair that it lacks has no feature, and stays at the prior."""

    def fit(self, target: Target) -> FeatureMap:
        return logged_pairs(target.problem)


def has_named_states(problem: Problem) -> bool:
    """Whether actions are discrete and states are bare labels, or so few that their numbers can only be names."""
    observations = problem.data.observation_schema
    if not problem.data.action_schema.is_finite:
        return False
    if observations.is_finite and observations.width == 1:
        return True
    return len(counts := _state_counts(problem)) <= MOST_NAMED_POINTS and counts.min() > 1


def suits_a_table(problem: Problem) -> bool:
    """Whether actions are discrete, and states are named or, whatever their space, nearly all occur again."""
    if not problem.data.action_schema.is_finite:
        return False
    return has_named_states(problem) or bool(
        np.sum(_state_counts(problem) == 1) <= MOST_LONE_STATES * len(problem.rows)
    )


def _state_counts(problem: Problem) -> Ints:
    states = problem.rows.states
    return problem.shared("state counts", lambda: np.bincount(RowIndex.of(states).find(states)))


def logged_pairs(problem: Problem) -> "PairIndicators":
    return problem.shared("logged pairs", lambda: add_up(problem.over_shards(_logged_in)))


def reached_pairs(target: Target) -> "PairIndicators":
    """The logged pairs, and those that the target takes at a start or after a logged row."""

    def compute() -> PairIndicators:
        at_starts = _taken(target.problem.starts.states, target.start_actions)
        return logged_pairs(target.problem) + at_starts + add_up(target.over_shards(_following_in))

    return target.shared("reached pairs", compute)


def _logged_in(shard: Problem) -> "PairIndicators":
    return PairIndicators.of(shard.rows.states, shard.rows.actions)


def _following_in(shard: Target) -> "PairIndicators":
    return _taken(shard.problem.rows.next_states, shard.next_actions)


def _taken(states: Encoded, choices: WeightedActions) -> "PairIndicators":
    places, columns = np.nonzero(choices.weights)
    return PairIndicators.of(states[places], choices.per_state[places, columns])


@dataclass(frozen=True, eq=False)
class PairIndicators(FeatureMap):
    states: RowIndex
    actions: RowIndex
    cells: Ints
    """The logged pairs, in order, each as state number × actions + action number."""

    is_sparse: ClassVar[bool] = True

    @staticmethod
    def of(states: Encoded, actions: Encoded) -> "PairIndicators":
        state_index, action_index = RowIndex.of(states), RowIndex.of(actions)
        cells = state_index.find(states) * len(action_index) + action_index.find(actions)
        return PairIndicators(state_index, action_index, distinct(cells))

    def __add__(self, other: "PairIndicators") -> "PairIndicators":
        """The pairs of either."""
        return PairIndicators.of(*map(np.concatenate, zip(self.pairs(), other.pairs(), strict=True)))

    @property
    def size(self) -> int:
        return len(self.cells)

    def numbers(self, states: States, choices: WeightedActions) -> Ints:
        """(states, choices): the number of each pair, or -1 where the log lacks it."""
        state = states.keep(self, lambda: self.states.find(states.matrix))[:, None]
        action = self.actions.find(choices.actions.reshape(-1, choices.actions.shape[2]))
        action = action.reshape(choices.actions.shape[:2])
        if self._lookup is not None:
            # Whole rows are taken several times as fast as single cells.
            is_whole = choices.is_shared and 2 * choices.choices >= len(self.actions)
            return (
                self._lookup.take(state[:, 0], axis=0).take(action[0], axis=1)
                if is_whole
                else self._lookup[state, action]
            )
        found = self._cell_index.find((state * len(self.actions) + action).reshape(-1, 1))
        return np.where((state < 0) | (action < 0), -1, found.reshape(choices.weights.shape))

    def expected(self, states: States, choices: WeightedActions) -> Matrix:
        numbers = self.numbers(states, choices)
        weights = np.where(numbers < 0, 0.0, choices.weights)
        row_ends = np.arange(0, numbers.size + 1, choices.choices, dtype=numbers.dtype)
        return sparse.csr_array((weights.ravel(), numbers.clip(0).ravel(), row_ends), shape=(len(states), self.size))

    def pairs(self) -> tuple[Encoded, Encoded]:
        """The state and the action of each feature."""
        states, actions = np.divmod(self.cells, len(self.actions))
        return self.states.rows[states], self.actions.rows[actions]

    @cached_property
    def _cell_index(self) -> RowIndex:
        return RowIndex(self.cells[:, None])

    @cached_property
    def _lookup(self) -> Ints | None:
        """Pair numbers by state and action number, where they fit. The last row and column answer for -1."""
        if len(self.states) * len(self.actions) > LARGEST_LOOKUP:
            return None
        table = np.full((len(self.states) + 1, len(self.actions) + 1), -1, np.int32)
        table[np.divmod(self.cells, len(self.actions))] = np.arange(self.size)
        return table
