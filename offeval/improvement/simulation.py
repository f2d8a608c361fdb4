"""Trying policies out in a learned model, where a kernel solve cannot be left to check its own choice.

A greedy step seeks out the errors of the q that it follows, and a kernel solve makes them on every part of the log.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from offeval.improvement.log_oracle import LogOracle
from offeval.improvement.masks import with_masks_in_policy
from offeval.improvement.table import fits_in_a_table
from offeval.inference import Scores
from offeval.inference.scores import centred
from offeval.model import World, obstacle_to_modelling, roll_out
from offeval.problem import Problem, Target

SHORT_SIGHTED = 0.1
"""Where the next step counts for no more than this on average, q is little more than a regression on rewards."""


def needs_model(problem: Problem) -> bool:
    return not fits_in_a_table(problem) and problem.mean_discount > SHORT_SIGHTED


def obstacle_to_simulating(target: Target) -> str | None:
    return obstacle_to_modelling(with_masks_in_policy(target))


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedOracle(LogOracle):
    """Its q comes from the estimator, and its value from runs in a quick model of the same log."""

    @cached_property
    def scores(self) -> Scores:
        """All policies meet the same starts in the same order, so each run is a unit for paired differences."""
        bare = with_masks_in_policy(self.target)
        problem = bare.problem.shared("quick", lambda: replace(bare.problem, effort="quick"))
        runs = roll_out(World.committee(problem)[0], Target(problem, bare.policy), 1.0, problem.rng("trial runs"))
        return Scores(runs.value, centred(runs.returns / len(runs.returns)))
