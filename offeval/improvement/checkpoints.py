"""Scoring checkpoints while they train, with no simulator."""

from typing import Any

from offeval.data import Dataset
from offeval.errors import SettingError
from offeval.estimators import Default, Estimator
from offeval.estimators.assessment import estimate
from offeval.improvement.log_oracle import check_estimator
from offeval.inference import Estimate
from offeval.inference.scores import check_level
from offeval.policies import as_policy
from offeval.problem import Effort, Problem
from offeval.problem.widening import targets_on


class CheckpointEvaluator:
    """For d3rlpy's `fit(evaluators={"offeval": CheckpointEvaluator(data, gamma=0.99)})`.

    Each epoch's policy is evaluated on `data`, and all epochs share the work on the log. Further options, such as
    `epsilon`, go to `as_policy`.
    """

    def __init__(
        self,
        data: Dataset,
        *,
        gamma: float,
        estimator: Estimator | None = None,
        horizon: int | None = None,
        level: float = 0.95,
        seed: int = 0,
        effort: Effort = "default",
        device: str = "cpu",
        **policy_options: Any,
    ) -> None:
        check_estimator(estimator, "estimator")
        check_level(level)
        self.estimates: list[Estimate] = []
        self._problem = Problem(data, gamma, horizon, seed, effort, device)
        self._estimator, self._level, self._policy_options = estimator or Default(), level, policy_options

    def __call__(self, algo: Any, dataset: Any = None) -> float:
        """The checkpoint's value. d3rlpy passes its training set as `dataset`, which is not used."""
        [target] = targets_on(self._problem, {"": as_policy(algo, **self._policy_options)}).values()
        self._problem = target.problem
        self.estimates.append(estimate(target, self._estimator, self._level))
        return self.estimates[-1].value

    @property
    def best_epoch(self) -> int:
        """Counted from 1, as d3rlpy does: the highest lower bound, among trusted estimates if there are any."""
        if not self.estimates:
            raise SettingError("No checkpoint was scored yet. Pass this evaluator to fit(evaluators=...).")
        standings = [(each.trusted, each.interval[0]) for each in self.estimates]
        return standings.index(max(standings)) + 1
