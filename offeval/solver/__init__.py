"""The saddle-point problem behind every minimax estimator, as linear algebra on moments."""

from offeval.solver.saddle import Constraints, Saddle
from offeval.solver.square import SquareSystem

__all__ = ["Constraints", "Saddle", "SquareSystem"]
