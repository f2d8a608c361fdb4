"""Gridwalk, after Huang and Jiang, "Beyond the Return" (NeurIPS 2022)."""

import numpy as np

from offeval_envs.table import Outcome, TableEnv

RIGHT, DOWN, LEFT, UP = range(4)
MOVES = {RIGHT: (0, 1), DOWN: (1, 0), LEFT: (0, -1), UP: (-1, 0)}


class Gridwalk(TableEnv):
    """A square grid, numbered row by row, whose goal is the lower right corner. Starts are in the upper half.

    A step pays 1 / (1 + the Manhattan distance to the goal from the cell that it leaves). No step ends the episode.
    `target_policy` goes right to the wall, then down. `behavior_policy` drifts left and down, and seldom meets it.
    """

    def __init__(self, size: int = 10) -> None:
        if size < 2:
            raise ValueError(f"size must be at least 2, not {size}.")
        self.size = size
        rows, columns = np.divmod(np.arange(size * size), size)
        is_start = rows < size // 2
        super().__init__(self._outcomes, is_start / is_start.sum(), len(MOVES))
        is_at_wall = (columns == size - 1)[:, None]
        self.target_policy = np.where(is_at_wall, [0.0, 1.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0])
        self.behavior_policy = np.where(is_at_wall, [0.0, 0.5, 0.5, 0.0], [0.1, 0.4, 0.5, 0.0])

    def _outcomes(self, state: int, action: int) -> list[Outcome]:
        cell, last = divmod(state, self.size), self.size - 1
        row, column = (min(max(place + move, 0), last) for place, move in zip(cell, MOVES[action], strict=True))
        distance = 2 * last - sum(cell)
        return [(1.0, row * self.size + column, 1 / (1 + distance), False)]
