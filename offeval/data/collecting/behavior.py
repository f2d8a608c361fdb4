"""A behaviour policy at work in an env: it draws actions, and knows how likely they were."""

from bisect import bisect_right
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch, Bools, Floats, draw_columns, slices
from offeval.errors import PolicyError
from offeval.policies import FinitePolicy, Policy
from offeval.policies.answers import conformed_actions
from offeval.policies.uniform import UniformPolicy
from offeval.spaces import Labels, Schema, as_batch, batch_length, map_leaves, take

AHEAD = 256


class Behavior:
    """`draw` serves a vector env and `draw_one` a single env; each also returns probabilities, where they are free."""

    def __init__(
        self,
        policy: Policy,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        rng: np.random.Generator,
        obeys_masks: bool = False,
    ) -> None:
        self.policy = policy.on(observation_space, action_space)
        self.observations, self.actions = Schema(observation_space), Schema(action_space)
        self.rng, self.obeys_masks = rng, obeys_masks
        self._is_listed = self.actions.is_finite and (obeys_masks or isinstance(policy, FinitePolicy))
        self._members = self.actions.decoded_members if self._is_listed else None
        self._is_nested = isinstance(observation_space, spaces.Dict | spaces.Tuple)
        self._is_scalar = isinstance(action_space, spaces.Discrete | Labels)
        # Asking the policy costs many steps of a small env, so each discrete state is asked about once.
        self._is_tabular, self._probs_in = isinstance(observation_space, spaces.Discrete), cache(self._probs_at)
        self._is_blind = isinstance(policy, UniformPolicy) and not obeys_masks
        self._drawn_ahead: list[Any] = []

    def draw(self, observations: Batch, masks: Bools | None) -> tuple[Batch, Floats | None]:
        if not self._is_listed:
            return self._in_env_form(self.policy.sample(observations, self.rng), batch_length(observations)), None
        probs = self.policy.probs(observations)
        if self.obeys_masks and masks is not None:
            probs = _restricted(probs, masks)
        indices = draw_columns(probs, self.rng)
        return take(self._members, indices), probs[np.arange(len(probs)), indices]

    def draw_one(self, observation: Any, mask: Any) -> tuple[Any, float | None]:
        if self._is_blind:
            return (self._drawn_ahead or self._draw_ahead(observation)).pop(), None
        if not self._is_listed or self.obeys_masks:
            actions, probs = self.draw(self._batch_of(observation), None if mask is None else np.array([mask]))
            return self._single(actions, 0), None if probs is None else probs[0]
        # For one row, plain Python is several times as quick as NumPy.
        row, cumulative = self._probs_in(int(observation)) if self._is_tabular else self._probs_at(observation)
        index = bisect_right(cumulative, self.rng.random() * cumulative[-1], hi=len(row) - 1)
        return self._single(self._members, index), row[index]

    def probs_of(self, observations: Batch, actions: Batch) -> Floats:
        """The probability or density of each action. A policy that has none raises `PolicyError`."""
        blocks = slices(batch_length(actions), max(self.observations.width, 256))
        log_probs = [self.policy.log_prob(take(observations, rows), take(actions, rows)) for rows in blocks]
        return np.exp(np.concatenate(log_probs))

    def _draw_ahead(self, observation: Any) -> list[Any]:
        """Many actions in one call, the next one last, for a policy that takes no notice of the observation."""
        shown = map_leaves(lambda row: np.broadcast_to(row, (AHEAD, *row.shape[1:])), self._batch_of(observation))
        actions, _ = self.draw(shown, None)
        self._drawn_ahead = [self._single(actions, row) for row in reversed(range(AHEAD))]
        return self._drawn_ahead

    def _probs_at(self, observation: Any) -> tuple[list[float], list[float]]:
        """The probabilities of all actions, and their running totals."""
        row = self.policy.probs(self._batch_of(observation))[0].tolist()
        return row, list(accumulate(row))

    def _batch_of(self, observation: Any) -> Batch:
        return as_batch([observation], self.observations.space) if self._is_nested else np.array([observation])

    def _in_env_form(self, actions: Batch, rows: int) -> Batch:
        space, is_plain = self.actions.space, isinstance(actions, np.ndarray)
        if is_plain and isinstance(space, spaces.Box) and actions.shape == (rows, *space.shape):
            return actions.astype(space.dtype)
        return conformed_actions(actions, self.actions, rows)

    def _single(self, actions: Batch, row: int) -> Any:
        return actions.item(row) if self._is_scalar else take(actions, row)


def _restricted(probs: Floats, masks: Bools) -> Floats:
    kept = probs * masks.reshape(probs.shape)
    totals = kept.sum(axis=1, keepdims=True)
    # Where nothing is allowed the episode is over, and a vector env ignores the action.
    if ((totals[:, 0] == 0) & masks.reshape(probs.shape).any(axis=1)).any():
        raise PolicyError("The behaviour gives probability 0 to every action that the env's mask allows.")
    return np.divide(kept, totals, out=probs.copy(), where=totals > 0)
