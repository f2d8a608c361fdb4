"""What a policy hands to an estimator: for each state, actions and their weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from offeval.arrays import Bools, Encoded, Floats, draw_columns
from offeval.devices import Array, beside, precise_product
from offeval.spaces import Schema


@dataclass(frozen=True, eq=False)
class WeightedActions:
    """Every action with its probability, or samples with equal weights: estimators treat both alike."""

    actions: Encoded
    """(states, choices, action columns); the first size is 1 where all states share their choices."""
    weights: Floats
    """(states, choices); each row sums to 1."""

    @staticmethod
    def certain(actions: Encoded) -> "WeightedActions":
        """One action for each state."""
        return WeightedActions(actions[:, None, :], np.ones((len(actions), 1)))

    @staticmethod
    def equal(samples: Encoded) -> "WeightedActions":
        """The same number of draws for each state, as (states, draws, action columns)."""
        return WeightedActions(samples, np.full(samples.shape[:2], 1 / samples.shape[1]))

    @staticmethod
    def over_all(schema: Schema, probs: Floats) -> "WeightedActions":
        """Every action of a finite space, in the space's order."""
        return WeightedActions(schema.members()[None], probs)

    @property
    def choices(self) -> int:
        return self.weights.shape[1]

    @property
    def is_shared(self) -> bool:
        return len(self.actions) == 1

    @property
    def per_state(self) -> Encoded:
        """The actions with one row for each state, whether shared or not."""
        return np.broadcast_to(self.actions, (*self.weights.shape, self.actions.shape[2]))

    @property
    def nbytes(self) -> int:
        return self.actions.nbytes + self.weights.nbytes

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Any) -> "WeightedActions":
        return WeightedActions(self.actions if self.is_shared else self.actions[rows], self.weights[rows])

    def average(self, function: Callable[[Encoded], Array]) -> Array:
        """E f(a) for each state, where f gives one row for each action."""
        values = function(self.actions.reshape(-1, self.actions.shape[2]))
        weights = beside(self.weights, values)
        if self.is_shared:
            return precise_product(weights, values)
        if self.choices == 1:
            return values
        return precise_product(weights[:, None, :], values.reshape(len(self), self.choices, -1))[:, 0]

    def expect(self, function: Callable[[Encoded, Encoded], Any], states: Encoded) -> Any:
        """E f(s, a) for each state, where f gives one row, dense or sparse, for each pair."""
        if self.choices == 1:
            return function(states, self.per_state[:, 0])
        rows, columns = np.nonzero(self.weights)
        values = function(states[rows], self.per_state[rows, columns])
        weights = self.weights[rows, columns].astype(values.dtype)
        row_ends = np.r_[0, np.count_nonzero(self.weights, axis=1).cumsum()]
        return sparse.csr_array((weights, np.arange(len(rows)), row_ends), shape=(len(self), len(rows))) @ values

    def draw(self, rng: np.random.Generator) -> Encoded:
        """One action for each state."""
        return self.per_state[np.arange(len(self)), draw_columns(self.weights, rng)]

    def probs(self, schema: Schema) -> Floats:
        """(states, actions): the probability of each action of a finite space."""
        cells = np.arange(len(self))[:, None] * schema.size + schema.indices(self.actions)
        totals = np.bincount(cells.ravel(), self.weights.ravel(), len(self) * schema.size)
        return totals.astype(float, copy=False).reshape(len(self), schema.size)

    def allowed_by(self, masks: Bools, schema: Schema) -> "WeightedActions":
        """Share the weight of forbidden actions among the rest. A state with nothing left stays as it is."""
        kept = self.weights * np.take_along_axis(masks, schema.indices(self.per_state), axis=1)
        totals = kept.sum(axis=1, keepdims=True)
        return WeightedActions(self.actions, np.divide(kept, totals, out=self.weights.copy(), where=totals > 0))
