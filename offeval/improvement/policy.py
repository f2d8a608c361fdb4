"""`ImprovedPolicy`: a starting policy, and the steps that were mixed into it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from offeval.arrays import Batch, Bools, Encoded, Floats, draw_columns, slices
from offeval.errors import PolicyError
from offeval.evaluation.saving import saveable
from offeval.improvement.rules import Rule
from offeval.improvement.support import Support
from offeval.policies import Policy, WeightedActions
from offeval.policies.answers import encode_actions
from offeval.policies.factored import can_be_listed
from offeval.problem import States
from offeval.spaces import Schema

SAMPLES_FOR_MASKS = 64
"""Draws that stand in for the probabilities of a starting policy that only samples, so that masks can be applied."""


@saveable("improved-policy")
@dataclass(frozen=True, eq=False)
class ImprovedPolicy(Policy):
    """Each rule in turn takes its share of the probability from all before it, wherever it has an action to offer."""

    start: Policy
    rules: tuple[Rule, ...]
    shares: tuple[float, ...]

    @staticmethod
    def after(policy: Policy, rule: Rule, share: float) -> "ImprovedPolicy":
        """(1 − share) `policy` + share `rule`, for a policy that knows its spaces."""
        start, steps = policy, []
        if isinstance(policy, ImprovedPolicy):
            start, steps = policy.start, list(zip(policy.rules, policy.shares, strict=True))
        if share == 1:  # it hides every rule that has an action in just the same states
            steps = [step for step in steps if step[0].support is not rule.support]
        rules, shares = zip(*steps, (rule, float(share)), strict=True)
        schemas = {"observation_schema": policy.observation_schema, "action_schema": policy.action_schema}
        return ImprovedPolicy(start, rules, shares, **schemas)

    @property
    def is_known_everywhere(self) -> bool:
        return self.start.is_known_everywhere

    def on(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> Self:
        return replace(
            super().on(observation_space, action_space), start=self.start.on(observation_space, action_space)
        )

    def probs(self, observations: Batch, masks: ArrayLike | None = None) -> Floats:
        """`masks`, one row for each observation, rules out more actions than the log's own masks do."""
        if not can_be_listed(self._actions):
            raise PolicyError(f"The actions of {self._actions.space} cannot be listed. Call sample.")
        return self._table(self._encode(observations), masks, None, 0)

    def sample(self, observations: Batch, rng: np.random.Generator, masks: ArrayLike | None = None) -> Batch:
        states, actions = self._encode(observations), self._actions
        if can_be_listed(actions):
            return actions.decode(
                actions.members(draw_columns(self._table(states, masks, rng, SAMPLES_FOR_MASKS), rng))
            )
        if masks is not None:
            raise PolicyError(f"Masks need actions that can be listed, which those of {actions.space} cannot.")
        return actions.decode(self._draws(states, rng, 1)[:, 0])

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        if can_be_listed(self._actions):
            return WeightedActions.over_all(self._actions, self._table(states, None, rng, samples))
        return WeightedActions.equal(self._draws(states, rng, samples))

    def _table(self, states: Encoded, masks: ArrayLike | None, rng: np.random.Generator | None, samples: int) -> Floats:
        """Without `rng`, the starting policy must have probabilities."""
        schema, probs = self._actions, np.zeros((len(states), self._actions.size))
        given = None if masks is None else np.asarray(masks, bool)
        if given is not None and (given.shape != probs.shape or not given.any(axis=1).all()):
            raise PolicyError(f"masks must have shape {probs.shape}, and allow at least one action in each row.")
        left, allowed = np.ones(len(states)), np.ones(probs.shape, bool)
        for rows, rule, block, menu, weights in self._offers(states, left, given):
            probs[rows, schema.indices(menu)] += weights
            if (ever := rule.support.ever_allowed) is not None:
                allowed[rows, schema.indices(menu)] = ever[rule.cells(block)]
        if len(rest := np.flatnonzero(left)):
            if rng is None:
                own = WeightedActions.over_all(schema, self.start.probs(self._decode(states[rest])))
            else:
                own = self.start.weighted_actions(states[rest], rng, samples)
            probs[rest] += left[rest, None] * _restricted(
                own.probs(schema), (allowed if given is None else given)[rest]
            )
        return probs

    def _draws(self, states: Encoded, rng: np.random.Generator, samples: int) -> Encoded:
        """(states, samples, action columns)."""
        drawn = np.zeros((len(states), samples, self._actions.width))
        # One point for each draw, evenly spread, walks down the offers until one holds it.
        left, points = np.ones(len(states)), (np.arange(samples) + rng.random((len(states), 1))) / samples
        for rows, _, _, menu, weights in self._offers(states, left, None):
            ends = weights.cumsum(axis=1)
            for column in range(samples):
                point = points[rows, column]
                inside = np.flatnonzero((point >= 0) & (point < ends[:, -1]))
                drawn[rows.start + inside, column] = menu[(ends[inside] <= point[inside, None]).sum(axis=1)]
            points[rows] -= ends[:, -1:]
        places, columns = np.nonzero(points >= 0)
        if len(places):
            own = self.start.sample(self._decode(states[places]), rng)
            drawn[places, columns] = encode_actions(own, self._actions, len(places))
        return drawn

    def _offers(
        self, states: Encoded, left: Floats, masks: Bools | None
    ) -> Iterator[tuple[slice, Rule, States, Encoded, Floats]]:
        """By block of rows, the latest rule first: its menu, and the weight of each action. `left` keeps the rest."""
        width = max(len(rule.support.menu) + max((q.width for q in rule.functions), default=0) for rule in self.rules)
        for rows in slices(len(states), width):
            blocks: dict[Support, tuple[States, Bools]] = {}
            for rule, share in zip(self.rules[::-1], self.shares[::-1], strict=True):
                if not left[rows].any():
                    break
                support = rule.support
                if support not in blocks:
                    blocks[support] = self._as_logged(states[rows], support.observation_schema)
                block, is_known = blocks[support]
                menu = _recoded(support.menu, support.action_schema, self._actions)
                offered = rule.probs(block, None if masks is None else masks[rows][:, self._actions.indices(menu)])
                taken = share * left[rows] * is_known * offered.any(axis=1)
                left[rows] -= taken
                yield rows, rule, block, menu, taken[:, None] * offered

    def _as_logged(self, states: Encoded, logged: Schema) -> tuple[States, Bools]:
        """States in the log's own codes. An env may have labels that a space which was read off the log lacks."""
        own, is_known = self._observations, np.ones(len(states), bool)
        if own.is_finite and logged.is_finite and own.width == logged.width == 1 and own.space != logged.space:
            labels, seen = np.ravel(logged.decoded_members), np.ravel(own.decode(states))
            is_known = np.isin(seen, labels)
            return States(logged.encode(np.where(is_known, seen, labels[0]))), is_known
        return States(_recoded(states, own, logged)), is_known

    def _encode(self, observations: Batch) -> Encoded:
        return self._observations.encode(observations)

    @property
    def _observations(self) -> Schema:
        return self.observation_schema or self.rules[0].support.observation_schema


def _recoded(matrix: Encoded, source: Schema, goal: Schema) -> Encoded:
    return matrix if source.space is goal.space else goal.encode(source.decode(matrix))


def _restricted(probs: Floats, allowed: Bools) -> Floats:
    """Forbidden actions give their share to the rest, or to all allowed ones alike where the rest have none."""
    kept = np.where((probs * allowed).any(axis=1, keepdims=True), probs * allowed, allowed)
    return kept / kept.sum(axis=1, keepdims=True)
