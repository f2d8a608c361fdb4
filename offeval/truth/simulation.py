"""True values by simulation, for envs that have no transition table."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from offeval.arrays import Floats
from offeval.data.collecting.behavior import Behavior
from offeval.errors import SettingError, check_count, check_gamma
from offeval.policies import as_policy

NEGLIGIBLE_DISCOUNT = 1e-6
"""An episode that has not ended is left once γᵗ falls below this."""
LONGEST_UNDISCOUNTED_EPISODE = 100_000


@dataclass(frozen=True, eq=False)
class SimulatedValue:
    """The mean of simulated returns."""

    value: float
    standard_error: float
    returns: Floats = field(repr=False)


def monte_carlo(
    env: gymnasium.Env[Any, Any], policy: Any, gamma: float, episodes: int, seed: int, horizon: int | None = None
) -> SimulatedValue:
    """Run the policy in the env. A `TimeLimit` is passed over: only `horizon` cuts a return short."""
    check_gamma(gamma)
    check_count(episodes, "episodes", least=2)
    if not isinstance(env, gymnasium.Env):
        raise SettingError(f"monte_carlo needs one Gymnasium env, not a {type(env).__name__}. Use gymnasium.make.")
    if horizon is not None:
        check_count(horizon, "horizon")
    elif gamma < 1:
        horizon = math.ceil(math.log(NEGLIGIBLE_DISCOUNT, gamma)) if gamma else 1
    env, rng = _without_time_limit(env), np.random.default_rng(seed)
    env.reset(seed=int(rng.integers(2**63)))
    actor = Behavior(as_policy(policy), env.observation_space, env.action_space, rng)
    returns = np.array([_episode_return(env, actor, gamma, horizon) for _ in range(episodes)])
    return SimulatedValue(float(returns.mean()), float(returns.std(ddof=1)) / math.sqrt(episodes), returns)


def _episode_return(env: gymnasium.Env[Any, Any], actor: Behavior, gamma: float, horizon: int | None) -> float:
    observation, _ = env.reset()
    total = 0.0
    for step in range(horizon or LONGEST_UNDISCOUNTED_EPISODE):
        action, _ = actor.draw_one(observation, None)
        observation, reward, terminated, truncated, _ = env.step(action)
        total += gamma**step * float(reward)
        if terminated or step + 1 == horizon:
            return total
        if truncated:
            raise SettingError(
                f"The env itself cut an episode after {step + 1} steps, so the rest of its return is unknown. "
                f"Raise the env's own limit, or ask for horizon={step + 1}."
            )
    raise SettingError(
        f"With gamma=1 episodes must always end, and one was still running after {LONGEST_UNDISCOUNTED_EPISODE:,} "
        "steps. Use a gamma below 1, or a horizon."
    )


def _without_time_limit(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """The same env behind copies of its other wrappers, so that the caller's own stack keeps its limit."""
    if not isinstance(env, gymnasium.Wrapper):
        return env
    inner = _without_time_limit(env.env)
    if isinstance(env, gymnasium.wrappers.TimeLimit):
        return inner
    wrapper = copy.copy(env)
    wrapper.env = inner
    return wrapper
