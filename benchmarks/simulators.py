"""Vector envs for the benchmark tasks. Their episodes never end, so `collect` cuts them with `max_steps`."""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space
from scipy import linalg, special


class Simulator(VectorEnv):
    """A subclass gives the two spaces, `start` and `advance`, each for all sub-envs at once."""

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.states = self.start(self.np_random)
        return self.states.astype(np.float32), {}

    def step(self, actions):
        self.states, rewards = self.advance(self.states, actions, self.np_random)
        never = np.zeros(self.num_envs, bool)
        return self.states.astype(np.float32), rewards, never, never, {}


def real_vectors(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,))


class LinearSystem(Simulator):
    """x′ = A x + B u + noise, at a cost of |x|² / 40 + |u|² / 10. The actions reach the six slow modes only."""

    FEATURES, ACTIONS, NOISE = 40, 6, 0.15
    single_observation_space, single_action_space = real_vectors(FEATURES), real_vectors(ACTIONS)
    _axes = linalg.qr(np.random.default_rng(0).standard_normal((FEATURES, FEATURES)))[0]
    A = _axes * np.r_[np.linspace(0.99, 0.94, ACTIONS), np.linspace(0.8, -0.5, FEATURES - ACTIONS)] @ _axes.T
    B = _axes[:, :ACTIONS]

    def start(self, rng):
        return rng.standard_normal((self.num_envs, self.FEATURES)) / 2

    def advance(self, states, actions, rng):
        costs = (states**2).mean(axis=1) + (actions**2).sum(axis=1) / 10
        return states @ self.A.T + actions @ self.B.T + self.NOISE * rng.standard_normal(states.shape), -costs

    @classmethod
    def value(cls, gains: np.ndarray, deviation: float, gamma: float) -> float:
        """Exact, for actions that are Gaussian about `gains` @ x: the cost to go is xᵀ P x plus a constant."""
        step_cost = np.eye(cls.FEATURES) / cls.FEATURES + gains.T @ gains / 10
        cost = linalg.solve_discrete_lyapunov(gamma**0.5 * (cls.A + cls.B @ gains).T, step_cost)
        noise = cls.NOISE**2 * np.eye(cls.FEATURES) + deviation**2 * cls.B @ cls.B.T
        each_step = gamma * np.trace(cost @ noise) + cls.ACTIONS * deviation**2 / 10
        return -float(np.trace(cost) / 4 + each_step / (1 - gamma))


class Inventory(Simulator):
    """Order 0 to 24 units, which arrive a step later. The state is the stock, the last order and the demand's rate."""

    ORDERS, SHELF = 25, 60
    single_observation_space, single_action_space = real_vectors(3), spaces.Discrete(ORDERS)

    def start(self, rng):
        size = self.num_envs
        return np.column_stack([rng.integers(0, 20, size), rng.integers(0, 12, size), rng.uniform(6, 12, size)])

    def advance(self, states, actions, rng):
        stock, arriving, rate = states.T
        stock = np.minimum(stock + arriving, self.SHELF)
        sold = np.minimum(stock, rng.poisson(rate))
        profits = 3 * sold - actions - 4 * (actions > 0) - 0.3 * (stock - sold)
        rate = np.clip(9 + 0.9 * (rate - 9) + rng.standard_normal(self.num_envs), 1, 20)
        return np.column_stack([stock - sold, actions, rate]), profits


class Dosing(Simulator):
    """A dose from 0 to 1 raises a drug's level, which eases a symptom. Too high a level does harm of its own."""

    single_observation_space, single_action_space = real_vectors(2), spaces.Box(0, 1, (1,))

    def start(self, rng):
        return rng.uniform([0, 0.4], [0.6, 1], (self.num_envs, 2))

    def advance(self, states, actions, rng):
        level = 0.6 * states[:, 0] + actions[:, 0] * rng.uniform(0.8, 1.2, self.num_envs)
        relief = special.expit(5 * (level - 0.8))
        symptom = 0.7 * states[:, 1] + 0.3 * (1 - relief) + 0.05 * rng.standard_normal(self.num_envs)
        return np.column_stack([level, symptom]), -symptom - np.maximum(level - 1.4, 0) ** 2
