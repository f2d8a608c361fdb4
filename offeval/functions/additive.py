"""q(s, a) = u(s) + c(a): a class that pools what each state and each action is worth over all their rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from offeval.arrays import Encoded, Floats, Ints
from offeval.functions.features import FeatureMap, Matrix
from offeval.policies import WeightedActions
from offeval.problem import Block, States
from offeval.spaces import RowIndex


@dataclass(frozen=True, eq=False)
class StateAndActionIndicators(FeatureMap):
    """One feature for each logged state, one for all other states, and likewise for actions."""

    states: RowIndex
    actions: RowIndex

    is_sparse: ClassVar[bool] = True

    @property
    def size(self) -> int:
        return len(self.states) + len(self.actions) + 2

    @property
    def unseen_state(self) -> int:
        return len(self.states)

    @property
    def unseen_action(self) -> int:
        return self.size - 1

    def expected(self, states: States, choices: WeightedActions) -> Matrix:
        action = self._action_places(choices.actions.reshape(-1, choices.actions.shape[2]))
        columns, weights = (np.empty((len(states), choices.choices + 1), kind) for kind in (np.int32, float))
        columns[:, 0], columns[:, 1:] = self._state_places(states), action.reshape(choices.actions.shape[:2])
        weights[:, 0], weights[:, 1:] = 1, choices.weights
        row_ends = np.arange(0, columns.size + 1, choices.choices + 1, dtype=np.int32)
        return sparse.csr_array((weights.ravel(), columns.ravel(), row_ends), shape=(len(states), self.size))

    def combined(self, states: States, choices: WeightedActions, coefficients: Floats) -> Floats:
        of_actions = choices.average(lambda actions: coefficients.take(self._action_places(actions), axis=0))
        return coefficients.take(self._state_places(states), axis=0) + of_actions

    def logged_combined(self, block: Block, coefficients: Floats) -> Floats:
        return self.combined(block.states, WeightedActions.certain(block.rows.actions), coefficients)

    def _state_places(self, states: States) -> Ints:
        return states.keep(self, lambda: _numbers(self.states, states.matrix).astype(np.int32))

    def _action_places(self, actions: Encoded) -> Ints:
        return self.unseen_state + 1 + _numbers(self.actions, actions)


def _numbers(index: RowIndex, matrix: Encoded) -> Ints:
    """As `find`, but an unseen row takes the number after the last."""
    numbers = index.find(matrix)
    return np.where(numbers < 0, len(index), numbers)
