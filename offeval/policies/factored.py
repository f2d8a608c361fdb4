"""Policies that choose each part of a finite action on its own, as in MultiDiscrete and MultiBinary spaces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from offeval.arrays import Batch, Encoded, Floats, draw_columns
from offeval.errors import PolicyError
from offeval.policies.answers import checked_probs
from offeval.policies.policy import Policy
from offeval.policies.weighted import WeightedActions
from offeval.spaces import Schema

MAX_COMBINATIONS = 4096
"""Past this many combinations of parts, estimators get samples in place of a list of all of them."""


def can_be_listed(actions: Schema) -> bool:
    return actions.is_finite and (actions.width == 1 or actions.size <= MAX_COMBINATIONS)


@dataclass(frozen=True, eq=False)
class FactoredPolicy(Policy):
    function: Callable[[Batch], Sequence[Floats]]
    """For each part of the action, (n, its levels) probabilities."""

    def probs(self, observations: Batch) -> Floats:
        if self._actions.is_finite and not can_be_listed(self._actions):
            raise PolicyError(f"{self._actions.size:,} actions are too many to list. Call sample or log_prob.")
        joint, *others = self._parts(observations)
        for part in others:
            joint = (joint[:, :, None] * part[:, None, :]).reshape(len(joint), joint.shape[1] * part.shape[1])
        return joint

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        return self._actions.decode(np.stack([draw_columns(part, rng) for part in self._parts(observations)], axis=1))

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        chosen = zip(self._parts(observations), self._actions.encode(actions).T, strict=True)
        with np.errstate(divide="ignore"):
            return np.log([part[np.arange(len(part)), codes] for part, codes in chosen]).sum(axis=0)

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        if can_be_listed(self._actions):
            return WeightedActions.over_all(self._actions, self.probs(self._decode(states)))
        return super().weighted_actions(states, rng, samples)

    def _parts(self, observations: Batch) -> list[Floats]:
        parts = [checked_probs(part) for part in self.function(self._as_batch(observations))]
        levels = [part.shape[1] for part in parts]
        if levels != self._actions.levels.tolist():
            raise PolicyError(
                f"The policy's actions have parts with {levels} choices, but the log's action space is "
                f"{self._actions.space}. Declare the policy's action space when loading the log."
            )
        return parts
