"""Small problems with exact answers, and their moments written out as tables, apart from the package's own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces

import offeval as oe
from offeval_envs import RandomMDP


def table_features(table):
    """A linear class from a (states, actions, features) array."""
    return oe.Linear(lambda observations, actions: table[observations, actions])


def one_hot(states, actions):
    return table_features(np.eye(states * actions).reshape(states, actions, -1))


def loop(rewards=(1.0,), actions=None, action_count=2):
    """One state that loops, as one cut episode."""
    rows = len(rewards)
    return oe.Dataset.from_arrays(
        observations=np.zeros(rows, int),
        actions=np.zeros(rows, int) if actions is None else actions,
        rewards=rewards,
        next_observations=np.zeros(rows, int),
        truncated=np.arange(rows) == rows - 1,
        action_space=spaces.Discrete(action_count),
    )


@dataclass(frozen=True)
class Known:
    """A random MDP with a noiseless log. Vectors have one entry for each pair."""

    seed: int = 0
    states: int = 6
    actions: int = 2
    gamma: float = 0.9
    termination: float = 0.1

    @cached_property
    def env(self):
        return RandomMDP(self.states, self.actions, termination=self.termination, seed=self.seed)

    @cached_property
    def mdp(self):
        return oe.MDP.from_env(self.env)

    @property
    def target(self):
        return self.env.target_policy

    @cached_property
    def log(self):
        return self.mdp.log_distribution(self.env.behavior_policy, max_steps=20)

    @cached_property
    def data(self):
        return self.mdp.exact_log(self.log)

    @property
    def value(self):
        return self.mdp.value(self.target, self.gamma)

    @property
    def q(self):
        return self.mdp.q(self.target, self.gamma).ravel()

    @property
    def w(self):
        return self.mdp.w(self.target, self.log, self.gamma).ravel()

    @property
    def rewards(self):
        return self.mdp.mean_rewards.ravel()

    @property
    def starts(self):
        return (self.mdp.start[:, None] * self.target).ravel()

    @cached_property
    def flow(self):
        """D (I − γP)."""
        going_on = self.mdp.bellman(self.target, self.gamma).continuation.toarray()
        transitions = (going_on[:, :, None] * self.target).reshape(self.log.size, -1)
        return self.log.reshape(-1, 1) * (np.eye(self.log.size) - self.gamma * transitions)

    def random_features(self, count, seed):
        return np.random.default_rng([self.seed, seed]).normal(size=(self.log.size, count))

    def random_distribution(self, seed):
        return np.random.default_rng([self.seed, seed]).dirichlet(np.full(self.log.size, 3))

    def linear(self, matrix):
        return table_features(matrix.reshape(*self.mdp.shape, -1))

    def measure(self, weights):
        return oe.Measure.samples(*self.mdp.pairs, weights)

    def evaluate(self, estimator, data=None, **options):
        data = self.data if data is None else data
        return oe.evaluate(data, oe.Policy.from_table(self.target), gamma=self.gamma, estimator=estimator, **options)

    def fitted_q(self, estimator):
        return self.evaluate(estimator).q(*self.mdp.pairs)

    def fitted_w(self, estimator):
        return self.evaluate(estimator).w(*self.mdp.pairs)
