"""What a report is made from."""

import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from offeval.data.summary import Summary, summarize
from offeval.inference import Difference, Estimate
from offeval.problem import Problem, StreamedProblem
from offeval.version import version

LIBRARIES = ("numpy", "scipy", "gymnasium", "duckdb", "torch", "d3rlpy")


@dataclass(frozen=True, eq=False)
class Run:
    """How a result came about: what it takes to read it, or to repeat it."""

    gamma: float
    horizon: int | None
    seed: int
    effort: str
    log: Summary
    versions: Mapping[str, str]

    @staticmethod
    def of(problem: Problem) -> "Run":
        used = {name: str(sys.modules[name].__version__) for name in LIBRARIES if name in sys.modules}
        versions = {"offeval": version(), "python": platform.python_version(), **used}
        horizon = problem.horizon and int(problem.horizon)
        log = problem.stream.summary if isinstance(problem, StreamedProblem) else summarize(problem.data)
        return Run(float(problem.gamma), horizon, int(problem.seed), problem.effort, log, versions)


class Results(Protocol):
    """The part of a `Comparison` that is reported."""

    @property
    def estimates(self) -> Mapping[str, Estimate]: ...
    @property
    def logging_policy(self) -> Estimate: ...
    @property
    def others(self) -> Mapping[str, Mapping[str, Estimate]]: ...
    @property
    def run(self) -> Run: ...
    @property
    def ranking(self) -> list[str]: ...
    @property
    def verdict(self) -> str: ...
    @property
    def winner(self) -> str | None: ...
    def difference(self, first: str, second: str | None = None) -> Difference: ...


def by_estimator(results: Results) -> dict[str, Mapping[str, Estimate]]:
    """Every estimator's answers, those that the verdict rests on first."""
    return {next(iter(results.estimates.values())).estimator: results.estimates, **results.others}
