"""The last layers of trained networks, as a feature map."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from offeval.arrays import Encoded, Floats, slices
from offeval.devices import Array, on_device
from offeval.functions.features import FeatureMap
from offeval.functions.neural.network import Network
from offeval.functions.pair_functions import LinearFunction, PairFunction
from offeval.functions.tabular import PairIndicators, logged_pairs
from offeval.policies import WeightedActions
from offeval.problem import Problem, States

CONSTANT = 30.0
"""The constant feature is large, so that the level of a function costs next to nothing in its norm."""
FEW_PAIRS = 16
LEAST_SINGULAR_VALUE = 0.01
"""Of features that count as independent."""


@dataclass(frozen=True)
class Training:
    """How the training of q's network went."""

    backups: int
    drift: float
    """How far the network's own value moved over the last backups."""
    spread: float
    """The size of q's variation over the log."""
    optimism: float
    """The size of the Bellman errors on rows that training never saw, over that on all rows; at least 1."""


@dataclass(frozen=True, eq=False)
class NeuralFeatures(FeatureMap):
    """The last feature is constant."""

    networks: tuple[Network, ...]
    training: Training
    table_axes: Floats | None = None
    """Where the features give each logged pair a free value: the directions that those pairs span."""
    head: Floats | None = None
    """(features, steps): the network's own last layer, which gives q − prior. None in the features of w."""
    prior: PairFunction | None = None

    needs_regularising: ClassVar[bool] = True

    @property
    def size(self) -> int:
        return sum(network.size for network in self.networks) + 1

    @property
    def width(self) -> int:
        return max(self.size, self.networks[0].architecture.states.size)

    @property
    def basis(self) -> Floats | None:
        return self.table_axes

    @property
    def is_table(self) -> bool:
        """If so, the solve is exact on the log, and owes nothing to the training."""
        return self.table_axes is not None

    @cached_property
    def own_q(self) -> PairFunction | None:
        return None if self.head is None else LinearFunction(self._whole, self.head, self.prior)

    @property
    def _whole(self) -> "NeuralFeatures":
        return replace(self, table_axes=None) if self.is_table else self

    def expected(self, states: States, choices: WeightedActions) -> Array:
        parts = slices(len(states), self.width * choices.choices)
        features = np.concatenate([choices[part].expect(self._values, states.matrix[part]) for part in parts])
        return on_device(features, states.device)

    def _values(self, states: Encoded, actions: Encoded) -> Floats:
        return last_layers(self.networks, states, actions)


def last_layers(networks: tuple[Network, ...], states: Encoded, actions: Encoded) -> Floats:
    constant = np.full((len(states), 1), CONSTANT, np.float32)
    return np.hstack([*(network.features(states, actions) for network in networks), constant])


def table_axes(problem: Problem, network: Network) -> Floats | None:
    """None, unless the log has so few distinct pairs that their features are linearly independent."""
    rows, few = problem.rows, problem.sample.rows[: 4 * network.size]
    if PairIndicators.of(few.states, few.actions).size > network.size or logged_pairs(problem).size > network.size:
        return None
    pairs, data = logged_pairs(problem).size, problem.data
    is_finite = data.observation_schema.is_finite and data.action_schema.is_finite
    if not is_finite and pairs > max(FEW_PAIRS, len(rows) / 2):
        return None  # points that seldom repeat must be smoothed, not interpolated
    firsts = np.unique(logged_pairs(problem).at(rows.states, rows.actions).indices, return_index=True)[1]
    features = last_layers((network,), rows.states[firsts], rows.actions[firsts]).astype(np.float64)
    _, sizes, axes = np.linalg.svd(features, full_matrices=False)
    return axes.T if sizes[-1] > LEAST_SINGULAR_VALUE else None
