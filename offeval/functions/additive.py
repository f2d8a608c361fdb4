"""q(s, a) = u(s) + c(a): a class that pools what each state and each action is worth over all their rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from offeval.arrays import Encoded
from offeval.functions.features import FeatureMap, Matrix
from offeval.policies import WeightedActions
from offeval.problem import States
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
        state = states.keep(self, lambda: _numbers(self.states, states.matrix))
        action = _numbers(self.actions, choices.actions.reshape(-1, choices.actions.shape[2]))
        action = np.broadcast_to(action.reshape(choices.actions.shape[:2]), choices.weights.shape)
        columns = np.column_stack([state, self.unseen_state + 1 + action]).ravel()
        weights = np.pad(choices.weights, ((0, 0), (1, 0)), constant_values=1).ravel()
        row_ends = np.arange(0, len(columns) + 1, choices.choices + 1)
        return sparse.csr_array((weights, columns, row_ends), shape=(len(states), self.size))


def _numbers(index: RowIndex, matrix: Encoded) -> np.ndarray:
    """As `find`, but an unseen row takes the number after the last."""
    return index.find(matrix) % (len(index) + 1)
