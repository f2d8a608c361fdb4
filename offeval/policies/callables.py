"""Policies that wrap a function of a batch of observations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Batch, Encoded, Floats
from offeval.errors import PolicyError
from offeval.policies.answers import checked_probs
from offeval.policies.headers import in_space_order
from offeval.policies.policy import DeterministicPolicy, FinitePolicy, Policy
from offeval.spaces import batch_length, column_names


@dataclass(frozen=True, eq=False)
class ProbsPolicy(FinitePolicy):
    function: Callable[[Batch], ArrayLike]

    def raw_probs(self, observations: Batch) -> ArrayLike:
        answer = self.function(observations)
        names = column_names(answer)
        return in_space_order(checked_probs(answer), names, self.action_schema) if names else answer


@dataclass(frozen=True, eq=False)
class FunctionPolicy(DeterministicPolicy):
    function: Callable[[Batch], Batch]

    def act(self, observations: Batch) -> Batch:
        return self.function(observations)


@dataclass(frozen=True, eq=False)
class SamplerPolicy(Policy):
    function: Callable[[Batch, np.random.Generator], Batch]
    log_density: Callable[[Batch, Batch], ArrayLike] | None = None
    several: Callable[[Batch, np.random.Generator, int], Batch] | None = None
    """Gives a number of draws for each observation, where that is cheaper than `function` on repeated rows."""

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        return self.function(self._as_batch(observations), rng)

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        if self.log_density is None:
            raise PolicyError("This policy gives samples only. Pass log_prob= to Policy.from_sampler.")
        batch = self._as_batch(observations)
        values = np.ravel(self.log_density(batch, actions)).astype(float)
        if len(values) != batch_length(batch) or not (values < np.inf).all():
            raise PolicyError("log_prob must give one number for each observation, and neither NaN nor +inf.")
        return values

    def _draws(self, states: Encoded, rng: np.random.Generator, samples: int) -> Batch:
        if self.several is None:
            return super()._draws(states, rng, samples)
        return self.several(self._decode(states), rng, samples)
