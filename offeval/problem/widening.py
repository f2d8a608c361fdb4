"""Putting policies on a problem, whose log may first have to be adapted to them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from gymnasium import spaces

from offeval.data import Dataset
from offeval.errors import PolicyError
from offeval.policies import Policy
from offeval.policies.answers import UnknownActionsError
from offeval.policies.lookup import NoRowError
from offeval.problem.memory import Allowance
from offeval.problem.problem import Problem
from offeval.problem.target import Target
from offeval.spaces import Labels, Schema, space_of_labels

MOST_WIDENINGS = 8
KEPT_BYTES = 2**28
"""Policies whose actions do not fit in this are asked again when their turn comes."""
NO_ANSWER = "the episode was cut here, and a target that is given as columns has no answer for the step that follows"


def targets_on(problem: Problem, policies: Mapping[str, Policy]) -> dict[str, Target]:
    """Ask every policy for its actions, so that a faulty one is named before any fitting.

    An action that the log never took is unsupported, not an error. So an action space that was only read off the
    log grows to hold it, and the targets then share a new problem. So they do where a target that is written in the
    log has no answer at a final observation.
    """
    for _ in range(MOST_WIDENINGS):
        targets: dict[str, Target] = {}
        allowance = Allowance(KEPT_BYTES)
        for name, policy in policies.items():
            try:
                target = Target.of(problem, policy)
                size = target.start_actions.nbytes + target.next_actions.nbytes
                targets[name] = target if allowance.grants(size) or not targets else replace(target)
            except PolicyError as error:
                if (adapt := _adaptation(problem, error)) is None:
                    raise (PolicyError(f"Policy {name!r}: {error}") if name else error) from None
                problem = problem.recast(adapt)
                break
        else:
            return targets
    raise PolicyError("The policies keep naming actions that the log lacks. Declare the whole action space.")


def _adaptation(problem: Problem, error: PolicyError) -> Callable[[Dataset], Dataset] | None:
    if isinstance(error, UnknownActionsError):
        wider = _wider_schema(problem.data, error)
        return None if wider is None else partial(_with_actions, wider)
    index = None if problem.is_streamed else problem.data.episodes
    if isinstance(error, NoRowError) and index is not None and (index.has_final & ~index.terminated).any():
        # All of them go: keeping those that happen to have a row would favour the transitions that lead there.
        return partial(Dataset.without_cut_finals, reason=NO_ANSWER)
    return None


def _wider_schema(data: Dataset, error: UnknownActionsError) -> Schema | None:
    schema, rows = data.action_schema, data.logged
    if not (
        data.is_action_space_inferred and isinstance(schema.space, spaces.Discrete | Labels) and rows.masks is None
    ):
        return None
    logged, named = schema.decoded_members, error.labels
    if (logged.dtype.kind in "US") != (named.dtype.kind in "US") or (named.dtype.kind == "f" and (named % 1).any()):
        return None
    labels = np.union1d(logged, named.astype(int) if named.dtype.kind == "f" else named)
    # Probabilities for actions 0 to k − 1 say nothing of a logged action beyond them.
    if len(labels) == len(logged) or (np.isin(logged, named).any() and len(labels) > len(named)):
        return None
    return Schema(space_of_labels(labels))


def _with_actions(wider: Schema, data: Dataset) -> Dataset:
    schema, rows = data.action_schema, data.logged
    note = f"A policy names actions that the log never took, so the action space was widened to {wider.space}."
    return replace(
        data,
        action_schema=wider,
        logged=replace(rows, actions=wider.encode(schema.decode(rows.actions))),
        origin=replace(data.origin, assumptions=(*data.origin.assumptions, note)),
    )
