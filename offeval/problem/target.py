"""`Target`: one policy on one problem. It is all that an estimator is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from offeval.arrays import Bools, Encoded
from offeval.errors import SettingError
from offeval.policies import Policy, WeightedActions
from offeval.problem.memory import Memo
from offeval.problem.problem import Problem

T = TypeVar("T")

DRAWS = 2**15
"""Actions drawn from a sampler over a set of states: the fewer the states, the more for each."""
STATES_PER_CALL = 2**14
FEWEST_STATES_PER_CALL = 256
PROBABILITIES_PER_CALL = 2**24
MOST_BYTES = 2**32
"""Of one policy's actions on one log, or on one shard."""


@dataclass(frozen=True, eq=False)
class Target:
    problem: Problem
    policy: Policy
    shared: Memo = field(default_factory=Memo, init=False, repr=False)
    """Work that several estimators need for this policy is done once."""

    @staticmethod
    def of(problem: Problem, policy: Policy) -> "Target":
        return Target(problem, policy.on(problem.data.observation_space, problem.data.action_space))

    def over_shards(self, work: Callable[..., T], *arguments: Any) -> Iterator[T]:
        """work(target, *arguments) for this policy on each shard of the log, in order."""
        return over_shards([self], _on_first, work, *arguments)

    @cached_property
    def start_actions(self) -> WeightedActions:
        return self.actions_at(self.problem.starts.states, self.problem.starts.masks, "start actions")

    @cached_property
    def next_actions(self) -> WeightedActions:
        """The policy's actions after each of the problem's rows."""
        return self.actions_after_rows(self.problem.rows.next_states, self.problem.rows.terminated)

    def actions_after_rows(self, next_states: Encoded, is_terminal: Bools) -> WeightedActions:
        """Each row meets the same random numbers, wherever it is said to lead."""
        rows = self.problem.rows
        # A policy need not be defined at terminal states, and its answer there would count for nothing.
        states = np.where(is_terminal[:, None], rows.states, next_states)
        return self.actions_at(states, rows.next_masks, "next actions")

    def actions_at(self, states: Encoded, masks: Bools | None, purpose: str) -> WeightedActions:
        rng, samples, schema = self.problem.rng(purpose), max(2, DRAWS // len(states)), self.problem.data.action_schema
        size = PROBABILITIES_PER_CALL // schema.size if schema.is_finite else STATES_PER_CALL
        size = min(max(size, FEWEST_STATES_PER_CALL), STATES_PER_CALL)
        for start in range(0, len(states), size):
            span = slice(start, start + size)
            part = self.policy.weighted_actions(states[span], rng, samples)
            part = part if masks is None else part.allowed_by(masks[span], schema)
            if not start:
                choices = _room_for(part, len(states))
            choices.weights[span] = part.weights
            if not choices.is_shared:
                choices.actions[span] = part.per_state
        return choices


Scope: TypeAlias = Problem | Target
"""What a piece of work depends on: the log alone, or a policy too."""


def problem_of(scope: Scope) -> Problem:
    return scope.problem if isinstance(scope, Target) else scope


def over_shards(scopes: Sequence[Scope], work: Callable[..., T], *arguments: Any) -> Iterator[T]:
    """work(scopes, *arguments) on each shard of the one problem that they share, in order."""
    problem = problem_of(scopes[0])
    if not problem.is_streamed:
        return iter([work(scopes, *arguments)])
    policies = [scope.policy if isinstance(scope, Target) else None for scope in scopes]
    return problem.over_shards(_on_shard, policies, work, *arguments)


def _on_shard(shard: Problem, policies: Sequence[Policy | None], work: Callable[..., T], *arguments: Any) -> T:
    targets = {id(policy): Target.of(shard, policy) for policy in policies if policy is not None}
    return work([targets.get(id(policy), shard) for policy in policies], *arguments)


def _on_first(targets: Sequence[Target], work: Callable[..., T], *arguments: Any) -> T:
    return work(targets[0], *arguments)


def _room_for(first: WeightedActions, states: int) -> WeightedActions:
    """Blank arrays for this many states' actions, in the form of the first few."""
    needed = states * (first.weights[0].nbytes + (0 if first.is_shared else first.actions[0].nbytes))
    if needed > MOST_BYTES:
        raise SettingError(
            f"The policy weighs {first.choices:,} actions in each of {states:,} states, which takes "
            f"{needed / 2**30:.1f} GiB; the limit is {MOST_BYTES / 2**30:.0f} GiB. Give it as Policy.from_sampler or "
            "Policy.from_function, or read the log with stream, and a lower shard_rows if need be."
        )
    actions = first.actions if first.is_shared else np.empty((states, *first.actions.shape[1:]), first.actions.dtype)
    return WeightedActions(actions, np.empty((states, first.choices)))
