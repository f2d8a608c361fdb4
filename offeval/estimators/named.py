"""Estimators from the literature, each a setting of the value problem or of the weight problem."""

import math

from offeval.estimators.minimax import MinimaxQ, MinimaxW
from offeval.functions import FunctionClass


def LSTDQ(functions: FunctionClass) -> MinimaxQ:
    """The fixed point of the projected Bellman equation: the class discriminates for itself, without bound."""
    return MQL(functions)


def MQL(functions: FunctionClass, discriminators: FunctionClass | None = None) -> MinimaxQ:
    """min over q of the largest |E w δ(q)| over the unit ball of the discriminators' class. No regulariser."""
    return MinimaxQ(functions, discriminators, "none", bound=math.inf, ball="class", penalty=0.0)


def MWL(functions: FunctionClass, discriminators: FunctionClass | None = None) -> MinimaxW:
    """min over w of the largest imbalance over the unit ball of the discriminators' class. No regulariser."""
    return MinimaxW(functions, discriminators, "none", bound=math.inf, ball="class", penalty=0.0)


def DualDICE(functions: FunctionClass, discriminators: FunctionClass | None = None) -> MinimaxW:
    """The weight problem with ½w² under the log."""
    return MinimaxW(functions, discriminators, "log")


def BestDICE(functions: FunctionClass, discriminators: FunctionClass | None = None) -> MinimaxW:
    """DualDICE with non-negative weights, the reward term and a constraint on the weights' mass."""
    return MinimaxW(functions, discriminators, "log", nonnegative=True, fix_mass=True, reward_term=True)
