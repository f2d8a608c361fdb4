"""`improve`: a better policy from a log alone, or the starting one where the log cannot show a gain."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

from offeval.data import Dataset
from offeval.errors import PolicyError, SettingError, check_count
from offeval.estimators import Estimator
from offeval.estimators.checks import notes_on_log
from offeval.estimators.holdout import split
from offeval.evaluation.files import PathLike
from offeval.evaluation.progress import Progress, showing_progress
from offeval.evaluation.saving import load_result, save_result, saveable
from offeval.evaluation.saving.users_code import MissingPolicy
from offeval.improvement.cpi import Step, StepSize, check_step, damped_iteration, policy_iteration
from offeval.improvement.gain import measured_gain, plain_gain
from offeval.improvement.log_oracle import LogOracle, check_estimator, first_target, quick_estimator
from offeval.improvement.policy import ImprovedPolicy
from offeval.improvement.simulation import SimulatedOracle, needs_model, obstacle_to_simulating
from offeval.improvement.table import CautiousTable, is_noiseless
from offeval.inference import Difference, Finding
from offeval.policies import Policy
from offeval.problem import Effort, Problem, Target

NO_GAIN = Difference(0.0, (0.0, 0.0), True, "cannot tell")
MORE_DATA = "Log more episodes, with more variety in their actions."
TOO_SMALL = Finding(
    "too-small",
    "The log is too small to choose a policy and also measure it.",
    "Log more episodes, or bring held_out nearer to a half.",
)
NO_STEP = Finding("no-step", "No step away from the starting policy shows a gain.", MORE_DATA)


@saveable("improvement")
@dataclass(frozen=True, eq=False, repr=False)
class Improvement:
    policy: Policy
    gain: Difference
    """Over the starting policy, on the held-out episodes. Exactly 0 where `policy` is the starting one."""
    history: tuple[Step, ...] = ()
    """The steps that were tried out, whether or not the held-out episodes bore them out."""
    findings: tuple[Finding, ...] = ()

    @property
    def improved(self) -> bool:
        return self.gain.verdict == "better"

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write it for `load_result`. A starting policy that is your own code is left out, and passed again there."""
        save_result(self, path, overwrite=overwrite)

    def __repr__(self) -> str:
        if not self.improved:
            return "Improvement(no gain shown; the starting policy is kept)"
        low, high = self.gain.interval
        return f"Improvement(gain {self.gain.value:.4g}, interval [{low:.4g}, {high:.4g}], {len(self.history)} steps)"


def improve(
    data: Dataset,
    policy: Any,
    *,
    gamma: float,
    estimator: Estimator | None = None,
    judge: Estimator | None = None,
    step: StepSize = "search",
    iterations: int = 10,
    held_out: float = 0.25,
    level: float = 0.95,
    seed: int = 0,
    effort: Effort = "default",
    device: str = "cpu",
    progress: Progress | bool | None = True,
) -> Improvement:
    """Conservative policy iteration from `policy`, within the actions that the log supports and allows.

    `estimator` chooses the steps. `judge` measures their gain on the share `held_out` of the episodes, which had no say
    in them. Unless that gain is trusted and its interval lies above 0, `policy` is kept.
    """
    check_step(step)
    check_count(iterations, "iterations")
    check_estimator(judge, "judge")
    if not (isinstance(held_out, numbers.Real) and 0 < held_out < 1):
        raise SettingError(f"held_out is a share of the episodes, between 0 and 1, not {held_out!r}.")
    whole = first_target(Problem(data, gamma, None, seed, effort, device), policy, estimator, level)
    kept = Improvement(whole.policy, NO_GAIN, findings=tuple(notes_on_log(whole.problem)))
    if estimator is None and judge is None and is_noiseless(whole.problem):
        first, measuring = LogOracle(whole, CautiousTable(is_noiseless=True), level), None
    elif parts := split(whole.problem, held_out):
        first, measuring = _chooser(Target(parts[0], whole.policy), estimator, level), parts[1]
        if not judge and needs_model(parts[0]) and (reason := obstacle_to_simulating(Target(measuring, whole.policy))):
            return _noting(kept, _no_model(reason))
    else:
        return _noting(kept, TOO_SMALL)
    last, history = first, list[Step]()
    steps = policy_iteration(first, step=step, iterations=iterations, level=level)
    if isinstance(first, SimulatedOracle) and step == "search":
        steps = damped_iteration(first, iterations, level)
    with showing_progress(progress, "Improving") as advance:
        for oracle, taken in steps:
            assert isinstance(oracle, LogOracle)
            last = oracle
            history.append(taken)
            advance(len(history), iterations)
        if not history:
            return _noting(kept, NO_STEP)
        gain, findings = measured_gain(last, first, measuring, judge) if measuring else plain_gain(last, first)
    tried = _noting(replace(kept, history=tuple(history)), *findings)
    if gain.verdict == "better":
        return replace(tried, policy=last.policy, gain=gain)
    low, high = gain.interval
    message = f"The steps' gain measured {gain.value:.4g}, within [{low:.4g}, {high:.4g}]"
    message += ", which does not bear it out." if gain.trusted else ", but that figure is not trusted."
    return _noting(tried, Finding("not-confirmed", message, MORE_DATA))


def saved_policy(path: PathLike, start: Policy | None = None) -> Policy:
    """The policy of a saved `Improvement`. Without `start`, it serves only as far as it needs no code."""
    result = load_result(path) if start is None else load_result(path, policy=start)
    if not isinstance(result, Improvement):
        raise PolicyError(f"{path} holds an evaluation, not a policy. Save one with improve.")
    policy = result.policy
    leans_on = policy.start if isinstance(policy, ImprovedPolicy) and 1 not in policy.shares else policy
    if isinstance(leans_on, MissingPolicy):
        raise PolicyError("It rests on its starting policy, and a saved file holds no code. Add ,start=SOURCE.")
    return policy


def _chooser(target: Target, estimator: Estimator | None, level: float) -> LogOracle:
    is_simulated = needs_model(target.problem) and not obstacle_to_simulating(target)
    return (SimulatedOracle if is_simulated else LogOracle)(target, estimator or quick_estimator(target.problem), level)


def _no_model(reason: str) -> Finding:
    message = f"No model could check a gain on the held-out part, since {reason}. Unchecked, it may well be a loss."
    return Finding("no-model", message, "Log more episodes, or name a judge that you trust.", blocks_trust=True)


def _noting(result: Improvement, *findings: Finding) -> Improvement:
    return replace(result, findings=(*findings, *result.findings))
