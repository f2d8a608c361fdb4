"""A policy whose kind is settled when it is first asked, once its spaces and some observations are at hand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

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
        policy = self._settled[0] if self._settled else self._chosen(self._decode(states[:1]))
        return policy.weighted_actions(states, rng, samples)

    @cached_property
    def _settled(self) -> list[Policy]:
        """The choice, once it is made. It is no field, so a copy in other spaces chooses anew."""
        return []

    def _chosen(self, observations: Batch) -> Policy:
        if not self._settled:
            policy = self.choose(self, observations)
            actions = self.action_schema or policy.action_schema
            self._settled.append(replace(policy, observation_schema=self.observation_schema, action_schema=actions))
        return self._settled[0]
