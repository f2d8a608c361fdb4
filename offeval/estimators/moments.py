"""The one pass over the rows: sums of products of features, kept by fold so that any fold can be left out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from offeval.arrays import Floats, Ints, add_up
from offeval.errors import SettingError
from offeval.functions import FeatureMap
from offeval.functions.features import Matrix
from offeval.problem import Block, Problem, Target
from offeval.solver.axes import orthonormal_axes

MOST_DENSE_CELLS = 8193**2
MOST_SPARSE_ENTRIES = 2**27
SINGLE_PRECISION_FLOOR = 1e-6
"""Added to the diagonal of a rich class's Gram matrix, in proportion: below it, directions are rounding."""


@dataclass(frozen=True, eq=False)
class FoldSums:
    """An expectation under the log, as one sum for each fold."""

    sums: list[Matrix]
    shares: Floats

    def __post_init__(self) -> None:
        if sparse.issparse(self.sums[0]) and self.size > MOST_SPARSE_ENTRIES:
            raise SettingError(
                f"The table's equations have over {MOST_SPARSE_ENTRIES:,} terms: one for each logged transition and "
                "each action that may follow it. Give the policy as Policy.from_sampler or Policy.from_function, "
                "or use MinimaxQ(Kernel())."
            )

    def __add__(self, other: "FoldSums") -> "FoldSums":
        return FoldSums(list(map(add, self.sums, other.sums)), self.shares + other.shares)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.sums)

    def mean(self, without: int | None = None) -> Matrix:
        if without is None:
            return self._total
        others = (part for fold, part in enumerate(self.sums) if fold != without)
        return add_up(others) / (1 - self.shares[without])

    def map(self, function: Callable[[Matrix], Matrix]) -> "FoldSums":
        return FoldSums([function(part) for part in self.sums], self.shares)

    @cached_property
    def _total(self) -> Matrix:
        return add_up(self.sums)


def sum_over_rows(scope: Problem | Target, width: int, term: Callable[..., Matrix], *arguments: Any) -> FoldSums:
    """The sum of term(scope, block, *arguments) over the whole log.

    The term may run on a shard in another process, so it must take all that it needs as arguments.
    """
    return add_up(scope.over_shards(_sums_by_fold, width, term, *arguments))


def _sums_by_fold(shard: Problem | Target, width: int, term: Callable[..., Matrix], *arguments: Any) -> FoldSums:
    """Blocks may work in single precision; their sums are added up in double."""
    problem = shard if isinstance(shard, Problem) else shard.problem
    totals = {
        fold: add_up(term(shard, block, *arguments).astype(np.float64, copy=False) for block in blocks)
        for fold, blocks in groupby(problem.blocks(width), key=lambda block: block.fold)
    }
    sums = [totals[fold] if fold in totals else 0 * totals[min(totals)] for fold in range(problem.folds)]
    return FoldSums(sums, problem.tally.fold_shares)


def sums_by(groups: Ints, values: Floats, least_groups: int = 0) -> Floats:
    return np.bincount(groups, values, least_groups).astype(np.float64, copy=False)


def weighted_product(left: Matrix, weights: Floats, right: Matrix) -> Matrix:
    """leftᵀ diag(weights) right."""
    if sparse.issparse(left):
        left = left.tocsr()
        scaled = (left.data * weights.repeat(np.diff(left.indptr)), left.indices, left.indptr)
        weighted = sparse.csc_array(scaled, shape=left.shape[::-1])
        # Of two sparse factors it is the left that changes format: it has the fewer entries.
        return (weighted.tocsr() if sparse.issparse(right) else weighted) @ right
    if left is right:
        rooted = left * np.sqrt(weights).astype(left.dtype)[:, None]
        return rooted.T @ rooted  # BLAS halves the work of a product that it can see is symmetric
    if sparse.issparse(right):
        return weighted_product(right, weights, left).T
    return left.T @ (right * weights[:, None].astype(left.dtype)).astype(left.dtype, copy=False)


def current_moments(problem: Problem, left: FeatureMap, right: FeatureMap) -> FoldSums:
    """E ψ(s, a) φ(s, a)ᵀ. It does not depend on the policy."""
    if not (left.is_sparse and right.is_sparse):
        refuse_if_too_large(left.size, right.size)
    width = max(left.width, right.width)
    return problem.shared((left, right), lambda: sum_over_rows(problem, width, _current_term, left, right))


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


def following_moments(target: Target, left: FeatureMap, right: FeatureMap) -> FoldSums:
    """E ψ(s, a) γ φ(s′, π)ᵀ."""
    # Changing basis once, after the sum, saves a product as large as the sum itself.
    return sum_over_rows(target, max(left.width, right.width), _following_term, left, right).map(right.in_basis)


def _following_term(target: Target, block: Block, left: FeatureMap, right: FeatureMap) -> Matrix:
    following = right.expected(block.next_states, target.next_actions[block.span])
    return weighted_product(left.logged(block), block.rows.weights * block.discounts, following)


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
