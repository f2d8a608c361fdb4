"""The base of environments that are nothing but a transition table."""

from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

Outcome: TypeAlias = tuple[float, int, float, bool]
"""Probability, next state, reward, and whether the episode ends."""


class TableEnv(gymnasium.Env[int, int]):
    """Steps by the table `P[state][action]`, from `initial_state_distrib`, as Gymnasium's toy-text envs do."""

    def __init__(self, outcomes: Callable[[int, int], list[Outcome]], start: ArrayLike, actions: int) -> None:
        self.initial_state_distrib = np.asarray(start, np.float64)
        states = len(self.initial_state_distrib)
        self.P = {state: {action: outcomes(state, action) for action in range(actions)} for state in range(states)}
        self.observation_space: spaces.Space[Any] = spaces.Discrete(states)
        self.action_space: spaces.Space[Any] = spaces.Discrete(actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = int(self.np_random.choice(len(self.P), p=self.initial_state_distrib))
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        *first_outcomes, outcome = self.P[self.state][int(action)]
        draw = self.np_random.random()
        for candidate in first_outcomes:
            draw -= candidate[0]
            if draw < 0:
                outcome = candidate
                break
        _, self.state, reward, terminated = outcome
        return self.state, reward, terminated, False, {}
