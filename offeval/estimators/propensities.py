"""What the logging policy tends to do in a state, as a sample of the log has it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from offeval.arrays import Bools, Encoded, Floats, slices
from offeval.data.rows import Transitions
from offeval.estimators.action_regression import Features, feature_sets, fit_linear, fit_logistic
from offeval.problem import Problem
from offeval.spaces import Schema

MOST_ACTIONS = 1024
MOST_COLUMNS = 512
FEWEST_ROWS = 16
RARE = 0.02
"""An action with less than this share of a uniform chance counts as never taken in such a state."""
RESIDUAL_MARGIN = 0.25


@dataclass(frozen=True, eq=False)
class Habits:
    """Logits of discrete actions, or the mean of continuous ones with the range of their residuals."""

    schema: Schema
    features: Features
    coefficients: Floats
    residual_range: tuple[Floats, Floats] | None = None

    @staticmethod
    def of(problem: Problem) -> "Habits | None":
        """From the features that predict held-out actions best; None where the log is too small or too wide."""
        observations, actions, rows = problem.data.observation_schema, problem.data.action_schema, problem.sample.rows
        is_listed = actions.is_finite and actions.size <= MOST_ACTIONS
        if len(rows) < FEWEST_ROWS or observations.width > MOST_COLUMNS or (actions.levels.any() and not is_listed):
            return None

        def fit() -> Habits:
            rng, is_held_out = problem.rng("habits"), np.arange(len(rows)) % 4 == 0
            sets = feature_sets(observations, rows.states, rng)
            fits = [Habits._fit(actions, features, rows[~is_held_out]) for features in sets]
            return Habits._fit(actions, min(fits, key=lambda each: each._error(rows[is_held_out])).features, rows)

        return problem.shared("habits", fit)

    def probs(self, states: Encoded) -> Floats:
        return special.softmax(self._outputs(states), axis=1)

    def excludes(self, states: Encoded, actions: Encoded) -> Bools:
        """Actions that the logging policy would hardly take in these states, though it may in nearby ones."""
        if self.residual_range is None:
            return self.probs(states)[np.arange(len(states)), self.schema.indices(actions)] < RARE / self.schema.size
        residuals = actions - self._outputs(states)
        return np.asarray(((residuals < self.residual_range[0]) | (residuals > self.residual_range[1])).any(axis=1))

    @staticmethod
    def _fit(schema: Schema, features: Features, rows: Transitions) -> "Habits":
        if schema.is_finite:
            return Habits(schema, features, fit_logistic(schema, features, rows, masks=None))
        coefficients = fit_linear(features, rows)
        residuals = rows.actions - features(rows.states) @ coefficients
        margin = RESIDUAL_MARGIN * np.ptp(residuals, axis=0) + 0.01 * np.abs(rows.actions).max(axis=0)
        return Habits(schema, features, coefficients, (residuals.min(axis=0) - margin, residuals.max(axis=0) + margin))

    def _outputs(self, states: Encoded) -> Floats:
        parts = slices(len(states), sum(self.coefficients.shape))
        return np.concatenate([self.features(states[part]) @ self.coefficients for part in parts])

    def _error(self, rows: Transitions) -> float:
        if self.residual_range is not None:
            return float(np.mean((rows.actions - self._outputs(rows.states)) ** 2))
        log_probs = special.log_softmax(self._outputs(rows.states), axis=1)
        return -float(log_probs[np.arange(len(rows)), self.schema.indices(rows.actions)].mean())
