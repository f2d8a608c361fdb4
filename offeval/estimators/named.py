"""Estimators from the literature, each a setting of the value problem or of the weight problem."""

import math
from dataclasses import replace
from typing import Literal

from offeval.estimators.minimax import MinimaxQ, MinimaxW
from offeval.functions import FunctionClass


def LSTDQ(functions: FunctionClass) -> MinimaxQ:
    """The fixed point of the projected Bellman equation: the class discriminates for itself, without bound."""
    return replace(MQL(functions), known_as="LSTDQ")


def MQL(functions: FunctionClass, discriminators: FunctionClass | None = None) -> MinimaxQ:
    """min over q of the largest |E w δ(q)| over the unit ball of the discriminators' class. No regulariser."""
    ball = _ball(discriminators)
    return MinimaxQ(functions, discriminators, "none", bound=math.inf, ball=ball, penalty=0.0, known_as="MQL")


def MWL(functions: FunctionClass, discriminators: FunctionClass | None = None) -> MinimaxW:
    """min over w of the largest imbalance over the unit ball of the discriminators' class. No regulariser."""
    ball = _ball(discriminators)
    return MinimaxW(functions, discriminators, "none", bound=math.inf, ball=ball, penalty=0.0, known_as="MWL")


def DualDICE(functions: FunctionClass, discriminators: FunctionClass | None = None) -> MinimaxW:
    """The weight problem with ½w² under the log."""
    return MinimaxW(functions, discriminators, "log", known_as="DualDICE")


def BestDICE(functions: FunctionClass, discriminators: FunctionClass | None = None) -> MinimaxW:
    """DualDICE with non-negative weights, the reward term and a constraint on the weights' mass."""
    dice = DualDICE(functions, discriminators)
    return replace(dice, nonnegative=True, fix_mass=True, reward_term=True, known_as="BestDICE")


def _ball(discriminators: FunctionClass | None) -> Literal["log", "class"]:
    """A class that discriminates for itself can meet every moment. Any ball then serves, and the log's has no units."""
    return "log" if discriminators is None else "class"
