"""The question put to an estimator: a log read in blocks, a discount, and a policy's actions on that log."""

from offeval.problem.blocks import Block, States
from offeval.problem.problem import Problem
from offeval.problem.settings import Effort
from offeval.problem.streamed import StreamedProblem
from offeval.problem.target import Target

__all__ = ["Block", "Effort", "Problem", "States", "StreamedProblem", "Target"]
