"""All that a vector env did, and the episodes that are cut out of it afterwards."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from offeval.arrays import Batch, Bools, Ints
from offeval.data.copies import Roll, roll_for
from offeval.data.env_masks import MaskRoll
from offeval.data.episodes import Episodes
from offeval.spaces import concatenate, map_leaves, take


class Tape:
    """A tick is one step of all sub-envs, and a cell is one step of one. Cells are numbered tick by tick."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self.width = env.num_envs
        self.observations = roll_for(env.single_observation_space, is_batch=True)
        """What each tick saw, and then what the last one led to."""
        self.actions = roll_for(env.single_action_space, is_batch=True)
        self.rewards, self.probs, self.masks = Roll(), Roll(), MaskRoll()
        self.replaced: list[tuple[Ints, Batch]] = []
        """Cells whose next observation gave way to a reset, and those observations."""

    def cells(self, ticks: Ints | int, envs: Ints) -> Ints:
        return ticks * self.width + envs

    def seen(self) -> Batch:
        """The observation of each cell."""
        return _by_cell(self.observations.stacked())

    def episodes(self, first_cells: Ints, lengths: Ints, terminated: Bools) -> Episodes:
        cells = (first_cells - self.width * (lengths.cumsum() - lengths)).repeat(lengths)
        cells += np.arange(0, self.width * len(cells), self.width)
        observations, rewards, probs = self.seen(), self.rewards.stacked(), self.probs.stacked()
        masks = self.masks.table(len(rewards))
        return Episodes(
            observations=take(observations, cells),
            actions=take(_by_cell(self.actions.stacked()), cells),
            rewards=take(_by_cell(rewards), cells),
            lengths=lengths,
            terminated=terminated,
            has_final=np.ones(len(lengths), bool),
            final_observations=self._successors(observations, first_cells + self.width * (lengths - 1)),
            action_probs=None if probs is None else take(_by_cell(probs), cells),
            action_masks=None if masks is None else take(_by_cell(masks), cells),
        )

    def _successors(self, observations: Batch, cells: Ints) -> Batch:
        following = take(observations, cells + self.width)
        if not self.replaced:
            return following
        replaced, originals = concatenate(self.replaced)
        # Where two resets followed one step, the first note is the true one, and the one that is found.
        _, own, places = np.intersect1d(cells, replaced, return_indices=True)
        sources = np.arange(len(cells))
        sources[own] = len(cells) + places
        return take(concatenate([following, originals]), sources)


def _by_cell(ticks: Batch) -> Batch:
    return map_leaves(lambda array: array.reshape(-1, *array.shape[2:]), ticks)
