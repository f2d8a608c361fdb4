"""Distances between embedded points."""

import numpy as np

from offeval.arrays import Floats, Ints, slices
from offeval.devices import CPU, Array, on_device, precise_product


def nearest_points(queries: Floats, points: Floats, groups: Ints | None = None) -> tuple[Ints, Floats]:
    """The number of each query's nearest point, and its squared distance.

    Given groups, the queries are the first points, and skip their own group.
    """
    places, nearest = np.empty(len(queries), np.intp), np.empty(len(queries))
    for part in slices(len(queries), len(points)):
        distances = squared_distances(queries[part], points)
        if groups is not None:
            distances[groups[part, None] == groups] = np.inf
        places[part] = distances.argmin(axis=1)
        nearest[part] = distances[np.arange(len(distances)), places[part]]
    return places, nearest


def squared_distances(points: Floats, others: Floats) -> Floats:
    """(points, others)."""
    distances = scaled_squared_distances(points, others, 1.0, CPU)
    return np.abs(distances, out=distances)


def scaled_squared_distances(points: Floats, others: Floats, scale: float, device: str) -> Array:
    """(points, others), by one matrix product. Rounding can give the smallest the wrong sign."""
    left = np.column_stack([points, np.einsum("ij,ij->i", points, points), np.ones(len(points), points.dtype)])
    right = np.column_stack([-2 * others, np.ones(len(others), others.dtype), np.einsum("ij,ij->i", others, others)])
    return precise_product(on_device(left, device), on_device(scale * right, device).T)
