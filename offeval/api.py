"""The names that `import offeval` gives."""

from offeval.data import Dataset, Recorder, collect, load
from offeval.errors import DataError, OffevalError
from offeval.estimators import FQE, DoublyRobust, ImportanceSampling, Measure, MinimaxQ, MinimaxW, Regulariser, select_q
from offeval.evaluation import Comparison, compare, evaluate, load_result
from offeval.functions import Kernel, Linear, Neural, Tabular
from offeval.improvement import advantage_oracle, improve
from offeval.inference import Estimate
from offeval.policies import Policy, as_policy
from offeval.spaces import Labels
from offeval.streaming import stream
from offeval.truth import MDP, monte_carlo

__all__ = [
    "FQE",
    "MDP",
    "Comparison",
    "DataError",
    "Dataset",
    "DoublyRobust",
    "Estimate",
    "ImportanceSampling",
    "Kernel",
    "Labels",
    "Linear",
    "Measure",
    "MinimaxQ",
    "MinimaxW",
    "Neural",
    "OffevalError",
    "Policy",
    "Recorder",
    "Regulariser",
    "Tabular",
    "advantage_oracle",
    "as_policy",
    "collect",
    "compare",
    "evaluate",
    "improve",
    "load",
    "load_result",
    "monte_carlo",
    "select_q",
    "stream",
]
