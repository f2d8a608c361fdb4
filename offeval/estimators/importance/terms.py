"""The terms that importance weights multiply: rewards, and values where rows cannot tell what follows."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Bools, Encoded, Floats, Ints, slices
from offeval.estimators.importance.episodes import WholeEpisodes
from offeval.estimators.sources import Source, function_from
from offeval.functions.bellman import by_step
from offeval.policies import WeightedActions
from offeval.problem import Target


@dataclass(frozen=True, eq=False)
class Tail:
    """The share of the future that no usable row tells of, at each episode's start and after each row."""

    at_starts: Floats
    after_rows: Floats

    @staticmethod
    def of(episodes: WholeEpisodes, known: Floats) -> "Tail":
        after_rows = np.roll(1 - known, -1)
        after_rows[episodes.index.last_rows] = 1
        return Tail(1 - known[episodes.index.first_rows], after_rows * ~episodes.is_final)


def terms(
    target: Target, episodes: WholeEpisodes, tail: Tail, source: Source | None, is_doubly_robust: bool
) -> tuple[Floats, Floats]:
    """What each start and each row adds before it is weighted: a reward, or with q a Bellman error."""
    rows, firsts, steps = episodes.rows, episodes.first_rows, episodes.index.steps
    if source is None:
        return np.zeros(len(firsts)), rows.rewards
    values = Values(target, source, is_cross_fitted=is_doubly_robust)
    starts, onward = (1.0, 1.0 * ~episodes.is_final) if is_doubly_robust else (tail.at_starts, tail.after_rows)
    at_starts = values.of_states(starts, firsts.states, firsts.masks, firsts.episodes, np.zeros(len(firsts), int))
    following = values.of_states(onward, rows.next_states, rows.next_masks, rows.episodes, steps + 1)
    at_rows = rows.rewards + target.problem.gamma * following
    if is_doubly_robust:
        at_rows -= values.of_choices(rows.states, WeightedActions.certain(rows.actions), rows.episodes, steps)
    return at_starts, at_rows


@dataclass(frozen=True, eq=False)
class Values:
    """A q function on an episode's rows, each at its own step; where it can be, one fitted without that episode."""

    target: Target
    source: Source
    is_cross_fitted: bool

    def of_states(
        self, shares: Floats | float, states: Encoded, masks: Bools | None, episodes: Ints, steps: Ints
    ) -> Floats:
        """`shares` times q(s, π). The policy is asked only where the share is above 0."""
        values = shares * np.ones(len(states))
        if (asked := np.flatnonzero(values)).size:
            choices = self.target.actions_at(states[asked], None if masks is None else masks[asked], "episode actions")
            values[asked] *= self.of_choices(states[asked], choices, episodes[asked], steps[asked])
        return values

    def of_choices(self, states: Encoded, choices: WeightedActions, episodes: Ints, steps: Ints) -> Floats:
        problem, values = self.target.problem, np.empty(len(states))
        has_folds = self.is_cross_fitted and problem.folds > 1
        for fold in range(problem.folds) if has_folds else [None]:
            q = function_from(self.source, "q", self.target, fold)
            members = np.flatnonzero(problem.episode_folds[episodes] == fold) if has_folds else np.arange(len(states))
            for part in slices(len(members), problem.steps):
                rows = members[part]
                columns = by_step(problem, q.average(states[rows], choices[rows]))
                values[rows] = columns[np.arange(len(rows)), steps[rows] if problem.horizon else 0]
        return values
