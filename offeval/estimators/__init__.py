"""Estimators: from a policy on a log to its value, its q and its w."""

from offeval.estimators.d3rlpy_fqe import D3rlpyFQE
from offeval.estimators.default import Default
from offeval.estimators.doubly_robust import DoublyRobust
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.fqe import FQE
from offeval.estimators.importance import ImportanceSampling
from offeval.estimators.measures import Measure
from offeval.estimators.minimax import MinimaxQ, MinimaxW
from offeval.estimators.model_based import Model
from offeval.estimators.named import LSTDQ, MQL, MWL, BestDICE, DualDICE
from offeval.estimators.regulariser import Regulariser
from offeval.estimators.selection import Selection, select_q

__all__ = [
    "FQE",
    "LSTDQ",
    "MQL",
    "MWL",
    "BestDICE",
    "D3rlpyFQE",
    "Default",
    "DoublyRobust",
    "DualDICE",
    "Estimator",
    "Fit",
    "ImportanceSampling",
    "Measure",
    "MinimaxQ",
    "MinimaxW",
    "Model",
    "Regulariser",
    "Selection",
    "select_q",
]
