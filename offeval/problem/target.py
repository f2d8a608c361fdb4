"""`Target`: one policy on one problem. It is all that an estimator is given."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from offeval.arrays import Bools, Encoded
from offeval.policies import Policy, WeightedActions
from offeval.problem.problem import Problem

T = TypeVar("T")

DRAWS = 2**15
"""Actions drawn from a sampler over a set of states: the fewer the states, the more for each."""
STATES_PER_CALL = 2**14


@dataclass(frozen=True, eq=False)
class Target:
    problem: Problem
    policy: Policy
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def of(problem: Problem, policy: Policy) -> "Target":
        return Target(problem, policy.on(problem.data.observation_space, problem.data.action_space))

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work that several estimators need for this policy is done once."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    @cached_property
    def start_actions(self) -> WeightedActions:
        return self.actions_at(self.problem.starts.states, self.problem.starts.masks, "start actions")

    @cached_property
    def next_actions(self) -> WeightedActions:
        """The policy's actions after each of the problem's rows."""
        rows = self.problem.rows
        # A policy need not be defined at terminal states, and its answer there would count for nothing.
        states = np.where(rows.terminated[:, None], rows.states, rows.next_states)
        return self.actions_at(states, rows.next_masks, "next actions")

    def actions_at(self, states: Encoded, masks: Bools | None, purpose: str) -> WeightedActions:
        rng, samples = self.problem.rng(purpose), max(2, DRAWS // len(states))
        parts = [
            self.policy.weighted_actions(states[start : start + STATES_PER_CALL], rng, samples)
            for start in range(0, len(states), STATES_PER_CALL)
        ]
        actions = parts[0].actions if parts[0].is_shared else np.concatenate([part.per_state for part in parts])
        choices = WeightedActions(actions, np.concatenate([part.weights for part in parts]))
        return choices if masks is None else choices.allowed_by(masks, self.problem.data.action_schema)
