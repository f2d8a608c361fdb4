"""The one pass over the rows: sums of products of features, kept by fold so that any fold can be left out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np
from scipy import sparse

from offeval.arrays import Floats, Ints
from offeval.errors import SettingError
from offeval.functions import FeatureMap
from offeval.functions.features import Matrix
from offeval.problem import Block, Problem, Target
from offeval.solver.axes import orthonormal_axes

MOST_DENSE_CELLS = 8193**2
SINGLE_PRECISION_FLOOR = 1e-6
"""Added to the diagonal of a rich class's Gram matrix, in proportion: below it, directions are rounding."""


@dataclass(frozen=True, eq=False)
class FoldSums:
    """An expectation under the log, as one sum for each fold."""

    sums: list[Matrix]
    shares: Floats

    def mean(self, without: int | None = None) -> Matrix:
        if without is None:
            return self._total
        others = (part for fold, part in enumerate(self.sums) if fold != without)
        return reduce(add, others) / (1 - self.shares[without])

    def map(self, function: Callable[[Matrix], Matrix]) -> "FoldSums":
        return FoldSums([function(part) for part in self.sums], self.shares)

    @cached_property
    def _total(self) -> Matrix:
        return reduce(add, self.sums)


def sum_over_rows(problem: Problem, width: int, term: Callable[[Block], Matrix]) -> FoldSums:
    """Blocks may work in single precision; their sums are added up in double."""
    totals: dict[int, Matrix] = {}
    for block in problem.blocks(width):
        part = term(block).astype(np.float64, copy=False)
        totals[block.fold] = totals[block.fold] + part if block.fold in totals else part
    nothing = 0 * next(iter(totals.values()))
    shares = problem.shared("fold shares", lambda: sums_by(problem.row_folds, problem.rows.weights, problem.folds))
    return FoldSums([totals.get(fold, nothing) for fold in range(problem.folds)], shares)


def sums_by(groups: Ints, values: Floats, least_groups: int = 0) -> Floats:
    return np.bincount(groups, values, least_groups).astype(np.float64, copy=False)


def weighted_product(left: Matrix, weights: Floats, right: Matrix) -> Matrix:
    """leftᵀ diag(weights) right."""
    if sparse.issparse(left):
        return left.T @ (sparse.diags_array(weights) @ right)
    if left is right:
        rooted = left * np.sqrt(weights).astype(left.dtype)[:, None]
        return rooted.T @ rooted  # BLAS halves the work of a product that it can see is symmetric
    if sparse.issparse(right):
        return weighted_product(right, weights, left).T
    return left.T @ (right * weights[:, None].astype(left.dtype)).astype(left.dtype, copy=False)


def current_moments(problem: Problem, left: FeatureMap, right: FeatureMap) -> FoldSums:
    """E ψ(s, a) φ(s, a)ᵀ. It does not depend on the policy."""

    def term(block: Block) -> Matrix:
        features = left.logged(block)
        return weighted_product(features, block.rows.weights, features if right is left else right.logged(block))

    if not (left.is_sparse and right.is_sparse):
        refuse_if_too_large(left.size, right.size)
    return problem.shared((left, right), lambda: sum_over_rows(problem, max(left.width, right.width), term))


def log_gram(problem: Problem, features: FeatureMap, without: int | None) -> Matrix:
    """E φφᵀ, on all folds but `without`."""
    gram = current_moments(problem, features, features).mean(without)
    return gram + SINGLE_PRECISION_FLOOR * np.diag(np.diag(gram)) if features.needs_regularising else gram


def log_axes(problem: Problem, features: FeatureMap, without: int | None) -> Floats:
    """Orthonormal under the log, and spanning only what it shows."""
    key = ("log axes", features, without)
    return problem.shared(key, lambda: orthonormal_axes(dense(log_gram(problem, features, without))))


def following_moments(target: Target, left: FeatureMap, right: FeatureMap) -> FoldSums:
    """E ψ(s, a) γ φ(s′, π)ᵀ."""

    def term(block: Block) -> Matrix:
        following = right.expected(block.next_states, target.next_actions[block.span])
        return weighted_product(left.logged(block), block.rows.weights * block.discounts, following)

    # Changing basis once, after the sum, saves a product as large as the sum itself.
    return sum_over_rows(target.problem, max(left.width, right.width), term).map(right.in_basis)


def start_features(target: Target, features: FeatureMap) -> Floats:
    """E φ(s₀, π)."""
    problem = target.problem
    return features.in_basis(
        sum(
            features.expected(states, target.start_actions[span]).T @ problem.starts.weights[span]
            for span, states in problem.start_blocks(features.width)
        )
    )


def dense(matrix: Matrix) -> Floats:
    if not sparse.issparse(matrix):
        return matrix
    refuse_if_too_large(*matrix.shape)
    return matrix.toarray()


def refuse_if_too_large(rows: int, columns: int) -> None:
    if rows * columns > MOST_DENSE_CELLS:
        raise SettingError(
            f"These settings need a dense {rows:,} × {columns:,} matrix; the limit is 8,192 features a side. "
            "Use fewer features, or plain Tabular() with unbounded discriminators, which stays sparse."
        )
