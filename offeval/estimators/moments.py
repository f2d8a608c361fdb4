"""The moments of features: expectations of their products under the log."""

import numpy as np

from offeval.arrays import Floats
from offeval.devices import on_host
from offeval.estimators.matrices import dense, refuse_if_too_large, weighted_product
from offeval.estimators.sums import RowSum
from offeval.functions import FeatureMap
from offeval.functions.features import Matrix
from offeval.problem import Block, Problem, Target
from offeval.solver.axes import orthonormal_axes

SINGLE_PRECISION_FLOOR = 1e-6
"""Added to the diagonal of a rich class's Gram matrix, in proportion: below it, directions are rounding."""


def current_moments(problem: Problem, left: FeatureMap, right: FeatureMap) -> RowSum:
    """E ψ(s, a) φ(s, a)ᵀ. It does not depend on the policy."""
    if not (left.is_sparse and right.is_sparse):
        refuse_if_too_large(left.size, right.size)
    return RowSum(problem, max(left.width, right.width), _current_term, (left, right))


def _current_term(_: Problem, block: Block, left: FeatureMap, right: FeatureMap) -> Matrix:
    features = left.logged(block)
    return weighted_product(features, block.rows.weights, features if right is left else right.logged(block))


def log_gram(problem: Problem, features: FeatureMap, without: int | None) -> Matrix:
    """E φφᵀ, on all folds but `without`."""
    gram = current_moments(problem, features, features).mean(without)
    return gram + SINGLE_PRECISION_FLOOR * np.diag(np.diag(gram)) if features.needs_regularising else gram


def log_axes(problem: Problem, features: FeatureMap, without: int | None) -> Floats:
    """Orthonormal under the log, and spanning only what it shows."""
    key = ("log axes", features, without)
    return problem.shared(key, lambda: orthonormal_axes(dense(log_gram(problem, features, without))))


def following_moments(target: Target, left: FeatureMap, right: FeatureMap) -> RowSum:
    """E ψ(s, a) γ φ(s′, π)ᵀ."""
    # Changing basis once, after the sum, saves a product as large as the sum itself.
    return RowSum(target, max(left.width, right.width), _following_term, (left, right), right.in_basis)


def _following_term(target: Target, block: Block, left: FeatureMap, right: FeatureMap) -> Matrix:
    following = right.expected(block.next_states, target.next_actions[block.span])
    return weighted_product(left.logged(block), block.rows.weights * block.discounts, following)


def start_features(target: Target, features: FeatureMap) -> Floats:
    """E φ(s₀, π)."""
    problem = target.problem
    return features.in_basis(
        sum(
            on_host(features.expected(states, target.start_actions[span])).T @ problem.starts.weights[span]
            for span, states in problem.start_blocks(features.width)
        )
    )
