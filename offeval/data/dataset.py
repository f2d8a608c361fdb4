"""`Dataset`: a checked log, whatever its source."""

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from offeval.arrays import Batch, Bools, Floats
from offeval.data.censoring import censored
from offeval.data.encoding import Encoder, encode_episodes, masks_at
from offeval.data.episodes import Episodes
from offeval.data.fields import batch_field, flag_field, mask_field, number_field, weight_field
from offeval.data.origin import Origin
from offeval.data.rows import EpisodeIndex, Starts, Transitions
from offeval.data.tables import TableOptions, read_table
from offeval.data.tables.export import export_table
from offeval.data.time_limits import without_lone_flag
from offeval.spaces import Schema

NO_SUCCESSOR = "the episode was cut here and its final observation was not stored, so the row leads nowhere"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Logged transitions and start states. Make one with `load`, `collect` or a `from_` method."""

    observation_schema: Schema
    action_schema: Schema
    logged: Transitions
    """Every logged step, also those without a known successor."""
    starts: Starts
    episodes: EpisodeIndex | None
    """None for loose tuples."""
    origin: Origin
    is_action_space_inferred: bool

    @staticmethod
    def from_episodes(episodes: Episodes, initial_observations: Any = None, time_limit: int | None = None) -> "Dataset":
        """The way in for every reader. `initial_observations` replaces the episodes' own first observations."""
        encoder, rows, starts, index = encode_episodes(without_lone_flag(episodes, time_limit), initial_observations)
        origin = encoder.origin.skipping(index.last_rows[index.lacks_successor], NO_SUCCESSOR)
        is_inferred = episodes.action_space is None
        return Dataset(encoder.observations, encoder.actions, rows, starts, index, origin, is_inferred)

    @staticmethod
    def from_arrays(
        *,
        observations: Any,
        actions: Any,
        rewards: ArrayLike,
        next_observations: Any = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        episode_ids: ArrayLike | None = None,
        action_probs: ArrayLike | None = None,
        action_masks: ArrayLike | None = None,
        initial_observations: Any = None,
        observation_space: spaces.Space[Any] | None = None,
        action_space: spaces.Space[Any] | None = None,
    ) -> "Dataset":
        """Rows in episode order. An episode ends at a flag, at a change of id, and at the last row.

        In place of `next_observations`, `observations` may hold one more row for each episode: its final one.
        """
        episodes = Episodes.from_rows(
            observations=observations,
            actions=actions,
            rewards=rewards,
            next_observations=next_observations,
            terminated=terminated,
            truncated=truncated,
            episode_ids=episode_ids,
            action_probs=action_probs,
            action_masks=action_masks,
            observation_space=observation_space,
            action_space=action_space,
            origin=Origin.of_arrays(observations),
        )
        return Dataset.from_episodes(episodes, initial_observations)

    @staticmethod
    def from_transitions(
        *,
        observations: Any,
        actions: Any,
        rewards: ArrayLike,
        next_observations: Any,
        terminated: ArrayLike,
        initial_observations: Any,
        weights: ArrayLike | None = None,
        initial_weights: ArrayLike | None = None,
        action_probs: ArrayLike | None = None,
        action_masks: ArrayLike | None = None,
        next_action_masks: ArrayLike | None = None,
        observation_space: spaces.Space[Any] | None = None,
        action_space: spaces.Space[Any] | None = None,
    ) -> "Dataset":
        """Independent (s, a, r, s′) tuples in any order, with the start states apart. Weights need not sum to 1."""
        origin = Origin.of_arrays(observations)
        rows = len(number_field(rewards, "rewards", None, origin))
        if not rows:
            raise origin.error("the log holds no rows.")
        current = batch_field(observations, "observations", rows, observation_space, origin)
        following = batch_field(next_observations, "next_observations", rows, observation_space, origin)
        initial = batch_field(initial_observations, "initial_observations", None, observation_space, origin)
        taken = batch_field(actions, "actions", rows, action_space, origin)
        encoder = Encoder.for_log([current, following, initial], taken, observation_space, action_space, origin)
        logged = encoder.transitions(
            states=encoder.states(current, "observations"),
            actions=taken,
            rewards=rewards,
            next_states=encoder.states(following, "next_observations"),
            terminated=flag_field(terminated, "terminated", rows, origin),
            weights=weight_field(weights, "weights", rows, origin),
            episodes=np.arange(rows),
            action_probs=action_probs,
            action_masks=action_masks,
        )
        next_masks = mask_field(next_action_masks, "next_action_masks", rows, encoder.actions, origin)
        logged = replace(logged, next_masks=masks_at(logged.next_states, logged) if next_masks is None else next_masks)
        starts = encoder.starts_apart(initial, initial_weights, logged)
        return Dataset(
            encoder.observations, encoder.actions, logged, starts, None, encoder.origin, action_space is None
        )

    @staticmethod
    def from_table(
        table: Any,
        *,
        observation_space: spaces.Space[Any] | None = None,
        action_space: spaces.Space[Any] | None = None,
        initial_observations: Any = None,
        time_limit: int | None = None,
        **options: Any,
    ) -> "Dataset":
        """A pandas, Polars or Arrow table with one row for each step. The options are those of `load`."""
        episodes = read_table(table, TableOptions(**options), observation_space, action_space)
        return Dataset.from_episodes(episodes, initial_observations, time_limit)

    @cached_property
    def transitions(self) -> Transitions:
        """The logged steps whose successor is known."""
        if self.episodes is None or not self.episodes.lacks_successor.any():
            return self.logged
        is_known = np.ones(len(self.logged), bool)
        is_known[self.episodes.last_rows[self.episodes.lacks_successor]] = False
        return self.logged[is_known]

    def __len__(self) -> int:
        return len(self.transitions)

    def __repr__(self) -> str:
        units = "loose" if self.episodes is None else f"in {len(self.episodes):,} episodes"
        return f"Dataset({len(self):,} transitions {units}, {self.observation_space}, {self.action_space})"

    @property
    def observation_space(self) -> spaces.Space[Any]:
        return self.observation_schema.space

    @property
    def action_space(self) -> spaces.Space[Any]:
        return self.action_schema.space

    @property
    def observations(self) -> Batch:
        return self.observation_schema.decode(self.transitions.states)

    @property
    def actions(self) -> Batch:
        return self.action_schema.decode(self.transitions.actions)

    @property
    def rewards(self) -> Floats:
        return self.transitions.rewards

    @property
    def next_observations(self) -> Batch:
        return self.observation_schema.decode(self.transitions.next_states)

    @property
    def terminated(self) -> Bools:
        return self.transitions.terminated

    @property
    def initial_observations(self) -> Batch:
        return self.observation_schema.decode(self.starts.states)

    def to_table(self, path: str | PathLike[str] | None = None, *, overwrite: bool = False) -> dict[str, NDArray[Any]]:
        """The log as named columns, with one row for each step. With a path, also as CSV, Parquet or JSON lines."""
        return export_table(self, path, overwrite)

    def subset(self, episodes: ArrayLike) -> "Dataset":
        """The episodes with these numbers, or these loose tuples, in the log's order. Starts given apart all stay."""
        is_kept, numbers = np.zeros(int(self.logged.episodes[-1]) + 1, bool), np.asarray(episodes)
        if numbers.dtype.kind not in "iu" or not numbers.size or not 0 <= numbers.min() <= numbers.max() < len(is_kept):
            raise self.origin.error(f"a subset needs at least one episode, each a number from 0 to {len(is_kept) - 1}.")
        is_kept[numbers] = True
        steps, renumbered, starts = np.flatnonzero(is_kept[self.logged.episodes]), is_kept.cumsum() - 1, self.starts
        if starts.episodes is not None:
            starts = replace(starts, episodes=renumbered[starts.episodes])[is_kept[starts.episodes]]
        if not len(starts):
            raise self.origin.error("no episode of the subset is logged from its first step. Include one that is.")
        return replace(
            self,
            logged=replace(self.logged, episodes=renumbered[self.logged.episodes])[steps],
            starts=starts,
            episodes=None if self.episodes is None else self.episodes[is_kept],
            origin=self.origin.of_steps(steps),
        )

    def without_cut_finals(self, reason: str) -> "Dataset":
        """The log as if no cut episode had stored its final observation. The rows that this costs are listed."""
        assert self.episodes is not None
        rows, index, lost = censored(self.logged, self.episodes)
        return replace(self, logged=rows, episodes=index, origin=self.origin.skipping(lost, reason))

    def episode_returns(self, gamma: float = 1.0) -> Floats:
        """The sum of each episode's logged rewards, discounted by `gamma`."""
        if self.episodes is None:
            raise self.origin.error("loose tuples have no episodes, and so no returns.")
        return np.add.reduceat(self.logged.rewards * gamma**self.episodes.steps, self.episodes.first_rows)
