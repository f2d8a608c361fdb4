"""The policy that takes every action alike."""

from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch, Encoded, Floats
from offeval.errors import PolicyError
from offeval.policies.factored import can_be_listed
from offeval.policies.policy import Policy
from offeval.policies.weighted import WeightedActions
from offeval.spaces import batch_length


@dataclass(frozen=True, eq=False)
class UniformPolicy(Policy):
    bounds: tuple[Floats, Floats] | None = None
    """The lowest and highest continuous action; by default those of the action space."""

    def probs(self, observations: Batch) -> Floats:
        return self._probs(batch_length(self._as_batch(observations)))

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        return self._actions.decode(self._draw((batch_length(self._as_batch(observations)),), rng))

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        encoded = self._actions.encode(actions)
        if self._actions.is_finite:
            return np.full(len(encoded), -np.log(self._actions.levels).sum())
        low, high = self._bounds()
        return np.where(((low <= encoded) & (encoded <= high)).all(axis=1), -np.log(high - low).sum(), -np.inf)

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        if can_be_listed(self._actions):
            return WeightedActions.over_all(self._actions, self._probs(len(states)))
        return WeightedActions.equal(self._draw((len(states), samples), rng))

    def _probs(self, rows: int) -> Floats:
        if not can_be_listed(self._actions):
            raise PolicyError(f"The actions of {self._actions.space} cannot be listed. Call sample or log_prob.")
        return np.full((rows, self._actions.size), 1 / self._actions.size)

    def _draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Encoded:
        if self._actions.is_finite:
            return rng.integers(self._actions.levels, size=(*shape, self._actions.width))
        return rng.uniform(*self._bounds(), size=(*shape, self._actions.width))

    def _bounds(self) -> tuple[Floats, Floats]:
        space = self._actions.space
        if self.bounds is not None:
            return self.bounds
        if not (isinstance(space, spaces.Box) and space.is_bounded() and np.issubdtype(space.dtype, np.floating)):
            raise PolicyError(
                f"Uniform actions need a finite space or a real-valued Box with bounds, but the action space is "
                f"{space}. Declare the action space, with its bounds, when loading the log."
            )
        return space.low.ravel().astype(float), space.high.ravel().astype(float)
