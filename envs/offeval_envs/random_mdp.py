"""Small random MDPs, for tests that should hold on any problem."""

import numpy as np

from offeval_envs.table import Outcome, TableEnv


class RandomMDP(TableEnv):
    """An MDP drawn from `seed`, with a `target_policy` and a `behavior_policy` that covers every action.

    Each pair leads to `branching` states (by default all), each with its own reward in [0, 1]. Each pair also has
    its own chance to end the episode, whose mean is `termination`, so policies differ in episode length.
    """

    def __init__(
        self, states: int = 5, actions: int = 2, *, branching: int | None = None, termination: float = 0, seed: int = 0
    ) -> None:
        branching = states if branching is None else branching
        if actions < 1 or not 1 <= branching <= states or not 0 <= termination <= 1:
            raise ValueError("RandomMDP needs actions ≥ 1, 1 ≤ branching ≤ states and 0 ≤ termination ≤ 1.")
        rng = np.random.default_rng(seed)

        def outcomes(state: int, action: int) -> list[Outcome]:
            successors = rng.choice(states, branching, replace=False).tolist()
            probs, rewards = rng.dirichlet(np.ones(branching)).tolist(), rng.random(branching).tolist()
            ending = termination + rng.uniform(-0.5, 0.5) * min(termination, 1 - termination)
            return [
                (prob * share, successor, reward, terminated)
                for prob, successor, reward in zip(probs, successors, rewards, strict=True)
                for share, terminated in ((1 - ending, False), (ending, True))
                if share > 0
            ]

        super().__init__(outcomes, rng.dirichlet(np.ones(states)), actions)
        self.target_policy = rng.dirichlet(np.ones(actions), states)
        self.behavior_policy = (rng.dirichlet(np.ones(actions), states) + 1 / actions) / 2
