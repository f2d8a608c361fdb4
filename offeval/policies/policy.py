"""The `Policy` interface. Its subclasses import this module, so its constructors import them late."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from offeval.arrays import Batch, Encoded, Floats, draw_columns
from offeval.errors import PolicyError, SettingError
from offeval.policies.answers import checked_probs, encode_actions, fit_probs_to_space
from offeval.policies.weighted import WeightedActions
from offeval.spaces import Schema, as_batch, batch_length, map_leaves

if TYPE_CHECKING:
    from offeval.policies.columns import Log

NO_SPACES = "This policy does not know its spaces. Call policy.on(observation_space, action_space)."


@dataclass(frozen=True, eq=False)
class Policy(ABC):
    """A rule that picks an action from the current observation, possibly at random.

    A subclass is a frozen dataclass that implements `sample`, and `probs` or `log_prob` where it can.
    """

    observation_schema: Schema | None = field(default=None, kw_only=True, repr=False)
    action_schema: Schema | None = field(default=None, kw_only=True, repr=False)

    @property
    def is_known_everywhere(self) -> bool:
        """False where the policy is given only at logged observations, so that a model cannot roll it out."""
        return True

    @staticmethod
    def from_probs(function: Callable[[Batch], ArrayLike]) -> "Policy":
        """`function` maps n observations to (n, actions) probabilities, in the space's order or as a data frame."""
        from offeval.policies.callables import ProbsPolicy

        return ProbsPolicy(function)

    @staticmethod
    def from_sampler(
        function: Callable[[Batch, np.random.Generator], Batch],
        log_prob: Callable[[Batch, Batch], ArrayLike] | None = None,
    ) -> "Policy":
        """`function` maps n observations and a generator to n actions. Only importance sampling needs `log_prob`."""
        from offeval.policies.callables import SamplerPolicy

        return SamplerPolicy(function, log_prob)

    @staticmethod
    def from_function(function: Callable[[Batch], Batch]) -> "Policy":
        """`function` maps n observations to n actions, always the same ones."""
        from offeval.policies.callables import FunctionPolicy

        return FunctionPolicy(function)

    @staticmethod
    def from_table(probs: ArrayLike) -> "Policy":
        """`probs` has one row for each state and one column for each action. A data frame's names are honoured."""
        from offeval.policies.tables import table_policy

        return table_policy(probs)

    @staticmethod
    def from_columns(
        data: "Log", columns: str | Sequence[str] | ArrayLike, *, average: bool = False, nearest: bool = False
    ) -> "Policy":
        """A target written in the log: its action, or its probability of each action, for every row.

        `columns` holds names or patterns that `load` was told to keep, or the values themselves. `average` pools rows
        that show the same observation but differ; `nearest` answers for an observation that has no row.
        """
        from offeval.policies.columns import policy_from_columns

        return policy_from_columns(data, columns, average, nearest)

    @staticmethod
    def uniform() -> "Policy":
        """Every action alike, in a finite space or a bounded Box."""
        from offeval.policies.uniform import UniformPolicy

        return UniformPolicy()

    @staticmethod
    def mixture(policies: Sequence["Policy"], weights: ArrayLike | None = None) -> "Policy":
        """At every step, one of `policies` is drawn and acts. The weights sum to 1; by default they are equal."""
        from offeval.policies.mixture import mix

        return mix(policies, weights)

    def epsilon_greedy(self, epsilon: float) -> "Policy":
        """This policy, except that with probability `epsilon` the action is drawn uniformly from all actions."""
        if not 0 <= epsilon <= 1:
            raise SettingError(f"epsilon is a probability, from 0 to 1, not {epsilon}.")
        return Policy.mixture([self, Policy.uniform()], [1 - epsilon, epsilon])

    def on(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> Self:
        """This policy, told which spaces it acts in. `evaluate` and `collect` do this for you."""
        return replace(self, observation_schema=Schema(observation_space), action_schema=Schema(action_space))

    @abstractmethod
    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        """One action for each observation."""

    def probs(self, observations: Batch) -> Floats:
        """(n, actions): the probability of each action of a finite space, in the space's order."""
        raise PolicyError("This policy gives samples but no probabilities. Make it with Policy.from_probs.")

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        """The log of each action's probability, or of its density where actions are continuous."""
        if self.action_schema is not None and not self.action_schema.is_finite:
            raise PolicyError("This policy gives no density. Pass log_prob= to Policy.from_sampler.")
        probs = self.probs(observations)
        schema = self.action_schema or Schema(spaces.Discrete(probs.shape[1]))
        with np.errstate(divide="ignore"):
            return np.log(probs[np.arange(len(probs)), schema.indices(schema.encode(actions))])

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        """The estimators' view, of a policy that knows its spaces: exact where it can be, else `samples` draws."""
        drawn = encode_actions(self._draws(states, rng, samples), self._actions, len(states) * samples)
        choices = WeightedActions.equal(drawn.reshape(len(states), samples, self._actions.width))
        if self._actions.is_finite and self._actions.size <= samples:
            return WeightedActions.over_all(self._actions, choices.probs(self._actions))
        return choices

    def _draws(self, states: Encoded, rng: np.random.Generator, samples: int) -> Batch:
        """`samples` actions for the first state, then as many for the second, and so on."""
        observations = self._decode(states)
        return self.sample(map_leaves(lambda array: array.repeat(samples, axis=0), observations), rng)

    @property
    def _actions(self) -> Schema:
        if self.action_schema is None:
            raise PolicyError(NO_SPACES)
        return self.action_schema

    def _decode(self, states: Encoded) -> Batch:
        if self.observation_schema is None:
            raise PolicyError(NO_SPACES)
        return self.observation_schema.decode(states)

    def _as_batch(self, observations: Any) -> Batch:
        return as_batch(observations, self.observation_schema.space if self.observation_schema else None)


@dataclass(frozen=True, eq=False)
class FinitePolicy(Policy):
    """A policy that gives the probability of every action. A subclass implements `raw_probs`."""

    @abstractmethod
    def raw_probs(self, observations: Batch) -> ArrayLike:
        """(n, actions), not yet checked."""

    def probs(self, observations: Batch) -> Floats:
        batch = self._as_batch(observations)
        probs = checked_probs(self.raw_probs(batch), batch_length(batch))
        return probs if self.action_schema is None else fit_probs_to_space(probs, self.action_schema)

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        indices = draw_columns(self.probs(observations), rng)
        return indices if self.action_schema is None else self._actions.decode(self._actions.members(indices))

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        probs = self.probs(self._decode(states))
        return WeightedActions.over_all(self._actions, probs)


@dataclass(frozen=True, eq=False)
class DeterministicPolicy(Policy):
    """A policy with one action for each observation. A subclass implements `act`."""

    @abstractmethod
    def act(self, observations: Batch) -> Batch:
        """One action for each observation."""

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        return self.act(self._as_batch(observations))

    def probs(self, observations: Batch) -> Floats:
        if not self._actions.is_finite:
            raise PolicyError("A policy with continuous actions has no table of probabilities. Call sample.")
        return self._certain(self._as_batch(observations)).probs(self._actions)

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        return self._certain(self._decode(states))

    def _certain(self, observations: Batch) -> WeightedActions:
        actions = encode_actions(self.act(observations), self._actions, batch_length(observations))
        return WeightedActions.certain(actions)
