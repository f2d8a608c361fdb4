"""Regularisers that are not quadratic: a few Newton steps, each a closed-form solve on the same moments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Batch, Floats, slices
from offeval.data import Dataset
from offeval.errors import SettingError, SolveError
from offeval.estimators.matrices import dense
from offeval.estimators.measures import Pairs
from offeval.functions import FeatureMap
from offeval.functions.features import Matrix

Term: TypeAlias = Callable[[Floats, Batch, Batch], ArrayLike]

NEWTON_STEPS = 100
TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Regulariser:
    """A strongly convex f with its first two derivatives. Each takes (x, observations, actions), where x is the
    function less its prior, and gives one number for each pair. The default is ½x².
    """

    value: Term
    slope: Term
    curvature: Term


@dataclass(frozen=True, eq=False)
class RegulariserOnClass:
    """E f(φᵀx) under a measure, as a function of the coefficients x."""

    regulariser: Regulariser
    features: FeatureMap
    pairs: Pairs
    data: Dataset

    def value(self, x: Floats) -> float:
        return float(self.pairs.weights @ self._evaluate(self.regulariser.value, x))

    def gradient(self, x: Floats) -> Floats:
        weighted = self.pairs.weights * self._evaluate(self.regulariser.slope, x)
        parts = slices(len(self.pairs), self.features.width)
        return self.features.in_basis(sum(self._raw(part).T @ weighted[part] for part in parts))

    def quadratic_model(self, x: Floats) -> tuple[Floats, Floats]:
        """P and g such that ½ zᵀPz + gᵀz matches the regulariser near x, up to a constant."""
        gradient, curvatures = self.gradient(x), self._evaluate(self.regulariser.curvature, x)
        if not (np.isfinite(gradient).all() and np.isfinite(curvatures).all() and (curvatures > 0).all()):
            raise SettingError("A regulariser must be strongly convex: a finite slope and a positive curvature.")
        hessian = dense(replace(self.pairs, weights=self.pairs.weights * curvatures).gram(self.features))
        return hessian, gradient - hessian @ x

    def _raw(self, part: slice) -> Matrix:
        return self.features.at(self.pairs.states[part], self.pairs.actions[part])

    def _evaluate(self, term: Term, x: Floats) -> Floats:
        raw = self.features.raw_coefficients(x)
        values = np.concatenate([self._raw(part) @ raw for part in slices(len(self.pairs), self.features.width)])
        observations = self.data.observation_schema.decode(self.pairs.states)
        answer = term(values, observations, self.data.action_schema.decode(self.pairs.actions))
        return np.broadcast_to(np.asarray(answer, np.float64), values.shape)


def newton(step_to: Callable[[Floats], Floats], objective: Callable[[Floats], float], size: int) -> Floats:
    """Minimise a convex objective, given the minimiser of its quadratic model at any point."""
    x = step_to(np.zeros(size))  # taken whole: it meets the constraints, and later steps keep to them
    for _ in range(NEWTON_STEPS):
        direction, level = step_to(x) - x, objective(x)
        if np.linalg.norm(direction) <= TOLERANCE * np.linalg.norm(x):
            return x + direction
        for length in 0.5 ** np.arange(30):
            if objective(x + length * direction) < level:
                x = x + length * direction
                break
        else:
            if np.linalg.norm(direction) <= 1e-3 * np.linalg.norm(x):
                return x + direction  # the objective is flat to rounding here
            break
    raise SolveError("Newton's method did not converge. Check that slope and curvature are the derivatives of value.")
