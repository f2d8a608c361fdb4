"""Graph, after Voloshin et al., "Empirical Study of Off-Policy Policy Evaluation for Reinforcement Learning"."""

import numpy as np
from numpy.typing import NDArray

from offeval_envs.table import Outcome, TableEnv


class Graph(TableEnv):
    """From state 0, at step t, action 0 leads to state 2t + 1 and pays 1; action 1 leads to 2t + 2 and pays −1.

    The episode ends after `length` steps. `behavior_policy` takes action 0 with probability 0.1, and
    `target_policy` with probability 0.9.
    """

    def __init__(self, length: int = 10) -> None:
        if length < 1:
            raise ValueError(f"length must be at least 1, not {length}.")
        self.length = length
        super().__init__(self._outcomes, np.arange(2 * length + 1) == 0, actions=2)
        self.behavior_policy = self.policy(0.1)
        self.target_policy = self.policy(0.9)

    def policy(self, probability: float) -> NDArray[np.float64]:
        """The table of the policy that takes action 0 with this probability in every state."""
        return np.tile([probability, 1.0 - probability], (len(self.P), 1))

    def _outcomes(self, state: int, action: int) -> list[Outcome]:
        step = (state + 1) // 2
        if step == self.length:
            return [(1.0, state, 0.0, True)]
        return [(1.0, 2 * step + 1 + action, 1.0 - 2 * action, step == self.length - 1)]
