"""`evaluate` and `compare`: from a log and policies to estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from offeval.data import Dataset
from offeval.errors import SettingError
from offeval.estimators import Default, Estimator
from offeval.estimators.logging_policy import logging_policy_estimate
from offeval.evaluation.comparison import Comparison
from offeval.evaluation.progress import Progress, showing_progress
from offeval.evaluation.recorded import RecordedEstimate
from offeval.evaluation.schedule import estimates_in_turn
from offeval.inference import Estimate
from offeval.inference.scores import check_level
from offeval.policies import as_policy
from offeval.problem import Effort, Problem, StreamedProblem
from offeval.problem.widening import targets_on
from offeval.report import Run
from offeval.streaming import Stream
from offeval.tasks import runner


def evaluate(
    data: Dataset | Stream,
    policy: Any,
    *,
    gamma: float,
    estimator: Estimator | None = None,
    horizon: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    effort: Effort = "default",
    device: str = "cpu",
    progress: Progress | bool | None = True,
    client: Any = None,
) -> RecordedEstimate:
    """What `policy` is worth: its discounted return from the log's start states, with an interval and findings.

    A time limit in the log is not an ending; `horizon` asks for the first steps only.
    Long work shows a bar in a terminal or a notebook, unless `progress` is False.
    `device`, such as "cuda", is where features, moments, networks and the learned model run.
    A Dask `client` shares out the work: the shards of a stream, or else the policies.
    """
    if not (estimator is None or isinstance(estimator, Estimator)):
        raise SettingError("estimator must be one estimator, such as MinimaxQ(Kernel()). For several, call compare.")
    check_level(level)
    with showing_progress(progress, "Evaluating"):
        problem = problem_on(data, gamma, horizon, seed, effort, device, client)
        targets = list(targets_on(problem, {"": as_policy(policy)}).values())
        problem = targets[0].problem
        [answer] = estimates_in_turn(targets, [estimator or Default()], level, client)
    return RecordedEstimate.of(answer, Run.of(problem))


def compare(
    data: Dataset | Stream,
    policies: Mapping[str, Any],
    *,
    gamma: float,
    estimator: Estimator | Sequence[Estimator | None] | Mapping[str, Estimator | None] | None = None,
    horizon: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    effort: Effort = "default",
    device: str = "cpu",
    progress: Progress | bool | None = True,
    client: Any = None,
) -> Comparison:
    """`evaluate` for several policies, sharing the work, with paired differences and the logging policy's value.

    Given several estimators, the first gives the answer and the rest stand beside it.
    `progress` may also be a function, which is called with the number of estimates that are done, and their total.
    """
    if not isinstance(policies, Mapping) or not policies:
        raise SettingError('policies must map at least one name to a policy, as in {"new": policy}.')
    check_level(level)
    estimators = _named(estimator)
    problem = problem_on(data, gamma, horizon, seed, effort, device, client)
    answers: dict[str, dict[str, Estimate]] = {label: {} for label in estimators}
    total = len(estimators) * len(policies)
    with showing_progress(progress, "Evaluating") as advance:
        advance(0, total)
        targets = list(targets_on(problem, {name: as_policy(policy) for name, policy in policies.items()}).values())
        problem = targets[0].problem
        estimates = estimates_in_turn(targets, list(estimators.values()), level, client)
        for done, ((name, label), answer) in enumerate(zip(product(policies, estimators), estimates, strict=True), 1):
            answers[label][name] = replace(answer, estimator=label)
            advance(done, total)
        logging_policy = logging_policy_estimate(problem, level)
    run = Run.of(problem)
    recorded = {
        label: {name: RecordedEstimate.of(answer, run) for name, answer in by_policy.items()}
        for label, by_policy in answers.items()
    }
    return Comparison(recorded.pop(next(iter(estimators))), RecordedEstimate.of(logging_policy, run), run, recorded)


def problem_on(
    data: Dataset | Stream,
    gamma: float,
    horizon: int | None,
    seed: int,
    effort: Effort,
    device: str = "cpu",
    client: Any = None,
) -> Problem:
    if isinstance(data, Stream):
        return StreamedProblem(data.sample, gamma, horizon, seed, effort, device, stream=data, run=runner(client))
    return Problem(data, gamma, horizon, seed, effort, device)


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
