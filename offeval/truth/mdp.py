"""`MDP`: a finite problem whose rules are known, with its exact values and logs drawn from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from scipy import sparse

from offeval.arrays import Bools, Floats, Ints
from offeval.data import Dataset
from offeval.errors import PolicyError, check_count, check_gamma
from offeval.policies import Policy
from offeval.policies.answers import checked_probs
from offeval.truth import logs
from offeval.truth.bellman import Bellman
from offeval.truth.checks import as_distribution
from offeval.truth.outcomes import Outcomes

PolicyOrTable: TypeAlias = Policy | ArrayLike


@dataclass(frozen=True, eq=False)
class MDP:
    """Make one with `from_env` or `from_arrays`. Every table, given or returned, is (states, actions).

    As everywhere in offeval, a time limit is not an ending: only `horizon` cuts a return short.
    """

    outcomes: Outcomes = field(repr=False)
    start: Floats = field(repr=False)
    observation_space: spaces.Discrete
    action_space: spaces.Discrete

    @staticmethod
    def from_env(env: gymnasium.Env[Any, Any]) -> "MDP":
        """For an env with `P` and `initial_state_distrib`, such as FrozenLake, Taxi and those of `offeval_envs`."""
        outcomes = Outcomes.from_env(env)
        base: Any = env.unwrapped
        start = as_distribution(base.initial_state_distrib, (int(base.observation_space.n),), "initial_state_distrib")
        return MDP(outcomes, start, base.observation_space, base.action_space)

    @staticmethod
    def from_arrays(transitions: ArrayLike, rewards: ArrayLike, start: ArrayLike, terminated: ArrayLike = 0) -> "MDP":
        """`transitions` is (states, actions, states), with rows that sum to 1, and `start` is (states,).

        `rewards` and `terminated`, a flag or a probability, are each a number, a table or shaped as `transitions`.
        """
        outcomes = Outcomes.from_arrays(transitions, rewards, terminated)
        states, actions, _ = np.shape(transitions)
        start = as_distribution(start, (states,), "start")
        return MDP(outcomes, start, spaces.Discrete(states), spaces.Discrete(actions))

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.observation_space.n), int(self.action_space.n)

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        """The observation and action of each cell of a table: `estimate.q(*mdp.pairs).reshape(mdp.shape)`."""
        return logs.labels(self, np.arange(np.prod(self.shape)))

    @cached_property
    def mean_rewards(self) -> Floats:
        return self._mean(self.outcomes.rewards)

    def table(self, policy: PolicyOrTable) -> Floats:
        """The policy's probability of each action in each state."""
        if isinstance(policy, Policy):
            observations = self.observation_space.start + np.arange(self.shape[0])
            policy = policy.on(self.observation_space, self.action_space).probs(observations)
        table = checked_probs(policy)
        if table.shape != self.shape:
            raise PolicyError(f"The policy's table has shape {table.shape}, but this MDP needs {self.shape}.")
        return table

    def bellman(self, policy: PolicyOrTable, gamma: float) -> Bellman:
        """The policy's Bellman equations, to solve for other rewards or other starts."""
        check_gamma(gamma)
        return Bellman(self._continuation, self._mean(self.outcomes.terminated) > 0, self.table(policy), gamma)

    def value(self, policy: PolicyOrTable, gamma: float, horizon: int | None = None) -> float:
        """The expected discounted return from the start distribution, or that of the first `horizon` steps."""
        return float((self._visits(policy, gamma, horizon) * self.mean_rewards).sum())

    def q(self, policy: PolicyOrTable, gamma: float, horizon: int | None = None) -> Floats:
        """The expected return from each pair. At γ = 1 it is NaN where the episode may never end."""
        bellman = self.bellman(policy, gamma)
        if horizon is None:
            return bellman.returns(self.mean_rewards)
        check_count(horizon, "horizon")
        q = np.zeros(self.shape)
        for _ in range(horizon):
            q = self.mean_rewards + bellman.ahead(q)
        return q

    def occupancy(self, policy: PolicyOrTable, gamma: float, start: ArrayLike | None = None) -> Floats:
        """(1 − γ) Σ γᵗ Pr(sₜ, aₜ), which sums to less than 1 where episodes end. At γ = 1, the expected visits.

        `start`, a distribution of pairs, takes the place of the MDP's own starts and the policy's first action.
        """
        if start is None:
            visits = self._visits(policy, gamma, None)
        else:
            visits = self.bellman(policy, gamma).visits(as_distribution(start, self.shape, "start"))
        return visits if gamma == 1 else (1 - gamma) * visits

    def w(self, policy: PolicyOrTable, log_distribution: ArrayLike, gamma: float) -> Floats:
        """The occupancy over the log's distribution: infinite where the policy goes and the log does not."""
        log = as_distribution(log_distribution, self.shape, "log_distribution")
        return density_ratio(self.occupancy(policy, gamma), log)

    def optimal_policy(self, gamma: float) -> Floats:
        """A best policy's table, by policy iteration. It stays uniform in states where the action never matters."""
        table = np.full(self.shape, 1 / self.shape[1])
        reachable = self._visits(table, gamma, None)
        while True:
            bellman = self.bellman(table, gamma)
            bellman.check_ends(reachable)
            q = bellman.returns(self.mean_rewards)
            # Changing only for a real gain keeps ties, and rounding, from leading into a loop.
            gains = q.max(axis=1) - (table * q).sum(axis=1) > 1e-11 * np.nanmax(np.abs(q))
            if not gains.any():
                return table
            table[gains] = np.eye(self.shape[1])[q[gains].argmax(axis=1)]

    def log_distribution(self, behavior: PolicyOrTable, max_steps: int) -> Floats:
        """The share of each pair in an endless supply of episodes from `sample_log`."""
        visits = self._visits(behavior, 1, max_steps)
        return visits / visits.sum()

    def exact_log(self, distribution: ArrayLike) -> Dataset:
        """Weighted tuples whose means are the exact expectations under a distribution of pairs: a log with no noise."""
        weights = as_distribution(distribution, self.shape, "distribution").ravel()[self.outcomes.pairs]
        rows, starts = np.flatnonzero(weights), np.flatnonzero(self.start)
        return logs.tuples(self, rows, starts, (weights * self.outcomes.probs)[rows], self.start[starts])

    def sample_rows(self, distribution: ArrayLike, rows: int, seed: int, starts: int | None = None) -> Dataset:
        """Independent tuples whose pairs follow `distribution`, and `starts` start states (by default as many)."""
        starts = rows if starts is None else starts
        check_count(rows, "rows")
        check_count(starts, "starts")
        shares, rng = as_distribution(distribution, self.shape, "distribution").ravel(), np.random.default_rng(seed)
        drawn = self.outcomes.draw(rng.choice(len(shares), rows, p=shares), rng)
        return logs.tuples(self, drawn, rng.choice(len(self.start), starts, p=self.start))

    def sample_log(self, behavior: PolicyOrTable, episodes: int, max_steps: int, seed: int) -> Dataset:
        """Episodes of the behaviour, with its probabilities, each cut after `max_steps` steps."""
        check_count(episodes, "episodes")
        check_count(max_steps, "max_steps")
        return logs.episodes(self, self.table(behavior), episodes, max_steps, np.random.default_rng(seed))

    def _visits(self, policy: PolicyOrTable, gamma: float, horizon: int | None) -> Floats:
        bellman = self.bellman(policy, gamma)
        mass = self.start[:, None] * bellman.policy
        if horizon is None:
            return bellman.visits(mass)
        check_count(horizon, "horizon")
        visits = np.zeros(self.shape)
        for _ in range(horizon):
            visits = mass + bellman.forward(visits)
        return visits

    def _mean(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.outcomes.pairs, self.outcomes.probs * values).astype(float).reshape(self.shape)

    @cached_property
    def _continuation(self) -> sparse.csr_array:
        going_on, (states, actions) = self.outcomes[~self.outcomes.terminated], self.shape
        return sparse.csr_array((going_on.probs, (going_on.pairs, going_on.next_states)), (states * actions, states))


def density_ratio(mass: Floats, base: Floats) -> Floats:
    """mass / base, where 0 / 0 is 0 and any other division by 0 is infinite."""
    with np.errstate(divide="ignore"):
        return np.divide(mass, base, out=np.zeros(np.broadcast(mass, base).shape), where=mass != 0)
