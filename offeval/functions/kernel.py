"""Smooth functions: Nyström features of a Matérn kernel on states times a Gaussian kernel on actions."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from offeval.arrays import Encoded, Floats
from offeval.devices import CPU, Array, library_of, tiles
from offeval.errors import SettingError, check_count
from offeval.functions.centres import candidate_rows, spread_out
from offeval.functions.distances import scaled_squared_distances
from offeval.functions.embedding import Embedding
from offeval.functions.features import FeatureMap, FunctionClass, product
from offeval.functions.tabular import suits_a_table
from offeval.policies import WeightedActions
from offeval.problem import States, Target

CENTRES_BY_EFFORT = {"quick": 300, "default": 700, "thorough": 1600}
MOST_CENTRES = 8192
MOST_COLUMNS = 2**15
CANDIDATES_PER_CENTRE = 8
STATE_BANDWIDTH = 2.5
ACTION_BANDWIDTH = 3.0
"""Both in units of the log's own spread. They are wide: a Matérn kernel can still bend sharply."""
CATEGORY_BANDWIDTH = 6.0
DECORRELATION = 0.5
CONSTANT = 1000.0
"""The constant feature is large, so that the level of a function costs next to nothing in its norm."""
SMALLEST_EIGENVALUE = 1e-5
"""Below this, a direction of the kernel matrix is lost in the rounding of single precision."""


@dataclass(frozen=True)
class Kernel(FunctionClass):
    """Kernel functions on `centres` logged pairs. `bandwidth` multiplies the one read off the log's spread."""

    centres: int | None = None
    bandwidth: float = 1.0

    def __post_init__(self) -> None:
        if self.centres is not None:
            check_count(self.centres, "centres", most=MOST_CENTRES)
        if not 0 < self.bandwidth < np.inf:
            raise SettingError(f"bandwidth must be a positive number, not {self.bandwidth}.")

    def fit(self, target: Target) -> FeatureMap:
        problem, data = target.problem, target.problem.data
        if data.observation_schema.width > MOST_COLUMNS:
            raise SettingError(
                f"Observations have {data.observation_schema.width:,} values; a kernel takes {MOST_COLUMNS:,} at most. "
                "Scale them down, or use MinimaxQ(Neural())."
            )
        count = self.centres or CENTRES_BY_EFFORT[problem.effort]
        sample = problem.rows[candidate_rows(problem, max(4096, CANDIDATES_PER_CENTRE * count))]
        states = Embedding.fit(data.observation_schema, sample.states, DECORRELATION)
        actions = Embedding.fit(data.action_schema, sample.actions)
        action_bandwidth = CATEGORY_BANDWIDTH if data.action_schema.is_finite else ACTION_BANDWIDTH
        state_scale = float(1 / (self.bandwidth * STATE_BANDWIDTH * np.sqrt(states.columns)))
        action_scale = float(1 / (self.bandwidth * action_bandwidth * np.sqrt(actions.columns)))
        state_points, action_points = states(sample.states) * state_scale, actions(sample.actions) * action_scale
        if problem.folds > 1 and data.action_schema.is_finite and not suits_a_table(problem):
            # A centre on a held-out row's own action would tell the fit of that action, and bias cross-fitting.
            action_points = problem.rng("kernel actions").permutation(action_points)
        chosen = spread_out(np.hstack([state_points, action_points]), count, problem.rng("kernel centres"))
        state_centres, action_centres = state_points[chosen], action_points[chosen]
        precise_states, precise_actions = state_centres.astype(float), action_centres.astype(float)
        gram = _matern(precise_states, precise_states) * _gaussian(precise_actions, precise_actions)
        return KernelFeatures(
            states, actions, state_scale, action_scale, state_centres, action_centres, _orthonormalise(gram)
        )


@dataclass(frozen=True, eq=False)
class KernelFeatures(FeatureMap):
    """The product form lets one state factor serve every action and every policy. The last feature is constant."""

    state_embedding: Embedding
    action_embedding: Embedding
    state_scale: float
    action_scale: float
    state_centres: Floats
    action_centres: Floats
    orthonormaliser: Floats

    needs_regularising: ClassVar[bool] = True

    @property
    def size(self) -> int:
        return len(self.state_centres) + 1

    @property
    def basis(self) -> Floats:
        return self.orthonormaliser

    def expected(self, states: States, choices: WeightedActions) -> Array:
        features = choices.average(lambda actions: self._action_factor(actions, states.device))
        features *= self._state_factor(states)
        features[:, -1] = 1
        return features

    def combined(self, states: States, choices: WeightedActions, coefficients: Floats) -> Floats:
        if not choices.is_shared or coefficients.shape[1] > 1:
            return super().combined(states, choices, coefficients)
        values = self.on_grid(states, choices.actions[0], self.raw_coefficients(coefficients)[:, 0])
        return np.einsum("ij,ij->i", values, choices.weights)[:, None]

    def on_grid(self, states: States, actions: Encoded, raw_coefficients: Floats) -> Floats:
        """(states, actions): one function of these features at every pair of the two."""
        by_action = self._action_factor(actions, CPU) * raw_coefficients
        by_action[:, -1] = 0
        return product(self._state_factor(states), by_action.T) + raw_coefficients[-1]

    def _state_factor(self, states: States) -> Array:
        def compute(matrix: Encoded) -> Array:
            points = self.state_embedding(matrix) * self.state_scale
            return _matern(points, _with_spare_row(self.state_centres), states.device)

        return states.by_row(self, compute)

    def _action_factor(self, actions: Encoded, device: str) -> Array:
        points = self.action_embedding(actions) * self.action_scale
        return _gaussian(points, _with_spare_row(self.action_centres), device)


def _with_spare_row(centres: Floats) -> Floats:
    """Makes room for the constant feature without a copy of the much larger result."""
    return np.vstack([centres, centres[:1]])


def _matern(points: Floats, centres: Floats, device: str = CPU) -> Array:
    """Matérn 3/2: (1 + r) exp(−r), where r is √3 times the distance."""
    values = scaled_squared_distances(points, centres, 3.0, device)
    library = library_of(values)
    for tile in tiles(values):
        library.sqrt(library.abs(tile, out=tile), out=tile)
        decay = library.exp(-tile)
        tile += 1
        tile *= decay
    return values


def _gaussian(points: Floats, centres: Floats, device: str = CPU) -> Array:
    exponents = scaled_squared_distances(points, centres, -0.5, device)
    return library_of(exponents).exp(exponents, out=exponents)


def _orthonormalise(gram: Floats) -> Floats:
    eigenvalues, vectors = np.linalg.eigh(gram)
    is_kept = eigenvalues > SMALLEST_EIGENVALUE
    basis = np.pad(vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]), ((0, 1), (0, 1)))
    basis[-1, -1] = CONSTANT
    return basis
