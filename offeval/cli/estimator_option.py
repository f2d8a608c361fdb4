"""`--estimator`: plain names, looked up in a table."""

from collections.abc import Callable, Mapping, Sequence

from offeval.errors import SettingError
from offeval.estimators import (
    FQE,
    D3rlpyFQE,
    Default,
    DoublyRobust,
    Estimator,
    ImportanceSampling,
    MinimaxQ,
    MinimaxW,
    Model,
)
from offeval.estimators.default import default_class
from offeval.functions import FunctionClass, Kernel, Neural, Tabular
from offeval.problem import Problem

CLASSES: dict[str, Callable[[], FunctionClass]] = {"tabular": Tabular, "kernel": Kernel, "neural": Neural}
OVER_A_CLASS: dict[str, Callable[[FunctionClass], Estimator]] = {
    "minimax-q": MinimaxQ,
    "minimax-w": MinimaxW,
    "doubly-robust": lambda functions: DoublyRobust(MinimaxQ(functions), MinimaxW(functions)),
    "fqe": FQE,
}
COMPLETE: dict[str, Callable[[], Estimator]] = {
    "default": Default,
    "model": Model,
    "is": ImportanceSampling,
    "is:per-decision": ImportanceSampling,
    "is:ordinary": lambda: ImportanceSampling(per_decision=False, self_normalised=False),
    "is:estimated": lambda: ImportanceSampling(behavior="estimated"),
    "is:doubly-robust": lambda: ImportanceSampling(q=Default()),
    "d3rlpy-fqe": D3rlpyFQE,
}
NAMES = (*COMPLETE, *OVER_A_CLASS, *(f"{method}:{kind}" for method in OVER_A_CLASS for kind in CLASSES))

CHOICES = f"{', '.join(COMPLETE)}; or {', '.join(OVER_A_CLASS)}, alone or with :{', :'.join(CLASSES)}"
ESTIMATOR_HELP = f"One of {CHOICES}. Repeat it to see several side by side; the first gives the verdict."


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in NAMES:
            raise SettingError(f"--estimator {name}: no such estimator. Choose from {CHOICES}.")


def named_estimators(names: Sequence[str], problem: Problem) -> Mapping[str, Estimator]:
    """A method that is named without a class gets the one that suits the log's spaces."""

    def build(name: str) -> Estimator:
        if name in COMPLETE:
            return COMPLETE[name]()
        method, _, kind = name.partition(":")
        return OVER_A_CLASS[method](CLASSES[kind]() if kind else default_class(problem))

    return {name: build(name) for name in names}
