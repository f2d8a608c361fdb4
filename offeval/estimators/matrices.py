"""Products and sums that take dense and sparse matrices alike."""

import numpy as np
from scipy import sparse

from offeval.arrays import Floats, Ints
from offeval.devices import beside, on_host, precise_product
from offeval.errors import SettingError
from offeval.functions.features import Matrix

MOST_DENSE_CELLS = 8193**2


def sums_by(groups: Ints, values: Floats, least_groups: int = 0) -> Floats:
    return np.bincount(groups, values, least_groups).astype(np.float64, copy=False)


def weighted_product(left: Matrix, weights: Floats, right: Matrix) -> Matrix:
    """leftᵀ diag(weights) right, as an array of NumPy's or SciPy's. It is computed where `left` is."""
    if sparse.issparse(left):
        left = left.tocsr()
        scaled = (left.data * weights.repeat(np.diff(left.indptr)), left.indices, left.indptr)
        weighted = sparse.csc_array(scaled, shape=left.shape[::-1])
        # Of two sparse factors it is the left that changes format: it has the fewer entries.
        return (weighted.tocsr() if sparse.issparse(right) else weighted) @ on_host(right)
    if left is right:
        rooted = left * beside(np.sqrt(weights), left)[:, None]
        # BLAS halves the work of a product that it can see is symmetric.
        return on_host(precise_product(rooted.T, rooted))
    if sparse.issparse(right):
        return weighted_product(right, weights, left).T
    return on_host(precise_product(left.T, beside(right, left) * beside(weights, left)[:, None]))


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
