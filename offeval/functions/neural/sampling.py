"""Which rows a backup is fitted on: more of those that look like the target's own.

A row's chance depends only on what came before its outcome, so the regression stays unbiased.
"""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Bools, Floats, Ints, slices
from offeval.functions.embedding import Embedding
from offeval.problem import Target

RUN = 16
MEMORY = 0.9 ** np.arange(32)
"""The weights of a row's own action and the ones before it, in judging how like the target's its state is."""
FOCUS = 5.0
"""The likest rows are e^FOCUS times as favoured as the least like."""
FOCUSED_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class RowSampler:
    cumulative_chances: Floats
    traces: Floats | None
    """How much of the next row's Bellman error each row takes on. Where there are traces, rows come in runs."""

    @staticmethod
    def of(target: Target, embed: Embedding) -> "RowSampler":
        problem, weights = target.problem, target.problem.rows.weights
        chances, is_followed = weights * problem.row_emphasis, np.roll(problem.row_steps, -1) > 0
        if not is_followed.any() or np.ptp(weights) > 0:  # runs cannot be drawn in proportion to unequal weights
            return RowSampler(chances.cumsum(), None)
        if problem.data.action_schema.is_finite:
            return RowSampler(chances.cumsum(), _agreement(target) * is_followed * problem.discounts)
        return RowSampler((chances * _focus(_distances(target, embed), is_followed)).cumsum(), None)

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        run = 1 if self.traces is None else RUN
        places = (np.arange(count // run) + rng.random(count // run)) / (count // run)
        firsts = self.cumulative_chances.searchsorted(places * self.cumulative_chances[-1])
        return (firsts[:, None] + np.arange(run)).ravel() % len(self.cumulative_chances)

    def influences(self) -> Floats:
        """How much each row's Bellman error counts in training, directly and passed back. They sum to 1."""
        total = chances = np.diff(self.cumulative_chances, prepend=0)
        credit = np.ones(len(chances))
        if self.traces is not None:
            for place in range(1, RUN):
                credit = 1 + np.roll(self.traces * credit, 1)
                total = total + np.roll(chances, place) * credit
        return total / total.sum()

    def passed_back(self, errors: Floats, drawn: Ints, later: Floats) -> Floats:
        """Each drawn row's error, plus its share of those that follow it in its run.

        The true q has errors of mean 0 given the action, so it stays the fixed point, and no behaviour
        probabilities are needed. The backups reach further, and lean less on the network's own values.
        """
        assert self.traces is not None
        runs, traces = errors.reshape(-1, RUN, errors.shape[1]).copy(), self.traces[drawn].reshape(-1, RUN, 1)
        for place in reversed(range(RUN - 1)):
            runs[:, place] += traces[:, place] * (runs[:, place + 1] @ later)
        return runs.reshape(errors.shape)


def _agreement(target: Target) -> Floats:
    """The target's chance of the action that was logged next, over that of its likeliest."""
    choices, logged = target.next_actions, np.roll(target.problem.rows.actions, -1, axis=0)
    is_logged = (choices.actions == logged[:, None]).all(axis=2)
    return np.minimum(1, (choices.weights * is_logged).sum(axis=1) / choices.weights.max(axis=1))


def _distances(target: Target, embed: Embedding) -> Floats:
    """The mean squared distance from the target's next action to the one that was logged next."""
    logged = np.roll(target.problem.rows.actions, -1, axis=0)
    distances = np.empty(len(logged))
    for part in slices(len(logged), target.next_actions.choices * embed.size):
        choices = target.next_actions[part]
        points = embed(choices.per_state.reshape(-1, logged.shape[1])).reshape(*choices.weights.shape, -1)
        distances[part] = (choices.weights * ((points - embed(logged[part])[:, None]) ** 2).sum(axis=2)).sum(axis=1)
    return distances


def _focus(next_distances: Floats, is_followed: Bools) -> Floats:
    """With mean 1. It goes by rank, so that it needs no scale."""
    excess = np.roll(is_followed * (next_distances - next_distances[is_followed].mean()), 1)
    recent = np.convolve(excess, MEMORY)[: len(excess)]
    favour = np.exp(-FOCUS * np.sort(recent).searchsorted(recent) / len(recent))
    return 1 - FOCUSED_SHARE + FOCUSED_SHARE * favour / favour.mean()
