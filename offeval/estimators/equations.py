"""The Bellman equations on two feature maps. The value problem reads the matrix, the weight problem its transpose."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats
from offeval.errors import SettingError
from offeval.estimators.matrices import weighted_product
from offeval.estimators.moments import current_moments, following_moments, start_features
from offeval.estimators.sums import RowSum, sum_together
from offeval.functions import FeatureMap, PairFunction
from offeval.functions.bellman import bellman_errors, by_step
from offeval.functions.features import Matrix
from offeval.problem import Block, Problem, Target
from offeval.problem.target import Scope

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
    """The moments of one policy, with φ the features of q and ψ those of w. Each is summed on first use."""

    target: Target
    q_features: FeatureMap
    w_features: FeatureMap
    current: RowSum
    following: RowSum

    @staticmethod
    def of(target: Target, q_features: FeatureMap, w_features: FeatureMap) -> "BellmanMoments":
        size, steps = max(q_features.size, w_features.size), target.problem.steps
        if size * steps > MOST_COEFFICIENTS:
            raise SettingError(
                f"{size:,} features for each of {steps:,} steps pass the limit of {MOST_COEFFICIENTS:,} coefficients. "
                "Shorten the horizon, or leave it out and let gamma discount the future."
            )
        current = current_moments(target.problem, w_features, q_features)
        following = following_moments(target, w_features, q_features)
        return BellmanMoments(target, q_features, w_features, current, following)

    def sums_for_values(self, prior: PairFunction | None) -> list[RowSum]:
        if prior is None:
            return self._with_matrices(self.target.problem, _reward_term, self.w_features)
        return self._with_matrices(self.target, _value_term, self.w_features, prior)

    def for_values(self, prior: PairFunction | None, without: int | None) -> Equations:
        """E ψ δ(prior + φᵀx) = 0, on all folds but `without`."""
        problem = self.target.problem
        current, following, moments = _means(self.sums_for_values(prior), without)
        order = None if problem.horizon is None else range(problem.horizon)[::-1]
        return Equations(current, following, by_step(problem, moments), order)

    def for_weights(self, prior: PairFunction | None, without: int | None) -> Equations:
        """The flow into φ equals the flow out of it under the weights prior + ψᵀx, on all folds but `without`."""
        target, problem, features = self.target, self.target.problem, self.q_features
        inflow = target.shared(("starts", features), lambda: start_features(target, features))
        moments = np.zeros((len(inflow), problem.steps))
        moments[:, 0] = problem.weight_scale * inflow
        sums = (
            [self.current, self.following]
            if prior is None
            else self._with_matrices(target, _weight_term, features, prior)
        )
        current, following, *of_prior = _means(sums, without)
        order = None if problem.horizon is None else range(problem.horizon)
        return Equations(current.T, following.T, sum(of_prior, moments), order)

    def _with_matrices(
        self, scope: Scope, term: Callable[..., Matrix], *arguments: FeatureMap | PairFunction
    ) -> list[RowSum]:
        width = max(self.current.width, *(argument.width for argument in arguments))
        return [self.current, self.following, RowSum(scope, width, term, arguments)]


def _means(sums: list[RowSum], without: int | None) -> list[Matrix]:
    sum_together(sums)
    return [each.mean(without) for each in sums]


def _reward_term(_: Problem, block: Block, features: FeatureMap) -> Matrix:
    return weighted_product(features.logged(block), block.rows.weights, block.rows.rewards[:, None])


def _value_term(target: Target, block: Block, features: FeatureMap, prior: PairFunction) -> Matrix:
    return weighted_product(features.logged(block), block.rows.weights, bellman_errors(target, prior, block))


def _weight_term(target: Target, block: Block, features: FeatureMap, prior: PairFunction) -> Matrix:
    problem = target.problem
    weights = by_step(problem, prior.logged(block))
    following = features.in_basis(features.expected(block.next_states, target.next_actions[block.span]))
    into = weighted_product(following, block.rows.weights * block.discounts, problem.one_step_earlier(weights))
    return into - weighted_product(features.logged(block), block.rows.weights, weights)
