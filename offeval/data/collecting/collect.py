"""`collect`: run a behaviour policy in a Gymnasium env, and keep what happens as a `Dataset`."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from offeval.data.collecting.behavior import Behavior
from offeval.data.collecting.vector_run import VectorRun
from offeval.data.copies import roll_for
from offeval.data.dataset import Dataset
from offeval.data.env_masks import MaskRoll, without_ignored_masks
from offeval.data.episodes import Episodes, assuming
from offeval.errors import PolicyError, SettingError, check_count
from offeval.policies import as_policy

ENDLESS = 250_000
"""Without `max_steps`, an episode of this many steps is taken as a sign that the env never ends."""


def collect(
    env: gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any],
    behavior: Any,
    *,
    episodes: int,
    seed: int = 0,
    max_steps: int | None = None,
    obey_masks: bool = False,
) -> Dataset:
    """Log `episodes` whole episodes of `behavior`, with its probabilities where it has them.

    `max_steps` cuts each episode at that length. Masks in `info["action_mask"]` are logged if the behaviour keeps
    to them; `obey_masks` makes it do so, by sharing the probability of forbidden actions among the rest.
    """
    check_count(episodes, "episodes")
    if max_steps is not None:
        check_count(max_steps, "max_steps")
    if isinstance(env, VectorEnv):
        spaces = env.single_observation_space, env.single_action_space
    elif isinstance(env, gymnasium.Env):
        spaces = env.observation_space, env.action_space
    else:
        raise SettingError(f"collect needs a Gymnasium Env or VectorEnv, not a {type(env).__name__}.")
    # Envs seed themselves with `seed`, `seed + 1` and so on. The same stream here would tie actions to their noise.
    rng = np.random.default_rng(seed).spawn(1)[0]
    actor = Behavior(as_policy(behavior), *spaces, rng, obey_masks)
    limit = _Limit(max_steps)
    if isinstance(env, VectorEnv):
        log = VectorRun(env, actor, episodes, limit.steps, limit.on_cut).run(int(seed))
    else:
        log = _run_single(env, actor, episodes, limit, int(seed))
    log = replace(log, observation_space=spaces[0], action_space=spaces[1])
    if log.action_probs is None:
        try:
            log = replace(log, action_probs=actor.probs_of(log.observations, log.actions))
        except PolicyError as error:
            log = assuming(log, f"No behaviour probabilities were logged. {error}")
    return Dataset.from_episodes(without_ignored_masks(log))


class _Limit:
    def __init__(self, max_steps: int | None) -> None:
        self.steps, self._is_wanted = max_steps or ENDLESS, max_steps is not None

    def on_cut(self) -> None:
        if not self._is_wanted:
            raise SettingError(f"An episode has run for {ENDLESS:,} steps and may never end. Pass max_steps=.")


def _run_single(env: gymnasium.Env[Any, Any], actor: Behavior, episodes: int, limit: _Limit, seed: int) -> Episodes:
    observations, finals, actions = map(roll_for, (env.observation_space, env.observation_space, env.action_space))
    rewards: list[Any] = []
    masks, probs, ends, endings = MaskRoll(), [], [], []
    for number in range(episodes):
        observation, info = env.reset(seed=None if number else seed)
        for _ in range(limit.steps):
            observations.add(observation)
            if (mask := info.get("action_mask")) is not None:
                masks.add(len(rewards), mask)
            action, prob = actor.draw_one(observation, mask)
            actions.add(action)
            probs.append(prob)
            observation, reward, terminated, truncated, info = env.step(action)
            rewards.append(reward.item() if isinstance(reward, np.ndarray) else reward)
            if terminated or truncated:
                break
        else:
            limit.on_cut()
        finals.add(observation)
        ends.append(len(rewards))
        endings.append(bool(terminated))
    return Episodes(
        observations=observations.stacked(),
        actions=actions.stacked(),
        rewards=np.array(rewards),
        lengths=np.diff(ends, prepend=0),
        terminated=np.array(endings),
        has_final=np.ones(episodes, bool),
        final_observations=finals.stacked(),
        action_probs=None if probs[0] is None else np.array(probs),
        action_masks=masks.table(len(rewards)),
    )
