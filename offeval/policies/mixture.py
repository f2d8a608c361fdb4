"""Mixtures: at every step one of several policies is drawn, and acts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from offeval.arrays import Batch, Encoded, Floats, Ints
from offeval.errors import SettingError
from offeval.policies.answers import SUM_TOLERANCE, conformed_actions
from offeval.policies.convert import as_policy
from offeval.policies.delegate import Delegate
from offeval.policies.gaussian import GaussianPolicy
from offeval.policies.policy import FinitePolicy, Policy
from offeval.policies.uniform import UniformPolicy
from offeval.policies.weighted import WeightedActions
from offeval.spaces import Schema, batch_length, concatenate, take


def mix(policies: Sequence[Any], weights: ArrayLike | None) -> Policy:
    """A flat mixture: mixing a mixture again adds parts, never depth."""
    if not len(policies):
        raise SettingError("A mixture needs at least one policy.")
    shares = np.full(len(policies), 1 / len(policies)) if weights is None else np.asarray(weights, dtype=float)
    if shares.shape != (len(policies),) or not (shares.min() >= 0 and abs(shares.sum() - 1) <= SUM_TOLERANCE):
        raise SettingError(
            f"A mixture of {len(policies)} policies needs as many weights, 0 or more and with sum 1, not {shares}."
        )
    members = [as_policy(policy) for policy in policies]
    totals: dict[Policy, float] = {}
    for member, share in zip(members, shares / shares.sum(), strict=True):
        for part, weight in member.weighted_parts if isinstance(member, MixturePolicy) else [(member, 1.0)]:
            if share * weight > 0:
                totals[part] = totals.get(part, 0.0) + share * weight
    mixture = MixturePolicy(tuple(totals), np.array(list(totals.values()))).with_schemas(
        next((member.observation_schema for member in members if member.observation_schema), None),
        next((member.action_schema for member in members if member.action_schema), None),
    )
    return mixture if len(mixture.parts) > 1 else mixture.parts[0]


@dataclass(frozen=True, eq=False)
class MixturePolicy(Policy):
    parts: tuple[Policy, ...]
    weights: Floats

    @property
    def weighted_parts(self) -> list[tuple[Policy, float]]:
        return list(zip(self.parts, self.weights.tolist(), strict=True))

    @property
    def is_known_everywhere(self) -> bool:
        return all(part.is_known_everywhere for part in self.parts)

    def on(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> Self:
        parts = tuple(part.on(observation_space, action_space) for part in self.parts)
        return replace(super().on(observation_space, action_space), parts=parts)

    def with_schemas(self, observations: Schema | None, actions: Schema | None) -> Self:
        """Share what one part knows of the spaces with the others."""

        def told(part: Policy) -> Policy:
            if (_space(part.observation_schema), _space(part.action_schema)) == (_space(observations), _space(actions)):
                return part
            if observations is not None and actions is not None:
                return part.on(observations.space, actions.space)
            return replace(part, observation_schema=observations, action_schema=actions)

        return replace(self, parts=tuple(map(told, self.parts)), observation_schema=observations, action_schema=actions)

    def probs(self, observations: Batch) -> Floats:
        batch = self._as_batch(observations)
        return np.asarray(sum(weight * part.probs(batch) for part, weight in self._completed(batch).weighted_parts))

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        batch = self._as_batch(observations)
        parts, schema = self._completed(batch).parts, self.action_schema
        chosen = self.weights[:-1].cumsum().searchsorted(rng.random(batch_length(batch)), side="right")

        def draw(place: int, rows: Ints) -> Batch:
            actions = parts[place].sample(take(batch, rows), rng)
            return actions if schema is None else conformed_actions(actions, schema, len(rows))

        if len(chosen) == 1:  # as at every step of a single env
            return draw(chosen[0], np.zeros(1, int))
        drawn = [draw(place, np.flatnonzero(chosen == place)) for place in (np.unique(chosen) if len(chosen) else [0])]
        return take(concatenate(drawn), chosen.argsort(kind="stable").argsort())

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        batch = self._as_batch(observations)
        total, most_clipped = np.full(batch_length(batch), -np.inf), np.zeros(batch_length(batch), int)
        for part, weight in self._completed(batch).weighted_parts:
            # Beside one part's mass on a bound, another's density counts for nothing.
            clipped = part.clipped_parts(actions) if isinstance(part, GaussianPolicy) else 0
            own = np.where(clipped < most_clipped, -np.inf, math.log(weight) + part.log_prob(batch, actions))
            total = np.where(clipped > most_clipped, own, np.logaddexp(total, own))
            most_clipped = np.maximum(most_clipped, clipped)
        return total

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        """Every part answers, so the weights are exact. Parts that sample share the draws by weight."""
        schema = self._actions
        listed: list[WeightedActions] = []
        for part, weight in self.weighted_parts:
            answer = part.weighted_actions(states, rng, math.ceil(samples * weight))
            listed.append(WeightedActions(answer.actions, weight * answer.weights))
            # Folding as we go keeps a deep mixture's memory at one table.
            if schema.is_finite and sum(answer.choices for answer in listed) >= schema.size:
                listed = [WeightedActions.over_all(schema, np.asarray(sum(answer.probs(schema) for answer in listed)))]
        if len(listed) == 1:
            return listed[0]
        return WeightedActions(
            np.concatenate([answer.per_state for answer in listed], axis=1),
            np.concatenate([answer.weights for answer in listed], axis=1),
        )

    def _completed(self, batch: Batch) -> Self:
        """Without spaces, a uniform part takes the number of actions from a part that lists them."""
        listing = next((part for part in self.parts if isinstance(part, FinitePolicy | Delegate)), None)
        if self.action_schema or listing is None or not any(isinstance(part, UniformPolicy) for part in self.parts):
            return self
        actions = listing.probs(take(batch, slice(1))).shape[1]
        return self.with_schemas(self.observation_schema, Schema(spaces.Discrete(actions)))


def _space(schema: Schema | None) -> spaces.Space[Any] | None:
    return None if schema is None else schema.space
