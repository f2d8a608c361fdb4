"""`advantage_oracle`: a policy's values, estimated from a log."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from offeval.arrays import Batch, Floats
from offeval.data import Dataset
from offeval.errors import SettingError
from offeval.estimators import Estimator, Fit, MinimaxQ, MinimaxW
from offeval.estimators.checks import MOST_UNSUPPORTED
from offeval.estimators.measures import MeasureLike, as_measure
from offeval.estimators.minimax_base import Minimax
from offeval.estimators.returns import start_values
from offeval.estimators.support import outside_neighbourhoods
from offeval.functions import FittedFunction, Kernel, PairFunction
from offeval.functions.bellman import mean_squared_bellman_error
from offeval.improvement.oracle import ROUNDING, Oracle, on_arrays
from offeval.improvement.support import Support
from offeval.improvement.table import CautiousTable, fits_in_a_table
from offeval.inference import Difference, Scores
from offeval.inference.scores import check_level
from offeval.policies import Policy, as_policy
from offeval.problem import Effort, Problem, Target
from offeval.problem.widening import targets_on

NUDGE = 0.02
"""The share of a candidate that is mixed in to see how each episode moves the slope of the value."""


def advantage_oracle(
    data: Dataset,
    policy: Any,
    *,
    gamma: float,
    estimator: Estimator | None = None,
    measure: MeasureLike | None = None,
    level: float = 0.95,
    seed: int = 0,
    effort: Effort = "default",
    device: str = "cpu",
) -> "LogOracle":
    """q, v and advantages of `policy`, accurate under its own occupancy, or under `measure`.

    `estimator` may be any that fits q. `oracle.about(other)` asks about another policy, and reuses the work on the log.
    """
    if estimator is not None and measure is not None:
        raise SettingError(
            "Give the measure to the estimator, as in MinimaxQ(Kernel(), measure=...), or give only one."
        )
    measure = as_measure("target" if measure is None else measure)
    target = first_target(Problem(data, gamma, None, seed, effort, device), policy, estimator, level)
    return LogOracle(target, estimator or quick_estimator(target.problem, measure), level)


def first_target(problem: Problem, policy: Any, estimator: Estimator | None, level: float) -> Target:
    """Checks the arguments that all consumers share, and puts the policy on the log."""
    check_estimator(estimator, "estimator")
    check_level(level)
    return targets_on(problem, {"": as_policy(policy)})[""]


def check_estimator(estimator: object, name: str) -> None:
    if not (estimator is None or isinstance(estimator, Estimator)):
        raise SettingError(f"{name} must be one estimator, such as MinimaxQ(Kernel()).")


def quick_estimator(problem: Problem, measure: MeasureLike | None = None) -> Estimator:
    """One closed-form solve for each policy. A table leaves a measure nothing to choose."""
    return CautiousTable() if fits_in_a_table(problem) else MinimaxQ(Kernel(), measure=measure)


@dataclass(frozen=True, eq=False, repr=False)
class LogOracle(Oracle):
    """Nothing is fitted until it is asked for."""

    target: Target
    estimator: Estimator
    level: float = 0.95

    @property
    def policy(self) -> Policy:
        return self.target.policy

    @property
    def gamma(self) -> float:
        return self.target.problem.gamma

    @property
    def support(self) -> Support:
        return Support.of(self.target.problem)

    @cached_property
    def fit(self) -> Fit:
        return self.estimator.fit_once(self.target)

    @property
    def scores(self) -> Scores:
        return self.fit.scores

    @cached_property
    def q_function(self) -> FittedFunction:
        if isinstance(self.estimator, MinimaxQ) and isinstance(self.estimator.functions, Kernel):
            # Noise averages out in a return, but a greedy step seeks it out.
            return self._for_users(replace(self.estimator, undersmooth=False).solve(self.target).q)
        if self.fit.q is None:
            raise SettingError(f"{self.estimator.name} fits no q function. Use a minimax estimator or FQE.")
        return self._for_users(self.fit.q)

    @cached_property
    def noise(self) -> float:
        if isinstance(self.estimator, CautiousTable):
            return self.fit.diagnostics["td_error"]
        return float(np.sqrt(mean_squared_bellman_error(self.target, self.q_function.function)))

    def about(self, policy: Any) -> "LogOracle":
        return replace(self, target=Target.of(self.target.problem, as_policy(policy)))

    def w(self, observations: Batch, actions: Batch) -> Any:
        """The policy's discounted occupancy of each pair over the log's, accurate under the log."""
        return on_arrays(self.w_function, observations, actions)

    @cached_property
    def w_function(self) -> FittedFunction:
        solver = self._solver
        if isinstance(solver.estimator, Minimax):
            return self._for_users(MinimaxW(solver.estimator.functions, measure="log").solve(self.target).w)
        assert solver.fit.w is not None
        return self._for_users(solver.fit.w)

    def policy_advantage(self, candidate: Any) -> Difference:
        """It is not trusted where either policy's actions, at this one's states, often lie outside the log."""
        problem, solver, other = self.target.problem, self._solver, self.about(candidate).target
        assert solver.fit.visits is not None
        flows = problem.rows.weights * problem.discounts * solver.fit.visits.onward
        slope = self._visited_value(other, flows) - self._visited_value(self.target, flows)
        # Both q and the occupancy are estimates. The influences of a small step carry the noise of the two.
        nudged = solver.about(Policy.mixture([self.policy, other.policy], [1 - NUDGE, NUDGE]))
        step, scale = nudged.fit.scores - solver.fit.scores, problem.weight_scale
        scores = Scores(scale * slope, scale / NUDGE * step.influence, scale / NUDGE * step.fitting)
        outside = max(outside_neighbourhoods(acting, solver.fit.visits).share for acting in (self.target, other))
        rounding = ROUNDING * scale * abs(solver.fit.scores.value)
        return Difference.of(scores, self.level, outside <= MOST_UNSUPPORTED, rounding)

    def __repr__(self) -> str:
        return f"LogOracle({self.estimator.name}, {self.target.problem.data!r})"

    @cached_property
    def _solver(self) -> "LogOracle":
        """The oracle that gives the occupancy, by one solve for each policy."""
        estimator = self.estimator
        if isinstance(estimator, MinimaxQ) and isinstance(estimator.measure, str) and estimator.measure == "target":
            return replace(self, estimator=replace(estimator, measure=None))
        if isinstance(estimator, Minimax | CautiousTable):
            return self
        return replace(self, estimator=quick_estimator(self.target.problem))

    def _visited_value(self, acting: Target, flows: Floats) -> float:
        """This policy's q under the actions of `acting`, summed over the starts and the flows out of the rows."""
        problem, q = self.target.problem, self.q_function.function
        total = problem.starts.weights @ start_values(acting, q)
        for block in problem.blocks(q.width):
            total += flows[block.span] @ q.expected(block.next_states, acting.next_actions[block.span])[:, 0]
        return float(total)

    def _for_users(self, function: PairFunction) -> FittedFunction:
        data = self.target.problem.data
        return FittedFunction(function, data.observation_schema, data.action_schema)
