"""The saddle-point problem behind every minimax estimator, as linear algebra on moments."""

from offeval.solver.constraints import Constraints
from offeval.solver.saddle import Saddle
from offeval.solver.square import SquareSystem

__all__ = ["Constraints", "Saddle", "SquareSystem"]
