"""Combinations of features that the user supplies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from offeval.arrays import Batch, Encoded, Floats, slices
from offeval.errors import SettingError
from offeval.functions.features import FeatureMap, FunctionClass, Role
from offeval.policies import WeightedActions
from offeval.problem import States, Target
from offeval.spaces import Schema


@dataclass(frozen=True, eq=False)
class Linear(FunctionClass):
    """`features` maps n observations and n actions to an (n, d) matrix. No constant is added."""

    features: Callable[[Batch, Batch], ArrayLike]

    def feature_map(self, target: Target, role: Role) -> FeatureMap:
        # Keyed by identity, since a user's callable need not be hashable. The map keeps it alive.
        return target.problem.shared((Linear, id(self.features)), lambda: self.fit(target))

    def fit(self, target: Target) -> FeatureMap:
        data, first = target.problem.data, target.problem.rows[:2]
        probe = UserFeatures(self.features, data.observation_schema, data.action_schema, None)
        count = probe.values(first.states, first.actions).shape[1]
        return UserFeatures(self.features, data.observation_schema, data.action_schema, count)


@dataclass(frozen=True, eq=False)
class UserFeatures(FeatureMap):
    function: Callable[[Batch, Batch], ArrayLike]
    observation_schema: Schema
    action_schema: Schema
    count: int | None

    @property
    def size(self) -> int:
        return self.count or 0

    def expected(self, states: States, choices: WeightedActions) -> Floats:
        parts = slices(len(states), self.size * choices.choices)
        return np.concatenate([choices[part].expect(self.values, states.matrix[part]) for part in parts])

    def values(self, states: Encoded, actions: Encoded) -> Floats:
        answer = self.function(self.observation_schema.decode(states), self.action_schema.decode(actions))
        matrix = np.asarray(answer.toarray() if isinstance(answer, sparse.sparray | sparse.spmatrix) else answer, float)
        if matrix.ndim != 2 or not matrix.shape[1] or matrix.shape != (len(states), self.count or matrix.shape[1]):
            raise SettingError(
                f"Linear features must have one row for each pair and always the same columns; for {len(states)} "
                f"pairs they had shape {matrix.shape}."
            )
        if not np.isfinite(matrix).all():
            raise SettingError("Linear features must be finite, but they hold NaN or infinity.")
        return matrix
