"""Gaussian policies, squashed or clipped into bounds, with densities in the env's own units."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch, Encoded, Floats, Ints
from offeval.errors import PolicyError
from offeval.policies.answers import encode_actions
from offeval.policies.policy import Policy

ROUNDING = 1e-6
"""How near to a bound, as a share of half the range, an action logged in single precision counts as on it."""


@dataclass(frozen=True, eq=False)
class GaussianPolicy(Policy):
    """Squashed: tanh of the draw, stretched from ±1 to the bounds. Otherwise the draw, clipped to the bounds."""

    function: Callable[[Batch], tuple[Floats, Floats]]
    """The mean and the standard deviation of the draw, each (n, action columns)."""
    low: Floats
    high: Floats
    is_squashed: bool

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        drawn = self._draw(self._as_batch(observations), rng, 1)
        schema = self.action_schema
        return drawn if schema is None else schema.decode(encode_actions(drawn, schema, len(drawn)))

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        """Clipping piles probability on a bound: there the answer is that mass, not a density.

        An action past the env's bound was logged before the env clipped it, so it gets the density of the draw.
        """
        from scipy import special  # slow to import, and reading a log has no need of it

        mean, std = self._moments(self._as_batch(observations))
        taken = np.asarray(actions, dtype=float)
        if taken.size != mean.size:
            raise PolicyError(f"log_prob needs actions of shape {mean.shape}, not {taken.shape}.")
        taken = taken.reshape(mean.shape)
        radius, slack = (self.high - self.low) / 2, self._slack
        is_outside = (taken < self.low - slack) | (taken > self.high + slack)
        if self.is_squashed:
            unit = np.clip((taken - self.low) / radius - 1, ROUNDING - 1, 1 - ROUNDING)
            terms = _log_normal(np.arctanh(unit), mean, std) - np.log1p(-(unit**2)) - np.log(radius)
            return np.where(is_outside, -np.inf, terms).sum(axis=1)
        terms = _log_normal(taken, mean, std)
        terms = np.where(np.abs(taken - self.low) <= slack, special.log_ndtr((self.low - mean) / std), terms)
        terms = np.where(np.abs(taken - self.high) <= slack, special.log_ndtr((mean - self.high) / std), terms)
        if is_outside.any() and not self._has_envs_bounds():
            raise PolicyError(
                f"The policy clips its actions to {self.low} and {self.high}, but the action "
                f"{taken[is_outside.any(axis=1).argmax()]} lies beyond. If the env clips alike, and the log holds "
                "the draws from before that, declare the env's Box as the action space."
            )
        return terms.sum(axis=1)

    def clipped_parts(self, actions: Batch) -> Ints:
        """For each action, in how many of its parts `log_prob` counts a mass and not a density."""
        taken = np.asarray(actions, dtype=float).reshape(-1, len(self.low))
        is_on_bound = np.minimum(np.abs(taken - self.low), np.abs(taken - self.high)) <= self._slack
        return (is_on_bound & (not self.is_squashed)).sum(axis=1)

    @property
    def _slack(self) -> Floats:
        return ROUNDING * np.nan_to_num((self.high - self.low) / 2, posinf=0)

    def _has_envs_bounds(self) -> bool:
        space = self.action_schema.space if self.action_schema else None
        if not isinstance(space, spaces.Box):
            return False
        bounds = [space.low.ravel(), space.high.ravel()]
        return bool(np.isclose(bounds, [self.low, self.high], rtol=0, atol=self._slack).all())

    def _moments(self, observations: Batch) -> tuple[Floats, Floats]:
        mean, std = self.function(observations)
        return mean.astype(float), std.astype(float)

    def _draws(self, states: Encoded, rng: np.random.Generator, samples: int) -> Batch:
        return self._draw(self._decode(states), rng, samples)

    def _draw(self, observations: Batch, rng: np.random.Generator, samples: int) -> Floats:
        """Works in place, with an observation's draws side by side: NumPy is slow along a short last axis."""
        mean, std = self._moments(observations)
        columns = np.arange(samples * mean.shape[1]) % mean.shape[1]
        low, high = self.low[columns], self.high[columns]
        drawn = rng.standard_normal((len(mean), len(columns)))
        drawn *= std.take(columns, axis=1)
        drawn += mean.take(columns, axis=1)
        if self.is_squashed:
            np.tanh(drawn, out=drawn)
            drawn += 1
            drawn *= (high - low) / 2
            drawn += low
        else:
            drawn.clip(low, high, out=drawn)
        return drawn.reshape(-1, mean.shape[1])


def _log_normal(values: Floats, mean: Floats, std: Floats) -> Floats:
    return -0.5 * ((values - mean) / std) ** 2 - np.log(std) - 0.5 * math.log(2 * math.pi)
