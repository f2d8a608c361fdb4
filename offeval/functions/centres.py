"""The choice of a kernel's centres among the logged pairs."""

import numpy as np

from offeval.arrays import Floats, Ints, draw_columns
from offeval.problem import Problem
from offeval.spaces import RowIndex

OUTLIER_PULL = 0.3
MOST_COLUMNS_COMPARED = 128


def candidate_rows(problem: Problem, count: int) -> Ints:
    """Rows to choose centres from, drawn without replacement in proportion to their emphasis."""
    priorities = problem.rng("kernel candidates").exponential(size=len(problem.rows)) / problem.row_emphasis
    return np.argsort(priorities) if len(priorities) <= count else np.argpartition(priorities, count)[:count]


def spread_out(points: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Like k-means++ seeding, but with only a mild pull toward outliers: centres belong where the rows are."""
    distinct = np.unique(RowIndex.of(points).find(points), return_index=True)[1]
    if len(distinct) <= count:
        return distinct
    if points.shape[1] > MOST_COLUMNS_COMPARED:  # a random projection keeps distances well enough for this
        points = points @ rng.standard_normal((points.shape[1], MOST_COLUMNS_COMPARED), np.float32)
    chosen, nearest = [0], np.full(len(points), np.inf, np.float32)
    for _ in range(count - 1):
        offsets = points - points[chosen[-1]]
        nearest = np.minimum(nearest, np.einsum("ij,ij->i", offsets, offsets))
        chosen.append(int(draw_columns(nearest[None] ** OUTLIER_PULL, rng)[0]))
    return np.array(chosen)
