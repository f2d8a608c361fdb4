"""Coordinates in which a Gram matrix is the identity."""

import numpy as np
from scipy.linalg import lapack

from offeval.arrays import Floats

NEGLIGIBLE = 1e-13
"""A curvature below this share of the largest is rounding."""


def orthonormal_axes(gram: Floats) -> Floats:
    """Columns that are orthonormal under `gram` and span its range, whatever the units of the features."""
    size, diagonal = len(gram), gram.diagonal()
    is_used = diagonal > 0
    scales = np.where(is_used, diagonal, 1) ** -0.5
    # Pivoted Cholesky takes one feature after another, until the rest are combinations of those taken.
    upper, pivots, rank, _ = lapack.dpstrf(gram * scales * scales[:, None], tol=NEGLIGIBLE * size)
    order, axes = pivots - 1, np.zeros((size, rank))
    if not rank:
        return axes
    axes[order[:rank]] = np.triu(lapack.dtrtri(upper[:rank, :rank])[0])
    axes *= scales[:, None]
    if rank == np.count_nonzero(is_used):
        return axes
    places = rank + np.flatnonzero(is_used[order[rank:]])
    null = -axes @ upper[:rank, places]
    null[order[places], np.arange(len(places))] = scales[order[places]]
    # Remove what the null space adds, so that ties go to the smallest coefficients.
    null = np.linalg.qr(null)[0]
    return axes - null @ (null.T @ axes)
