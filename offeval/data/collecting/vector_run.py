"""Running a vector env, in any autoreset mode, until it has given the wanted episodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from offeval.arrays import Batch, Bools, Ints
from offeval.data.collecting.autoreset import autoreset_mode, guarding_final_observations, without_overwritten_finals
from offeval.data.collecting.behavior import Behavior
from offeval.data.collecting.quotas import Quotas
from offeval.data.collecting.tape import Tape
from offeval.data.copies import Roll
from offeval.data.env_masks import vector_masks
from offeval.data.episodes import Episodes
from offeval.spaces import as_batch, concatenate, take


class VectorRun:
    """The run goes on while any sub-env is in a wanted episode. So one of those is watched from tick to tick,
    and the endings of all are found in bulk when it stops.
    """

    def __init__(
        self, env: VectorEnv[Any, Any, Any], actor: Behavior, episodes: int, max_steps: int, on_cut: Callable[[], None]
    ) -> None:
        self.env, self.actor, self.max_steps, self.on_cut = env, actor, max_steps, on_cut
        self.quotas, self.tape, self.now = Quotas(episodes, env.num_envs), Tape(env), 0
        self.needs_resets = autoreset_mode(env) == "Disabled"
        self.idle_ticks = 0 if self.needs_resets else 1
        """By default the tick after an end ignores its action and only resets."""
        self.same_step_resets: list[tuple[Ints, Batch, Batch]] = []
        """Cells that an ending shared with a reset, their final observations, and the starts that followed."""

    def run(self, seed: int) -> Episodes:
        with guarding_final_observations(self.env) as is_guarded:
            self._play(seed)
        envs, first_ticks, lengths, terminated = self.quotas.episodes()
        if (is_cut := lengths > self.max_steps).any():
            self.on_cut()
        log = self.tape.episodes(
            self.tape.cells(first_ticks, envs), lengths.clip(max=self.max_steps), terminated & ~is_cut
        )
        if is_guarded or not self.same_step_resets:
            return log
        cells, finals, restarts = concatenate(self.same_step_resets)
        return without_overwritten_finals(log, take(self.tape.seen(), cells), finals, restarts)

    def _play(self, seed: int) -> None:
        observations, info = self.env.reset(seed=seed)
        masks, quotas = vector_masks(info), self.quotas
        while quotas.owed.any():
            # Any sub-env in a wanted episode would do; the one with most to do saves work.
            outlook = quotas.owed * (float(self.max_steps) - (self.now - quotas.first_ticks))
            if outlook.max() > 0:
                observations, masks = self._follow(int(outlook.argmax()), observations, masks)
                continue
            # Not every vector env can reset one sub-env, so those that were cut have waited for the others.
            self.on_cut()
            quotas.cut_all(self.now)
            if quotas.owed.any():
                observations, masks = self._reset(np.arange(self.env.num_envs), observations, None)
        self.tape.observations.add(observations)

    def _follow(self, watched: int, observations: Batch, masks: Any) -> tuple[Batch, Any]:
        """Step until the watched sub-env has given its episodes, or is cut."""
        tape, terminations, truncations = self.tape, Roll(), Roll()
        owed, cut_at = int(self.quotas.owed[watched]), int(self.quotas.first_ticks[watched]) + self.max_steps
        while owed and self.now < cut_at:
            tape.observations.add(observations)
            if masks is not None:
                tape.masks.add(self.now, masks)
            actions, probs = self.actor.draw(observations, masks)
            tape.actions.add(actions)
            if probs is not None:
                tape.probs.add(probs)
            observations, rewards, terminated, truncated, info = self.env.step(actions)
            tape.rewards.add(rewards)
            terminations.add(terminated)
            truncations.add(truncated)
            self.now, masks = self.now + 1, None
            if info:
                masks = vector_masks(info)
                if (stored := info.get("final_obs", info.get("final_observation"))) is not None:
                    has_stored = info.get("_final_obs", info.get("_final_observation", True))
                    self._note_same_step(np.logical_or(terminated, truncated) & has_stored, stored, observations)
            if terminated[watched] or truncated[watched]:
                owed, cut_at = owed - 1, self.now + self.idle_ticks + self.max_steps
            if self.needs_resets and (is_done := np.logical_or(terminated, truncated)).any():
                observations, masks = self._reset(is_done.nonzero()[0], observations, masks, reset_mask=is_done)
        self.quotas.note_endings(terminations.stacked(), truncations.stacked(), self.now, self.idle_ticks)
        return observations, masks

    def _note_same_step(self, was_reset: Bools, stored: Any, observations: Batch) -> None:
        """Sub-envs that were reset in the step that ended them leave their final observations in `info`."""
        if len(envs := was_reset.nonzero()[0]):
            finals = as_batch([stored[place] for place in envs], self.env.single_observation_space)
            cells = self.tape.cells(self.now - 1, envs)
            self.tape.replaced.append((cells, finals))
            self.same_step_resets.append((cells, finals, self._rows(observations, envs)))
            self.idle_ticks = 0

    def _reset(self, envs: Ints, observations: Batch, masks: Any, **options: Any) -> tuple[Batch, Any]:
        self.tape.replaced.append((self.tape.cells(self.now - 1, envs), self._rows(observations, envs)))
        observations, info = self.env.reset(options=options or None)
        fresh = vector_masks(info)
        if masks is None:
            return observations, fresh
        masks[envs] = 1 if fresh is None else fresh[envs]
        return observations, masks

    def _rows(self, observations: Batch, envs: Ints) -> Batch:
        return take(as_batch(observations, self.env.single_observation_space), envs)
