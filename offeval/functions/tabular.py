"""One free value for each logged pair."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from offeval.arrays import Encoded, Ints
from offeval.functions.features import FeatureMap, FunctionClass, Matrix
from offeval.policies import WeightedActions
from offeval.problem import Problem, States, Target
from offeval.spaces import RowIndex

LARGEST_LOOKUP = 2**24
MOST_LONE_STATES = 0.1


@dataclass(frozen=True)
class Tabular(FunctionClass):
    """A table over the pairs that the log holds. A pair that it lacks has no feature, and stays at the prior."""

    def fit(self, target: Target) -> FeatureMap:
        return logged_pairs(target.problem)


def has_named_states(problem: Problem) -> bool:
    """Whether actions are discrete and a state is a bare label, which says nothing of its likeness to others."""
    observations = problem.data.observation_schema
    return observations.is_finite and observations.width == 1 and problem.data.action_schema.is_finite


def suits_a_table(problem: Problem) -> bool:
    """Whether actions are discrete, and states are named or, whatever their space, nearly all occur again."""

    def compute() -> bool:
        states = problem.rows.states
        counts = np.bincount(RowIndex.of(states).find(states))
        return bool(np.sum(counts == 1) <= MOST_LONE_STATES * len(states))

    is_discrete = problem.data.action_schema.is_finite
    return has_named_states(problem) or (is_discrete and problem.shared("repeating states", compute))


def logged_pairs(problem: Problem) -> "PairIndicators":
    return problem.shared("logged pairs", lambda: PairIndicators.of(problem.rows.states, problem.rows.actions))


def reached_pairs(target: Target) -> "PairIndicators":
    """The logged pairs, and those that the target takes at a start or after a logged row."""

    def compute() -> PairIndicators:
        rows, starts = target.problem.rows, target.problem.starts
        states, actions = [rows.states], [rows.actions]
        for visited, choices in ((starts.states, target.start_actions), (rows.next_states, target.next_actions)):
            places, columns = np.nonzero(choices.weights)
            states.append(visited[places])
            actions.append(choices.per_state[places, columns])
        return PairIndicators.of(np.concatenate(states), np.concatenate(actions))

    return target.shared("reached pairs", compute)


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
        return PairIndicators(state_index, action_index, np.unique(cells))

    @property
    def size(self) -> int:
        return len(self.cells)

    def numbers(self, states: States, choices: WeightedActions) -> Ints:
        """(states, choices): the number of each pair, or -1 where the log lacks it."""
        state = states.keep(self, lambda: self.states.find(states.matrix))[:, None]
        action = self.actions.find(choices.actions.reshape(-1, choices.actions.shape[2]))
        action = action.reshape(choices.actions.shape[:2])
        if self._lookup is not None:
            return self._lookup[state, action]
        found = RowIndex(self.cells[:, None]).find((state * len(self.actions) + action).reshape(-1, 1))
        return np.where((state < 0) | (action < 0), -1, found.reshape(choices.weights.shape))

    def expected(self, states: States, choices: WeightedActions) -> Matrix:
        numbers = self.numbers(states, choices)
        weights = np.where(numbers < 0, 0.0, choices.weights)
        row_ends = np.arange(0, numbers.size + 1, choices.choices)
        return sparse.csr_array((weights.ravel(), numbers.clip(0).ravel(), row_ends), shape=(len(states), self.size))

    @cached_property
    def _lookup(self) -> Ints | None:
        """Pair numbers by state and action number, where they fit. The last row and column answer for -1."""
        if len(self.states) * len(self.actions) > LARGEST_LOOKUP:
            return None
        table = np.full((len(self.states) + 1, len(self.actions) + 1), -1, np.int32)
        table[np.divmod(self.cells, len(self.actions))] = np.arange(self.size)
        return table
