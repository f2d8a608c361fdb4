"""Fitted backups: the training of q's network, for FQE and for the minimax solve alike."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from offeval.arrays import Bools, Floats, Ints
from offeval.functions.bellman import bellman_errors
from offeval.functions.neural.horizon import Knots
from offeval.functions.neural.sampling import RowSampler
from offeval.functions.pair_functions import PairFunction
from offeval.policies import WeightedActions
from offeval.problem import Problem, Target

if TYPE_CHECKING:
    from offeval.functions.neural.learner import Learner

STEPS_PER_BACKUP = 4
MOST_CHOICES = 3
"""Past this many next actions, a backup draws one."""
SCALE_MEMORY = 0.9
HELD_OUT_SHARE = 0.1
MOST_HELD_OUT = 2048
SETTLING_SHARE = 0.15
"""The last backups, over which the value should hardly move."""


@dataclass(frozen=True, eq=False)
class ValueFit:
    """q − prior = level + scale × the learner's outputs."""

    level: Floats
    scale: float
    drift: float = 0.0
    optimism: float = 1.0


def train_values(
    learner: "Learner", target: Target, prior: PairFunction | None, knots: Knots, batch: int, rng: np.random.Generator
) -> ValueFit:
    problem, rows = target.problem, target.problem.rows
    level, rewards = _centred_rewards(target, prior, knots)
    # As wide as q would be if its Bellman errors were independent. The scale grows where q turns out wider.
    scale = least_scale = float(np.sqrt(rows.weights @ rewards[:, -1] ** 2 * knots.reach[-1] / 2))
    backups, rows_per_backup = learner.steps // STEPS_PER_BACKUP, STEPS_PER_BACKUP * batch
    if not (scale and backups):
        return ValueFit(level, scale)

    def values(drawn: Ints) -> Floats:
        return learner.predict(rows.states[drawn], rows.actions[drawn])

    def backed_up(drawn: Ints) -> Floats:
        following = _few(target.next_actions[drawn], rng).expect(learner.predict, rows.next_states[drawn])
        return rewards[drawn] / scale + problem.discounts[drawn, None] * (following @ knots.later)

    starts = rng.choice(len(problem.starts), batch, p=problem.starts.weights)
    start_states, start_actions = problem.starts.states[starts], _few(target.start_actions[starts], rng)

    def value() -> float:
        return scale * float(start_actions.expect(learner.predict, start_states)[:, -1].mean())

    sampler, is_held_out = RowSampler.of(target, learner.architecture.actions), _held_out(problem, rng)
    for backup in range(backups):
        if backup == int((1 - SETTLING_SHARE) * backups):
            earlier_value = value()
        drawn = sampler.draw(rows_per_backup, rng)
        targets = backed_up(drawn)
        if sampler.traces is not None:
            current = values(drawn)
            targets = current + sampler.passed_back(targets - current, drawn, knots.later)
        growth = max(least_scale / scale, SCALE_MEMORY + (1 - SCALE_MEMORY) * float(targets[:, -1].std()))
        scale *= growth
        learner.scale_outputs(1 / growth)
        used = rng.permutation(np.flatnonzero(~is_held_out[drawn]))
        learner.regress(rows.states[drawn[used]], rows.actions[drawn[used]], targets[used] / growth, STEPS_PER_BACKUP)

    everything = np.array_split(np.arange(len(rows)), -(-len(rows) // rows_per_backup))
    errors = scale * np.concatenate([backed_up(part) - values(part) for part in everything])
    level = level + _level_shift(problem, knots, errors, sampler.influences())
    return ValueFit(level, scale, abs(value() - earlier_value), _optimism(errors[:, -1], is_held_out))


def _centred_rewards(target: Target, prior: PairFunction | None, knots: Knots) -> tuple[Floats, Floats]:
    """The level of q − prior at each knot, and the (rows, knots) rewards under which the rest of q is the value."""
    problem = target.problem
    rewards = problem.rows.rewards[:, None]
    if prior is not None:
        blocks = problem.blocks(prior.width)
        rewards = np.concatenate([bellman_errors(target, prior, block)[:, knots.steps] for block in blocks])
    level = (problem.rows.weights @ rewards) * knots.reach
    return level, rewards + problem.discounts[:, None] * (level @ knots.later) - level


def _few(choices: WeightedActions, rng: np.random.Generator) -> WeightedActions:
    return choices if choices.choices <= MOST_CHOICES else WeightedActions.certain(choices.draw(rng))


def _held_out(problem: Problem, rng: np.random.Generator) -> Bools:
    """Rows that only the last layer is fitted on. They show how far the network has learned the others by heart."""
    count = len(problem.rows)
    is_light = problem.rows.weights < 2 / count  # a row that carries much of the log's weight cannot be spared
    return is_light & (rng.permutation(count) < min(int(HELD_OUT_SHARE * count), MOST_HELD_OUT))


def _level_shift(problem: Problem, knots: Knots, errors: Floats, influences: Floats) -> Floats:
    """The constant that leaves the errors a mean of 0. Descent finds it only to within its own noise."""
    carried = (influences @ problem.discounts) * knots.later
    return np.linalg.solve(np.eye(len(carried)) - carried.T, influences @ errors)


def _optimism(errors: Floats, is_held_out: Bools) -> float:
    if not (is_held_out.any() and errors.any()):
        return 1.0
    return max(1.0, float(np.sqrt(np.mean(errors[is_held_out] ** 2) / np.mean(errors**2))))
