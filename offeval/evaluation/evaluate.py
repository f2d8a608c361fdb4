"""`evaluate` and `compare`: from a log and policies to estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from offeval.data import Dataset
from offeval.errors import SettingError
from offeval.estimators import Default, Estimator
from offeval.estimators.assessment import estimate
from offeval.estimators.logging_policy import logging_policy_estimate
from offeval.evaluation.comparison import Comparison
from offeval.evaluation.progress import Progress, showing_progress
from offeval.evaluation.recorded import RecordedEstimate
from offeval.inference import Estimate
from offeval.policies import as_policy
from offeval.problem import Effort, Problem
from offeval.problem.widening import targets_on
from offeval.report import Run


def evaluate(
    data: Dataset,
    policy: Any,
    *,
    gamma: float,
    estimator: Estimator | None = None,
    horizon: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    effort: Effort = "default",
    progress: Progress | bool | None = True,
) -> RecordedEstimate:
    """What `policy` is worth: its discounted return from the log's start states, with an interval and findings.

    A time limit in the log is not an ending; `horizon` asks for the first steps only.
    Long work shows a bar in a terminal or a notebook, unless `progress` is False.
    """
    if not (estimator is None or isinstance(estimator, Estimator)):
        raise SettingError("estimator must be one estimator, such as MinimaxQ(Kernel()). For several, call compare.")
    _check_level(level)
    with showing_progress(progress, "Evaluating"):
        [target] = targets_on(Problem(_checked(data), gamma, horizon, seed, effort), {"": as_policy(policy)}).values()
        answer = estimate(target, estimator or Default(), level)
    return RecordedEstimate.of(answer, Run.of(target.problem))


def compare(
    data: Dataset,
    policies: Mapping[str, Any],
    *,
    gamma: float,
    estimator: Estimator | Sequence[Estimator | None] | Mapping[str, Estimator | None] | None = None,
    horizon: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    effort: Effort = "default",
    progress: Progress | bool | None = True,
) -> Comparison:
    """`evaluate` for several policies, sharing the work, with paired differences and the logging policy's value.

    Given several estimators, the first gives the answer and the rest stand beside it.
    `progress` may also be a function, which is called with the number of estimates that are done, and their total.
    """
    if not isinstance(policies, Mapping) or not policies:
        raise SettingError('policies must map at least one name to a policy, as in {"new": policy}.')
    _check_level(level)
    estimators = _named(estimator)
    problem = Problem(_checked(data), gamma, horizon, seed, effort)
    answers: dict[str, dict[str, Estimate]] = {label: {} for label in estimators}
    total = len(estimators) * len(policies)
    with showing_progress(progress, "Evaluating") as advance:
        advance(0, total)
        targets = targets_on(problem, {name: as_policy(policy) for name, policy in policies.items()})
        problem = next(iter(targets.values())).problem
        for name in policies:
            target = targets.pop(name)  # its moments are dropped once it is done
            for label, method in estimators.items():
                answers[label][name] = replace(estimate(target, method, level), estimator=label)
                advance(sum(map(len, answers.values())), total)
        logging_policy = logging_policy_estimate(problem, level)
    run = Run.of(problem)
    recorded = {
        label: {name: RecordedEstimate.of(answer, run) for name, answer in by_policy.items()}
        for label, by_policy in answers.items()
    }
    return Comparison(recorded.pop(next(iter(estimators))), RecordedEstimate.of(logging_policy, run), run, recorded)


def _named(estimator: Any) -> dict[str, Estimator]:
    given = estimator if isinstance(estimator, Mapping | list | tuple) else [estimator]
    methods = [
        Default() if item is None else item for item in (given.values() if isinstance(given, Mapping) else given)
    ]
    if not methods or not all(isinstance(method, Estimator) for method in methods):
        raise SettingError("estimator must be an estimator such as MinimaxQ(Kernel()), or a list or dict of them.")
    names = list(given) if isinstance(given, Mapping) else [method.name for method in methods]
    if len(set(names)) < len(names):
        raise SettingError(f"Two estimators share a name, in {names}. Pass a dict that names each.")
    return dict(zip(names, methods, strict=True))


def _checked(data: Any) -> Dataset:
    if not isinstance(data, Dataset):
        raise SettingError(f"data must be a Dataset, not a {type(data).__name__}. Use load or Dataset.from_table.")
    return data


def _check_level(level: float) -> None:
    if not 0 < level < 1:
        raise SettingError(f"level must be between 0 and 1, such as 0.95, not {level}.")
