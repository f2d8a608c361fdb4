"""Estimators: from a policy on a log to its value, its q and its w."""

from offeval.estimators.default import Default
from offeval.estimators.doubly_robust import DoublyRobust
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.measures import Measure
from offeval.estimators.minimax import MinimaxQ, MinimaxW
from offeval.estimators.named import LSTDQ, MQL, MWL, BestDICE, DualDICE
from offeval.estimators.regulariser import Regulariser

__all__ = [
    "LSTDQ",
    "MQL",
    "MWL",
    "BestDICE",
    "Default",
    "DoublyRobust",
    "DualDICE",
    "Estimator",
    "Fit",
    "Measure",
    "MinimaxQ",
    "MinimaxW",
    "Regulariser",
]
