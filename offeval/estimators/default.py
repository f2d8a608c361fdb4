"""The estimator that is used when none is named."""

from dataclasses import dataclass

from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax import MinimaxQ
from offeval.functions import FunctionClass, Kernel, Tabular
from offeval.problem import Problem, Target


@dataclass(frozen=True, eq=False)
class Default(Estimator):
    def fit(self, target: Target) -> Fit:
        return MinimaxQ(default_class(target.problem)).fit(target)


def default_class(problem: Problem) -> FunctionClass:
    """A table where states have names and actions are discrete; else smooth functions."""
    observations, actions = problem.data.observation_schema, problem.data.action_schema
    return Tabular() if observations.is_finite and observations.width == 1 and actions.is_finite else Kernel()
