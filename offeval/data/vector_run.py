"""Whole episodes from a vector env, in any autoreset mode."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from offeval.arrays import Batch, Bools, Ints
from offeval.data.autoreset import autoreset_mode, guarding_final_observations, without_overwritten_finals
from offeval.data.behavior import Behavior, copier
from offeval.data.env_masks import masks_by_row
from offeval.data.episodes import Episodes
from offeval.spaces import as_batch, concatenate, take


class VectorRun:
    """Each sub-env owes a fixed number of episodes. Taking those that finish first would favour short ones.

    A tick is one step of all sub-envs. Every tick is kept whole, and the episodes are cut out at the end.
    """

    def __init__(
        self, env: VectorEnv[Any, Any, Any], actor: Behavior, episodes: int, max_steps: int, on_cut: Callable[[], None]
    ) -> None:
        self.env, self.actor, self.max_steps, self.on_cut = env, actor, max_steps, on_cut
        self.needs_resets = autoreset_mode(env) == "Disabled"
        self.owed = np.bincount(np.arange(episodes) % env.num_envs, minlength=env.num_envs)
        self.is_open = self.owed > 0
        """Which sub-envs are in an episode that is wanted."""
        self.first_tick = np.zeros(env.num_envs, int)
        self.ticks: list[tuple[Batch, Batch, Any, Any]] = []
        self.masks: list[tuple[int, Any]] = []
        self.closed: list[tuple[Ints, Ints, int, Bools, Batch]] = []
        self.same_step_resets: list[tuple[Batch, Batch, Batch]] = []
        """The observations around each reset that shared a step with an ending: before the end, at it, and after."""

    def run(self, seed: int) -> Episodes:
        with guarding_final_observations(self.env) as is_guarded:
            episodes = self._run(seed)
        return episodes if is_guarded else without_overwritten_finals(episodes, self.same_step_resets)

    def _run(self, seed: int) -> Episodes:
        env, ticks = self.env, self.ticks
        keep_observations = copier(env.single_observation_space, is_batch=True)
        keep_actions = copier(env.single_action_space, is_batch=True)
        observations, info = env.reset(seed=seed)
        masks, next_cut = _masks_in(info), self.max_steps
        while True:
            if masks is not None:
                self.masks.append((len(ticks), masks))
            seen = keep_observations(observations)
            actions, probs = self.actor.draw(observations, masks)
            taken = keep_actions(actions)
            observations, rewards, terminated, truncated, info = env.step(actions)
            ticks.append((seen, taken, np.array(rewards), probs))
            masks = _masks_in(info)
            is_closing = is_done = np.logical_or(terminated, truncated)
            if len(ticks) >= next_cut:
                is_closing = is_done | self._cut(is_done)
                next_cut = max(len(ticks) + 1, self.first_tick[self.is_open].min() + self.max_steps)
            if not np.count_nonzero(is_closing):
                continue
            self._close((is_closing & self.is_open).nonzero()[0], observations, terminated, info)
            # By default the tick after an end ignores its action and only resets, so the next episode starts later.
            starts_now = self.needs_resets or "final_obs" in info or "final_observation" in info
            self.first_tick[is_done] = len(ticks) + (not starts_now)
            # A sub-env that was cut stays closed until its own episode ends.
            np.logical_and(is_done, self.owed, out=self.is_open, where=is_closing)
            if not np.count_nonzero(self.is_open):
                if not self.owed.any():
                    return self._episodes()
                # Not every vector env can reset one sub-env, so one that was cut waits for the others.
                observations, info = env.reset()
                masks, self.is_open, self.first_tick[:] = _masks_in(info), self.owed > 0, len(ticks)
            elif self.needs_resets and is_done.any():
                observations, info = env.reset(options={"reset_mask": is_done.copy()})
                masks = _masks_after_reset(masks, _masks_in(info), is_done)

    def _cut(self, is_done: Bools) -> Bools:
        is_cut = self.is_open & ~is_done & (len(self.ticks) - self.first_tick >= self.max_steps)
        if is_cut.any():
            self.on_cut()
        return is_cut

    def _close(self, envs: Ints, observations: Batch, terminated: Bools, info: dict[str, Any]) -> None:
        if not len(envs):
            return
        finals = take(observations, envs)
        if (stored := info.get("final_obs", info.get("final_observation"))) is not None:
            # These sub-envs were reset in the same step, so `observations` holds the start of their next episodes.
            has_stored = info.get("_final_obs", info.get("_final_observation", np.ones(len(self.owed), bool)))
            rows = [stored[i] if has_stored[i] else take(observations, i) for i in envs]
            finals, restarts = as_batch(rows, self.env.single_observation_space), finals
            self.same_step_resets.append((take(self.ticks[-1][0], envs), finals, restarts))
        self.closed.append((envs, self.first_tick[envs], len(self.ticks), terminated[envs], finals))
        self.owed[envs] -= 1

    def _episodes(self) -> Episodes:
        envs_by_tick, first_ticks, end_ticks, terminated, finals = zip(*self.closed, strict=True)
        envs, first = np.concatenate(envs_by_tick), np.concatenate(first_ticks)
        # In order of their start, which unlike their end says nothing about their length.
        order = np.lexsort((envs, first))
        lengths = (np.repeat(end_ticks, list(map(len, envs_by_tick))) - first)[order]
        ticks = np.arange(lengths.sum()) + (first[order] - (lengths.cumsum() - lengths)).repeat(lengths)
        rows = ticks * self.env.num_envs + envs[order].repeat(lengths)
        observations, actions, rewards, probs = zip(*self.ticks, strict=True)
        masks = masks_by_row(self.masks, len(self.ticks))
        return Episodes(
            observations=take(concatenate(observations), rows),
            actions=take(concatenate(actions), rows),
            rewards=np.concatenate(rewards)[rows],
            lengths=lengths,
            terminated=np.concatenate(terminated)[order].astype(bool),
            has_final=np.ones(len(lengths), bool),
            final_observations=take(concatenate(finals), order),
            action_probs=None if probs[0] is None else np.concatenate(probs)[rows],
            action_masks=None if masks is None else masks.reshape(-1, *masks.shape[2:])[rows],
        )


def _masks_in(info: dict[str, Any]) -> Any:
    """A copy of the masks, in which a sub-env that gave none allows every action."""
    if (masks := info.get("action_mask")) is None:
        return None
    is_given = info.get("_action_mask", np.ones(len(masks), bool))
    if masks.dtype == object:  # the sub-envs gave lists
        return masks_by_row([(row, masks[row]) for row in is_given.nonzero()[0]], len(masks))
    masks = masks.copy()
    masks[~is_given] = 1
    return masks


def _masks_after_reset(before: Any, fresh: Any, was_reset: Bools) -> Any:
    if before is None:
        return fresh
    before[was_reset] = 1 if fresh is None else fresh[was_reset]
    return before
