"""The Bellman equations on two feature maps. The value problem reads the matrix, the weight problem its transpose."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats
from offeval.errors import SettingError
from offeval.estimators.moments import (
    FoldSums,
    current_moments,
    following_moments,
    start_features,
    sum_over_rows,
    weighted_product,
)
from offeval.functions import FeatureMap, PairFunction
from offeval.functions.bellman import bellman_errors, by_step
from offeval.functions.features import Matrix
from offeval.problem import Block, Target

MOST_COEFFICIENTS = 2**26


@dataclass(frozen=True, eq=False)
class Equations:
    """current @ x[step] − following @ x[the step solved before] = moments[step]. Without a horizon, x is one column."""

    current: Matrix
    following: Matrix
    moments: Floats
    order: range | None
    """The steps of a horizon in the order of solving."""

    @property
    def operator(self) -> Matrix:
        """The matrix that multiplies the unknown of one solve."""
        return self.current - self.following if self.order is None else self.current

    def solve(self, solve_step: Callable[[Floats, int], Floats]) -> Floats:
        """(unknowns, steps), given a way from one step's right-hand side to its unknowns."""
        x = np.zeros((self.current.shape[1], self.moments.shape[1]))
        previous: Floats = np.zeros(len(x))
        for step in self.order or [0]:
            x[:, step] = previous = solve_step(self.moments[:, step] + self.following @ previous, step)
        return x


@dataclass(frozen=True, eq=False)
class BellmanMoments:
    """The moments of one policy, with φ the features of q and ψ those of w."""

    target: Target
    q_features: FeatureMap
    w_features: FeatureMap
    current: FoldSums
    following: FoldSums

    @staticmethod
    def of(target: Target, q_features: FeatureMap, w_features: FeatureMap) -> "BellmanMoments":
        size, steps = max(q_features.size, w_features.size), target.problem.steps
        if size * steps > MOST_COEFFICIENTS:
            raise SettingError(
                f"{size:,} features for each of {steps:,} steps pass the limit of {MOST_COEFFICIENTS:,} coefficients. "
                "Shorten the horizon, or leave it out and let gamma discount the future."
            )
        current = current_moments(target.problem, w_features, q_features)
        key = ("following", w_features, q_features)
        following = target.shared(key, lambda: following_moments(target, w_features, q_features))
        return BellmanMoments(target, q_features, w_features, current, following)

    def for_values(self, prior: PairFunction | None, without: int | None) -> Equations:
        """E ψ δ(prior + φᵀx) = 0, on all folds but `without`."""
        problem = self.target.problem
        moments = self._sums(_value_term, self.w_features, prior).mean(without)
        order = None if problem.horizon is None else range(problem.horizon)[::-1]
        return Equations(self.current.mean(without), self.following.mean(without), by_step(problem, moments), order)

    def for_weights(self, prior: PairFunction | None, without: int | None) -> Equations:
        """The flow into φ equals the flow out of it under the weights prior + ψᵀx, on all folds but `without`."""
        target, problem, features = self.target, self.target.problem, self.q_features
        inflow = target.shared(("starts", features), lambda: start_features(target, features))
        moments = np.zeros((len(inflow), problem.steps))
        moments[:, 0] = problem.weight_scale * inflow
        if prior is not None:
            moments += self._sums(_weight_term, features, prior).mean(without)
        order = None if problem.horizon is None else range(problem.horizon)
        return Equations(self.current.mean(without).T, self.following.mean(without).T, moments, order)

    def _sums(self, term: Callable[..., Matrix], features: FeatureMap, prior: PairFunction | None) -> FoldSums:
        width = max(self.q_features.width, self.w_features.width, prior.width if prior else 0)
        return self.target.shared(
            (term, features, prior), lambda: sum_over_rows(self.target, width, term, features, prior)
        )


def _value_term(target: Target, block: Block, features: FeatureMap, prior: PairFunction | None) -> Matrix:
    errors = block.rows.rewards[:, None] if prior is None else bellman_errors(target, prior, block)
    return weighted_product(features.logged(block), block.rows.weights, errors)


def _weight_term(target: Target, block: Block, features: FeatureMap, prior: PairFunction) -> Matrix:
    problem = target.problem
    weights = by_step(problem, prior.logged(block))
    following = features.in_basis(features.expected(block.next_states, target.next_actions[block.span]))
    into = weighted_product(following, block.rows.weights * block.discounts, problem.one_step_earlier(weights))
    return into - weighted_product(features.logged(block), block.rows.weights, weights)
