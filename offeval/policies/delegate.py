"""A policy whose kind is settled only when it is asked, once its spaces and some observations are at hand."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from offeval.arrays import Batch, Encoded, Floats
from offeval.policies.policy import Policy
from offeval.policies.weighted import WeightedActions


@dataclass(frozen=True, eq=False)
class Delegate(Policy):
    choose: Callable[[Policy, Batch], Policy]
    """From this policy, for its spaces, and a batch of observations to the policy that answers."""

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        return self._chosen(self._as_batch(observations)).sample(observations, rng)

    def probs(self, observations: Batch) -> Floats:
        return self._chosen(self._as_batch(observations)).probs(observations)

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        return self._chosen(self._as_batch(observations)).log_prob(observations, actions)

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        return self._chosen(self._decode(states[:1])).weighted_actions(states, rng, samples)

    def _chosen(self, observations: Batch) -> Policy:
        policy = self.choose(self, observations)
        action_schema = self.action_schema or policy.action_schema
        return replace(policy, observation_schema=self.observation_schema, action_schema=action_schema)
