"""What a log supports: which actions it took, how often, at each state or near it."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Bools, Encoded, Floats
from offeval.evaluation.saving import saveable
from offeval.functions.tabular import suits_a_table
from offeval.improvement.cells import NearestRows
from offeval.policies.factored import can_be_listed
from offeval.problem import Problem
from offeval.spaces import RowIndex, Schema

MENU_PER_COLUMN = 24
LONGEST_MENU = 192
ROWS_PER_PAIR = 12
MOST_CELLS = 512


@saveable("support")
@dataclass(frozen=True, eq=False)
class Support:
    """Tables have a row for each cell, and a last one for states outside the log, which is where -1 points."""

    observation_schema: Schema
    action_schema: Schema
    cells: RowIndex | NearestRows
    menu: Encoded
    """The actions that a step chooses from: all of a finite space, or else a sample of the logged ones."""
    counts: Floats
    """(cells + 1, menu): the rows that took each action, or one nearest to it."""
    ever_allowed: Bools | None = None
    always_allowed: Bools | None = None

    @staticmethod
    def of(problem: Problem) -> "Support":
        observations = problem.data.observation_schema
        if suits_a_table(problem) or (observations.is_finite and observations.width == 1):
            return Support.by_state(problem)
        return problem.shared("support by cell", lambda: _support_of(problem, is_exact=False))

    @staticmethod
    def by_state(problem: Problem) -> "Support":
        """With a cell for each logged state, however seldom they repeat."""
        return problem.shared("support by state", lambda: _support_of(problem, is_exact=True))

    @staticmethod
    def everywhere(observations: Schema, actions: Schema) -> "Support":
        """For finite spaces in which every value is known."""
        counts = np.vstack([np.full((observations.size, actions.size), np.inf), np.zeros(actions.size)])
        return Support(observations, actions, RowIndex.of(observations.members()), actions.members(), counts)

    @property
    def is_exact(self) -> bool:
        """Whether each cell is one state."""
        return isinstance(self.cells, RowIndex)

    @property
    def is_open(self) -> Bools:
        """The actions that a step may move to: logged in the cell, and never forbidden there."""
        return (self.counts > 0) & (True if self.always_allowed is None else self.always_allowed)


def _support_of(problem: Problem, is_exact: bool) -> Support:
    rows, rng = problem.rows, problem.rng("improvement support")
    observations, actions = problem.data.observation_schema, problem.data.action_schema
    if can_be_listed(actions):
        menu, taken = actions.members(), actions.indices(rows.actions)
    else:
        nearest = NearestRows.of(actions, rows.actions, min(MENU_PER_COLUMN * actions.width, LONGEST_MENU), rng)
        menu, taken = nearest.rows, nearest.find(rows.actions)
    count = min(max(1, len(rows) // (ROWS_PER_PAIR * len(menu))), MOST_CELLS)
    cells = RowIndex.of(rows.states) if is_exact else NearestRows.of(observations, rows.states, count, rng)
    places, counts = cells.find(rows.states), np.zeros((len(cells) + 1, len(menu)))
    np.add.at(counts, (places, taken), 1)
    if rows.masks is None:
        return Support(observations, actions, cells, menu, counts)
    masks = rows.masks[:, actions.indices(menu)]
    ever, always = np.zeros(counts.shape, bool), np.ones(counts.shape, bool)
    np.logical_or.at(ever, places, masks)
    np.logical_and.at(always, places, masks)
    ever[-1] = True
    return Support(observations, actions, cells, menu, counts, ever, always)
