"""The test of a learned model on the real rows, in units of the policy's value."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Encoded, Floats
from offeval.functions import PairFunction
from offeval.functions.bellman import by_step
from offeval.model import World
from offeval.problem import Target

CHECKED_ROWS = 24_000
CHECKED_CELLS = 2**22
SIGNIFICANCE = 2.5


@dataclass(frozen=True)
class ModelCheck:
    gap: float
    """By how much the real rows say that the model undervalues the policy."""
    gap_error: float
    residual_ratio: float
    """The model's one-step errors over the critic's own Bellman errors: near 0 where it is exact, 1 amid noise."""

    @property
    def clear_gap(self) -> float:
        """The gap, shrunk by its own noise."""
        return self.gap * max(0.0, 1 - (SIGNIFICANCE * self.gap_error / self.gap) ** 2) if self.gap else 0.0


def check_model(target: Target, world: World, q: PairFunction, w: PairFunction) -> ModelCheck:
    """Compare real backups of q with the model's backups from the same pairs, weighted by the policy's visits.

    Where the model is right the two agree, however roughly q fits the true values.
    """
    problem = target.problem
    count = min(len(problem.rows), CHECKED_ROWS, CHECKED_CELLS // problem.steps)
    rows = problem.rows[problem.rng("checked rows").choice(len(problem.rows), count, replace=False)]
    step = problem.shared(("checked step", world), lambda: world.step(rows.states, rows.actions, problem.rng("check")))

    def backups(rewards: Floats, end_chances: Floats, next_states: Encoded) -> Floats:
        # The same draws of a random policy serve both backups, so that their noise cancels.
        states = np.where(rows.terminated[:, None] & (end_chances[:, None] == 1), rows.states, next_states)
        following = by_step(problem, q.average(states, target.actions_at(states, None, "check")))
        return rewards[:, None] + problem.gamma * (1 - end_chances[:, None]) * problem.one_step_later(following)

    real = backups(rows.rewards, rows.terminated.astype(float), rows.next_states)
    visits = w.at(rows.states, rows.actions) * (rows.weights / rows.weights.sum() / problem.weight_scale)[:, None]
    gaps = (visits * (real - backups(step.rewards, step.end_chances, step.next_states))).sum(axis=1)
    errors = (visits * (real - q.at(rows.states, rows.actions))).sum(axis=1)
    return ModelCheck(float(gaps.sum()), float(gaps.std() * count**0.5), float(gaps.std() / (errors.std() + 1e-300)))
