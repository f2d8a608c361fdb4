"""The test of a learned model on every real row, in units of the policy's value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from offeval.arrays import Floats, add_up, slices
from offeval.functions import PairFunction
from offeval.functions.bellman import backups
from offeval.model import World
from offeval.model.world import Step
from offeval.policies import WeightedActions
from offeval.problem import Block, Problem, States, Target
from offeval.problem.memory import Workspace
from offeval.spaces import concatenate

SIGNIFICANCE = 2.5
CELLS_PER_STEP = 256
STEPS_TO_DRAW = 125_000
MOST_DRAWS = 8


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
    sums, squares = add_up(target.over_shards(_gaps_and_errors, world, q, w))
    of_gaps, of_one_draw, of_errors = np.sqrt(np.maximum(squares - sums**2 / target.problem.tally.rows, 0)).tolist()
    return ModelCheck(float(sums[0]), of_gaps, of_one_draw / (of_errors + 1e-300))


def _gaps_and_errors(shard: Target, world: World, q: PairFunction, w: PairFunction) -> Floats:
    """Weighted sums of the model's gaps, of those of its first draw alone, and of q's errors; then of their squares."""
    problem, rows = shard.problem, shard.problem.rows

    def by_row(values: Callable[[Block], Floats]) -> Floats:
        blocks = problem.blocks(max(q.width, w.width))
        visited = np.concatenate([(w.logged(block) * values(block)).sum(axis=1) for block in blocks])
        return visited * rows.weights / problem.weight_scale

    def real_backups(block: Block) -> Floats:
        following = q.expected(block.next_states, shard.next_actions[block.span])
        return backups(problem, block.rows.rewards, block.discounts, following)

    def model_backups(step: Step, choices: WeightedActions, block: Block) -> Floats:
        following = q.expected(States(step.next_states[block.span], Workspace(problem.device)), choices[block.span])
        return backups(problem, step.rewards[block.span], problem.gamma * (1 - step.end_chances[block.span]), following)

    def in_model(step: Step) -> Floats:
        # The same draws of a random policy serve the real backups and the model's, so that their noise cancels.
        choices = shard.actions_after_rows(step.next_states, rows.terminated & (step.end_chances == 1))
        return by_row(partial(model_backups, step, choices))

    steps = problem.shared(("checked steps", world), lambda: _from_every_row(problem, world))
    drawn = [in_model(step) for step in steps]
    terms = by_row(real_backups) - np.array([np.mean(drawn, axis=0), drawn[0], by_row(q.logged)])
    return np.array([terms.sum(axis=1), (terms**2).sum(axis=1)])


def _from_every_row(problem: Problem, world: World) -> list[Step]:
    """The model's steps from the logged pairs: several from each in a small log, to quiet the noise of the draws."""
    rows, rng = problem.rows, problem.rng("check")

    def draw() -> Step:
        parts = (world.step(rows.states[part], rows.actions[part], rng) for part in slices(len(rows), CELLS_PER_STEP))
        return Step(*concatenate([(step.rewards, step.end_chances, step.next_states) for step in parts]))

    return [draw() for _ in range(np.clip(STEPS_TO_DRAW // problem.log_rows, 1, MOST_DRAWS))]
