"""From encoded rows to points in a space where distance means dissimilarity."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Bools, Encoded, Floats, Ints
from offeval.spaces import Schema

MOST_CATEGORIES = 512
"""Of one column; its rarer categories share the point at the origin."""
WIDEST_DECORRELATED = 512


@dataclass(frozen=True, eq=False)
class Embedding:
    """Quantities are standardised; a category is a corner of a simplex, so that its code carries no order."""

    quantities: Ints
    """The columns that hold quantities."""
    centre: Floats
    transform: Floats
    """A scale for each quantity, or a matrix that also decorrelates them."""
    categorical: Ints
    categories: tuple[Ints, ...]

    @staticmethod
    def fit(schema: Schema, sample: Encoded, decorrelation: float = 0.0, is_graded: Bools | None = None) -> "Embedding":
        """Each column adds about 1 to the variance. `decorrelation` runs from none (0) to full whitening (1).

        `is_graded` marks quantities that take few values; each value also counts as a category.
        """
        quantities = np.flatnonzero(schema.levels == 0)
        categorical = np.flatnonzero(schema.levels if is_graded is None else (schema.levels > 0) | is_graded)
        values = sample[:, quantities].astype(np.float64)
        centre, spread = values.mean(axis=0), values.std(axis=0)
        # A column that never varies in the sample keeps its own units.
        transform = 1 / np.where(spread > 1e-9 * np.abs(centre), spread, np.maximum(1, np.abs(centre)))
        if decorrelation and 1 < len(quantities) <= WIDEST_DECORRELATED and spread.any():
            standard = (values - centre) * transform
            variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
            stretch = (variances.clip(0) + 1e-3) ** (-decorrelation / 2)
            stretch *= np.sqrt(variances.sum() / max((variances * stretch**2).sum(), 1e-300))
            transform = transform[:, None] * axes * stretch
        categories = tuple(_commonest(sample[:, column], schema.levels[column]) for column in categorical)
        return Embedding(quantities, centre, transform, categorical, categories)

    @property
    def columns(self) -> int:
        return len(self.quantities) + len(self.categorical)

    @property
    def size(self) -> int:
        return len(self.quantities) + sum(map(len, self.categories))

    def __call__(self, matrix: Encoded) -> Floats:
        centred = (matrix[:, self.quantities] if len(self.categorical) else matrix) - self.centre
        parts = [centred * self.transform if self.transform.ndim == 1 else centred @ self.transform]
        for column, categories in zip(self.categorical, self.categories, strict=True):
            parts.append(matrix[:, column, None] == categories)
        # Far outside the log the exact place does not matter, but squares must stay finite.
        return np.hstack(parts).clip(-1e6, 1e6).astype(np.float32)


def _commonest(codes: Encoded, levels: int) -> Ints:
    if 0 < levels <= MOST_CATEGORIES:
        return np.arange(levels)
    seen, counts = np.unique(codes, return_counts=True)
    return seen[np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]].astype(int)
