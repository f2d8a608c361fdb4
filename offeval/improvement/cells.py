"""Cells of real-valued rows: a few logged ones, each standing for all that lie nearest to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offeval.arrays import Encoded, Floats, Ints, slices
from offeval.evaluation.saving import saveable
from offeval.functions.distances import nearest_points
from offeval.functions.embedding import Embedding
from offeval.spaces import Schema

SAMPLE_PER_CELL = 4
REACH = 4.0
"""A cell ends at this multiple of the squared distance of its farthest logged row."""


@saveable("nearest-rows")
@dataclass(frozen=True, eq=False)
class NearestRows:
    """Like a `RowIndex`, but each of its rows stands for all that lie nearest to it."""

    rows: Encoded
    embedding: Embedding
    reach: Floats

    @staticmethod
    def of(schema: Schema, logged: Encoded, count: int, rng: np.random.Generator) -> "NearestRows":
        """Rows that lie far apart, out of a small random sample, which keeps them where the log is."""
        sample = logged[rng.choice(len(logged), min(SAMPLE_PER_CELL * count, len(logged)), replace=False)]
        embedding = Embedding.fit(schema, logged)
        rows = sample[_far_apart(embedding(sample), count)]
        cells = NearestRows(rows, embedding, np.full(len(rows), 1e-4))
        places, distances = cells._nearest(logged)
        np.maximum.at(cells.reach, places, REACH * distances)
        return cells

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, matrix: Encoded) -> Ints:
        """The number of the nearest row, or -1 beyond its reach."""
        places, distances = self._nearest(matrix)
        return np.where(distances <= self.reach[places], places, -1)

    def _nearest(self, matrix: Encoded) -> tuple[Ints, Floats]:
        places, nearest = np.empty(len(matrix), np.intp), np.empty(len(matrix))
        for part in slices(len(matrix), self.embedding.size):
            places[part], nearest[part] = nearest_points(self.embedding(matrix[part]), self._points)
        return places, nearest

    @cached_property
    def _points(self) -> Floats:
        return self.embedding(self.rows)


def _far_apart(points: Floats, count: int) -> list[int]:
    """Each next point is the one farthest from all before it."""
    chosen, nearest = [0], ((points - points[0]) ** 2).sum(axis=1)
    while len(chosen) < count and nearest.any():
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
    return chosen
