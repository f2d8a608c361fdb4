"""Coordinates in which a Gram matrix is the identity."""

import numpy as np
from scipy.linalg import lapack

from offeval.arrays import Floats

NEGLIGIBLE = 1e-13
"""A curvature below this share of the largest is rounding."""


def orthonormal_axes(gram: Floats) -> Floats:
    """Columns that are orthonormal under `gram` and span its range, whatever the units of the features."""
    size, diagonal = len(gram), gram.diagonal()
    if not (diagonal > 0).any():
        return np.zeros((size, 0))
    scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    # Pivoted Cholesky takes one feature after another, until the rest are combinations of those taken.
    upper, pivots, rank, _ = lapack.dpstrf(gram * scales * scales[:, None], tol=NEGLIGIBLE * size)
    taken, rest = pivots[:rank] - 1, pivots[rank:] - 1
    axes = np.zeros((size, rank))
    axes[taken] = scales[taken, None] * np.triu(lapack.dtrtri(upper[:rank, :rank])[0])
    is_combination = diagonal[rest] > 0
    if not is_combination.any():
        return axes
    null = -axes @ upper[:rank, rank:][:, is_combination]
    null[rest[is_combination], np.arange(null.shape[1])] = scales[rest[is_combination]]
    # Remove what the null space adds, so that ties go to the smallest coefficients.
    null = np.linalg.qr(null)[0]
    return axes - null @ (null.T @ axes)
