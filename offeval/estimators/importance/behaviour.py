"""How likely the logged actions were, under the behaviour and under the target."""

from typing import Any, Literal, TypeAlias

import numpy as np

from offeval.arrays import Floats, slices
from offeval.data.rows import Transitions
from offeval.errors import PolicyError
from offeval.estimators.importance.behaviour_model import estimated_log_probs
from offeval.inference import Finding
from offeval.policies import Policy, as_policy
from offeval.problem import Problem, Target

BehaviorSource: TypeAlias = Literal["logged", "estimated"] | Policy | Any

NEED_NO_PROBABILITIES = (
    "The default estimator, MinimaxQ, MinimaxW, DoublyRobust and FQE need neither probabilities nor whole episodes."
)
DRAWS = 256
"""For each row, from a policy that gives samples of discrete actions but not their probabilities."""


def behavior_log_probs(problem: Problem, source: BehaviorSource) -> tuple[Floats, tuple[Finding, ...]]:
    """For each row of `data.logged`."""
    data = problem.data
    if not isinstance(source, str):
        policy = as_policy(source).on(data.observation_space, data.action_space)
        log_probs = _exact_log_probs(problem, policy, data.logged, "behaviour")
        if (impossible := np.flatnonzero(log_probs == -np.inf)).size:
            fault = "the given behaviour could not have taken this action. Is it the policy that made the log?"
            raise data.origin.error(fault, int(impossible[0]))
        return log_probs, ()
    if source == "estimated":
        message = "The behaviour's probabilities were estimated from the log."
        advice = "Their errors multiply along an episode, and the interval does not count them."
        log_probs = problem.shared("estimated behaviour", lambda: estimated_log_probs(problem))
        return log_probs, (Finding("estimated-behavior", message, advice),)
    if data.logged.action_probs is None:
        raise data.origin.error(
            "importance sampling needs the behaviour's probability of each logged action, and the log has none. "
            'Supply them as action_prob, or pass behavior=<the logging policy> or behavior="estimated". '
            + NEED_NO_PROBABILITIES
        )
    return np.log(data.logged.action_probs, dtype=np.float64), ()


def target_log_probs(target: Target, rows: Transitions) -> tuple[Floats, tuple[Finding, ...]]:
    problem = target.problem
    try:
        return _exact_log_probs(problem, target.policy, rows, "target"), ()
    except PolicyError:
        if not problem.data.action_schema.is_finite:
            raise
    message = f"The policy gives no probabilities, so they were estimated from {DRAWS} draws for each row."
    finding = Finding("sampled-target", message, "That adds noise. Make it with Policy.from_probs if you can.")
    return _listed_log_probs(problem, target.policy, rows), (finding,)


def _exact_log_probs(problem: Problem, policy: Policy, rows: Transitions, role: str) -> Floats:
    observations, actions = problem.data.observation_schema, problem.data.action_schema

    def log_probs(part: Transitions) -> Floats:
        return policy.log_prob(observations.decode(part.states), actions.decode(part.actions))

    try:
        if rows.masks is None:
            return np.concatenate([log_probs(rows[part]) for part in slices(len(rows), max(observations.width, 128))])
        policy.probs(observations.decode(rows.states[:1]))  # raises where the listed ones would be mere draws
    except PolicyError as error:
        raise PolicyError(
            f"Importance sampling needs the {role}'s probability or density of each logged action. {error} "
            + ("" if actions.is_finite else "A policy that picks one exact continuous action has no density. ")
            + NEED_NO_PROBABILITIES
        ) from None
    return _listed_log_probs(problem, policy, rows)


def _listed_log_probs(problem: Problem, policy: Policy, rows: Transitions) -> Floats:
    """From the weighted actions that all estimators see, so that masks mean the same here as there."""
    probs, rng = np.empty(len(rows)), problem.rng("action probabilities")
    for part in slices(len(rows), DRAWS * problem.data.observation_schema.width):
        choices = policy.weighted_actions(rows.states[part], rng, DRAWS)
        if rows.masks is not None:
            choices = choices.allowed_by(rows.masks[part], problem.data.action_schema)
        probs[part] = (choices.weights * (choices.actions == rows.actions[part, None]).all(axis=2)).sum(axis=1)
    with np.errstate(divide="ignore"):
        return np.log(probs)
