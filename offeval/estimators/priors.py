"""Priors: what q or w is taken to be until the log says otherwise."""

import numbers
from collections.abc import Callable
from types import MethodType
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Batch
from offeval.errors import SettingError
from offeval.estimators.visits import Visits
from offeval.functions import FittedFunction, PairFunction
from offeval.functions.features import Role
from offeval.functions.pair_functions import ConstantFunction, TableFunction, UserFunction
from offeval.inference import Estimate, Finding
from offeval.problem import Problem

Prior: TypeAlias = Callable[[Batch, Batch], ArrayLike] | ArrayLike | Estimate | PairFunction
"""A function of (observations, actions), a (states, actions) table, a number, or an earlier fit."""

NOTABLE_SHARE = 0.01


def as_prior(prior: Prior, problem: Problem, role: Role) -> PairFunction:
    observations, actions = problem.data.observation_schema, problem.data.action_schema
    if isinstance(prior, PairFunction):
        return prior
    if isinstance(prior, Estimate):
        return _earlier_fit(prior.q_function if role == "q" else prior.w_function, problem, role)
    if isinstance(prior, MethodType) and isinstance(prior.__self__, Estimate) and prior.__name__ in ("q", "w"):
        return as_prior(prior.__self__, problem, "q" if prior.__name__ == "q" else "w")
    if callable(prior):
        return UserFunction(prior, observations, actions)
    if isinstance(prior, numbers.Real) and np.isfinite(float(prior)):
        return ConstantFunction(np.array([float(prior)]))
    table = np.asarray(prior)
    shape = (observations.size, actions.size) if observations.is_finite and actions.is_finite else None
    if table.dtype.kind not in "biuf" or table.shape != shape or not np.isfinite(table).all():
        expected = f"a table of finite numbers with shape {shape}, " if shape else ""
        raise SettingError(f"A prior must be {expected}a function of (observations, actions), a number or an Estimate.")
    return TableFunction(table.astype(np.float64), observations, actions)


def average_level(problem: Problem) -> ConstantFunction:
    """The value of a process that pays the log's mean reward and ends at the log's mean rate.

    A problem has one such object, since the moments of a prior are cached by its identity.
    """

    def compute() -> ConstantFunction:
        reward, discount = problem.tally.mean_reward, problem.mean_discount
        if problem.horizon is None:
            return ConstantFunction(np.array([reward / (1 - discount)]))
        return ConstantFunction(reward * (discount ** np.arange(problem.horizon)).cumsum()[::-1])

    return problem.shared("average level", compute)


def prior_share(visits: Visits) -> float:
    """How far the value moves when the prior rises by 1 everywhere: the flow that the weights leave unexplained."""
    return 1 - visits.mass + visits.onward_mass


def check_prior_share(share: float) -> tuple[Finding, ...]:
    if abs(share) < NOTABLE_SHARE:
        return ()
    message = f"The value rests on the prior (by default 0): raising that by 1 everywhere moves it by {share:.2g}."
    advice = "The interval does not count the prior's error. More discriminators, or a larger bound, lean on it less."
    return (Finding("rests-on-prior", message, advice),)


def _earlier_fit(fitted: FittedFunction | None, problem: Problem, role: Role) -> PairFunction:
    if fitted is None:
        raise SettingError(f"The estimate that is given as the prior holds no {role} function.")
    if fitted.horizon not in (None, problem.horizon):
        raise SettingError(f"The prior was fitted for a horizon of {fitted.horizon}; this one is {problem.horizon}.")
    data = problem.data
    if (fitted.observation_schema.space, fitted.action_schema.space) == (data.observation_space, data.action_space):
        return fitted.function
    return UserFunction(fitted, data.observation_schema, data.action_schema)
