"""Episodes as readers hand them over: in the user's own values, with their endings made explicit."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from offeval.arrays import Batch, Bools, Ints
from offeval.data.fields import batch_field, flag_field, number_field, refuse_rows
from offeval.data.jumps import JUMP, jumps
from offeval.data.origin import Origin
from offeval.spaces import as_batch, batch_length, concatenate, take


@dataclass(frozen=True, eq=False)
class Episode:
    """One episode of n steps. It has n + 1 observations, or n where the last was not stored."""

    observations: Batch
    actions: Batch
    rewards: ArrayLike
    terminated: bool
    action_probs: ArrayLike | None = None
    action_masks: ArrayLike | None = None
    is_from_start: bool = True
    """False where the recording began in the middle of the episode."""


@dataclass(frozen=True, eq=False)
class LoneFlag:
    """A flag such as `done`, which a source sets at time limits as well as at real endings."""

    name: str
    steps: Ints
    """For each episode, the steps that it had run by its last row, logged or not."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episodes laid end to end, so that a million short ones cost no more than one long one.

    Each ends in one of three ways: terminated, cut with a known final observation, or cut without one.
    """

    # One entry for each step.
    observations: Batch
    actions: Batch
    rewards: ArrayLike
    # One entry for each episode.
    lengths: Ints
    terminated: Bools
    has_final: Bools
    final_observations: Batch | None
    """Only of the episodes that have one."""
    is_from_start: Bools | None = None
    lone_flag: LoneFlag | None = None
    """Set where `terminated` holds such a flag."""
    # Optional, one entry for each step.
    action_probs: ArrayLike | None = None
    action_masks: ArrayLike | None = None

    observation_space: spaces.Space[Any] | None = None
    action_space: spaces.Space[Any] | None = None
    origin: Origin = field(default_factory=Origin)

    @staticmethod
    def from_list(
        episodes: Iterable[Episode],
        *,
        observation_space: spaces.Space[Any] | None = None,
        action_space: spaces.Space[Any] | None = None,
        origin: Origin | None = None,
    ) -> "Episodes":
        origin, episodes = origin or Origin(), list(episodes)
        if not episodes:
            raise origin.error("the log holds no episodes.")
        lengths = np.array([np.size(episode.rewards) for episode in episodes])
        observations = [as_batch(episode.observations, observation_space) for episode in episodes]
        actions = [as_batch(episode.actions, action_space) for episode in episodes]
        observation_counts = np.array([batch_length(batch) for batch in observations])
        for number, (steps, seen, taken) in enumerate(zip(lengths, observation_counts, actions, strict=True)):
            if not steps or batch_length(taken) != steps or seen not in (steps, steps + 1):
                raise origin.error(
                    f"episode {number} has {seen} observations, {batch_length(taken)} actions and {steps} rewards. "
                    "An episode of n ≥ 1 steps needs n actions, n rewards, and n or n + 1 observations."
                )
        has_final = observation_counts > lengths
        is_final = np.zeros(observation_counts.sum(), bool)
        is_final[observation_counts.cumsum()[has_final] - 1] = True
        with origin.naming("observations"):
            all_observations = concatenate(observations)
        with origin.naming("actions"):
            all_actions = concatenate(actions)
        return Episodes(
            observations=take(all_observations, ~is_final),
            actions=all_actions,
            rewards=np.concatenate([np.ravel(episode.rewards) for episode in episodes]),
            lengths=lengths,
            terminated=np.array([episode.terminated for episode in episodes], bool),
            has_final=has_final,
            final_observations=take(all_observations, is_final) if has_final.any() else None,
            is_from_start=np.array([episode.is_from_start for episode in episodes], bool),
            action_probs=_join_optional(episodes, "action_probs", lengths, origin),
            action_masks=_join_optional(episodes, "action_masks", lengths, origin),
            observation_space=observation_space,
            action_space=action_space,
            origin=origin,
        )

    @staticmethod
    def from_rows(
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
        observation_space: spaces.Space[Any] | None = None,
        action_space: spaces.Space[Any] | None = None,
        origin: Origin | None = None,
    ) -> "Episodes":
        """Find the episodes among rows in order. One ends at a flag, at a change of id, and at the last row."""
        origin = origin or Origin()
        rewards = number_field(rewards, "rewards", None, origin)
        rows = len(rewards)
        if not rows:
            raise origin.error("the log holds no rows.")
        if terminated is None and truncated is None and episode_ids is None:
            raise origin.error(
                "nothing says where episodes end. Supply episode ids, or terminated and truncated flags."
            )
        is_terminal = flag_field(terminated, "terminated", rows, origin)
        is_last = is_terminal | flag_field(truncated, "truncated", rows, origin)
        is_last[-1] = True
        if episode_ids is not None:
            ids = batch_field(episode_ids, "episode_ids", rows, None, origin)
            is_last[:-1] |= ids[1:] != ids[:-1]
        last_rows = np.flatnonzero(is_last)
        observations, finals = batch_field(observations, "observations", None, observation_space, origin), None
        if next_observations is None and batch_length(observations) == rows + len(last_rows):
            is_final = np.insert(np.zeros(rows, bool), last_rows + 1, True)
            observations, finals = take(observations, ~is_final), take(observations, is_final)
        observations = batch_field(observations, "observations", rows, observation_space, origin)
        episodes = Episodes(
            observations=observations,
            actions=batch_field(actions, "actions", rows, action_space, origin),
            rewards=rewards,
            lengths=np.diff(last_rows, prepend=-1),
            terminated=is_terminal[last_rows],
            has_final=np.full(len(last_rows), finals is not None),
            final_observations=finals,
            action_probs=action_probs,
            action_masks=action_masks,
            observation_space=observation_space,
            action_space=action_space,
            origin=origin,
        )
        if next_observations is None:
            return episodes
        successors = batch_field(next_observations, "next_observations", rows, observation_space, origin)
        with origin.naming("next_observations"):
            is_jump = jumps(observations, successors)
        refuse_rows(is_jump & ~is_last, JUMP, "next_observations", origin)
        return replace(episodes, has_final=~episodes.has_final, final_observations=take(successors, last_rows))


def assuming(log: Episodes, sentence: str) -> Episodes:
    """The log, with one more of the assumptions that its results will state."""
    return replace(log, origin=replace(log.origin, assumptions=(*log.origin.assumptions, sentence)))


def _join_optional(episodes: list[Episode], name: str, lengths: Ints, origin: Origin) -> NDArray[Any] | None:
    parts = [getattr(episode, name) for episode in episodes]
    if all(part is None for part in parts):
        return None
    for number, (part, steps) in enumerate(zip(parts, lengths, strict=True)):
        if part is None or len(part) != steps:
            raise origin.error(f"episode {number} needs {name} for each of its {steps} steps, as the others have.")
    return np.concatenate(parts)
