"""Fitted backups: the training of q's network, for FQE and for the minimax solve alike."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from offeval.arrays import Bools, Floats, Ints, slices
from offeval.functions.bellman import bellman_errors
from offeval.functions.embedding import Embedding
from offeval.functions.neural.horizon import Knots
from offeval.functions.pair_functions import PairFunction
from offeval.policies import WeightedActions
from offeval.problem import Problem, Target

if TYPE_CHECKING:
    from offeval.functions.neural.learner import Learner

STEPS_PER_BACKUP = 4
RUN = 16
"""Rows are drawn in runs of this many, along which Bellman errors are passed back."""
ACTION_LIKENESS = 0.5
"""Continuous actions count as alike within about this many of the log's standard deviations."""
MOST_CHOICES = 3
"""Past this many next actions, a backup draws one."""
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
    backups = learner.steps // STEPS_PER_BACKUP
    if not (scale and backups):
        return ValueFit(level, scale)

    def values_and_errors(drawn: Ints) -> tuple[Floats, Floats]:
        following = _few(target.next_actions[drawn], rng).expect(learner.predict, rows.next_states[drawn])
        values = learner.predict(rows.states[drawn], rows.actions[drawn])
        return values, rewards[drawn] / scale + problem.discounts[drawn, None] * (following @ knots.later) - values

    starts = rng.choice(len(problem.starts), batch, p=problem.starts.weights)
    start_states, start_actions = problem.starts.states[starts], _few(target.start_actions[starts], rng)
    traces, is_held_out = _traces(target, learner.architecture.actions), _held_out(problem, rng)
    run, chances = RUN if traces.any() else 1, (rows.weights * problem.row_emphasis).cumsum()
    late_values = []
    for backup in range(backups):
        drawn = _draw_runs(chances, STEPS_PER_BACKUP * batch // run, run, rng)
        values, errors = values_and_errors(drawn)
        targets = values + _passed_back(errors, traces[drawn], run, knots)
        growth = max(least_scale / scale, 0.9 + 0.1 * float(targets[:, -1].std()))
        scale *= growth
        learner.scale_outputs(1 / growth)
        used = rng.permutation(np.flatnonzero(~is_held_out[drawn]))
        learner.regress(rows.states[drawn[used]], rows.actions[drawn[used]], targets[used] / growth, STEPS_PER_BACKUP)
        if backup in (int((1 - SETTLING_SHARE) * backups) - 1, backups - 1):
            late_values.append(scale * start_actions.expect(learner.predict, start_states)[:, -1].mean())

    def typical_error(among: Bools) -> float:
        drawn = rng.permutation(np.flatnonzero(among))[:MOST_HELD_OUT]
        return float(np.mean([np.abs(values_and_errors(part)[1]).mean() for part in _batches(drawn, batch)]))

    optimism = typical_error(is_held_out) / (typical_error(~is_held_out) or np.inf) if is_held_out.any() else 1.0
    drift = late_values[-1] - (late_values[0] if backups > 1 else 0)
    return ValueFit(level, scale, abs(float(drift)), max(1.0, optimism))


def _centred_rewards(target: Target, prior: PairFunction | None, knots: Knots) -> tuple[Floats, Floats]:
    """The level of q − prior at each knot, and the (rows, knots) rewards under which the rest of q is the value."""
    problem = target.problem
    rewards = problem.rows.rewards[:, None]
    if prior is not None:
        blocks = problem.blocks(prior.width)
        rewards = np.concatenate([bellman_errors(target, prior, block)[:, knots.steps] for block in blocks])
    level = (problem.rows.weights @ rewards) * knots.reach
    return level, rewards + problem.discounts[:, None] * (level @ knots.later) - level


def _traces(target: Target, embed: Embedding) -> Floats:
    """How much of the next row's error each row takes on: the more, the more that row's action is the target's.

    The true q has errors of mean 0 given the action, so any such share leaves it the fixed point, and none needs
    the behaviour's probabilities. Runs make the backups reach further, and lean less on the network's own values.
    """
    problem, rows = target.problem, target.problem.rows
    is_followed = np.roll(problem.row_steps, -1) > 0
    if not is_followed.any() or np.ptp(rows.weights) > 0:  # runs cannot be drawn in proportion to unequal weights
        return np.zeros(len(rows))
    logged, likeness = np.roll(rows.actions, -1, axis=0), np.empty(len(rows))
    for part in slices(len(rows), target.next_actions.choices * embed.size):
        choices = target.next_actions[part]
        if problem.data.action_schema.is_finite:
            is_logged = (choices.per_state == logged[part, None]).all(axis=2)
            likeness[part] = np.minimum(1, (choices.weights * is_logged).sum(axis=1) / choices.weights.max(axis=1))
        else:
            points = embed(choices.per_state.reshape(-1, logged.shape[1])).reshape(*choices.weights.shape, -1)
            distances = ((points - embed(logged[part])[:, None]) ** 2).mean(axis=2)
            likeness[part] = (choices.weights * np.exp(-distances / (2 * ACTION_LIKENESS**2))).sum(axis=1)
    return likeness * is_followed * problem.discounts


def _passed_back(errors: Floats, traces: Floats, run: int, knots: Knots) -> Floats:
    errors, traces = errors.reshape(-1, run, errors.shape[1]), traces.reshape(-1, run, 1)
    for place in reversed(range(run - 1)):
        errors[:, place] += traces[:, place] * (errors[:, place + 1] @ knots.later)
    return errors.reshape(-1, errors.shape[2])


def _draw_runs(cumulative_chances: Floats, count: int, run: int, rng: np.random.Generator) -> Ints:
    """Each run holds one row that was drawn by its chance, at a random place."""
    anchors = cumulative_chances.searchsorted((np.arange(count) + rng.random(count)) / count * cumulative_chances[-1])
    return ((anchors - rng.integers(run, size=count))[:, None] + np.arange(run)).ravel() % len(cumulative_chances)


def _few(choices: WeightedActions, rng: np.random.Generator) -> WeightedActions:
    return choices if choices.choices <= MOST_CHOICES else WeightedActions.certain(choices.draw(rng))


def _held_out(problem: Problem, rng: np.random.Generator) -> Bools:
    """Rows that only the last layer is fitted on. They show how far the network has learned the others by heart."""
    count = len(problem.rows)
    # A row that carries much of the log's weight cannot be spared.
    is_light = problem.rows.weights < 2 / count
    return is_light & (rng.permutation(count) < min(int(HELD_OUT_SHARE * count), MOST_HELD_OUT))


def _batches(drawn: Ints, batch: int) -> list[Ints]:
    return np.array_split(drawn, -(-len(drawn) // (STEPS_PER_BACKUP * batch)))
