"""The episodes that importance sampling can read: those that begin where the value is measured from."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Bools, Floats, Ints
from offeval.data.rows import EpisodeIndex, Transitions
from offeval.errors import SettingError
from offeval.estimators.importance.behaviour import NEED_NO_PROBABILITIES
from offeval.estimators.matrices import sums_by
from offeval.estimators.returns import influence_of
from offeval.inference import Scores
from offeval.inference.scores import centred
from offeval.problem import Problem
from offeval.spaces import RowIndex

MOST_UNMATCHED = 0.1


@dataclass(frozen=True, eq=False)
class WholeEpisodes:
    """Episodes from a start, up to the horizon. One stands for the starts of its group: its own, or equal ones."""

    places: Ints
    """Where each row stands in `data.logged`."""
    rows: Transitions
    index: EpisodeIndex
    is_final: Bools
    """For each row, whether nothing after it counts."""
    known: Floats
    """How far each row can be used: less than 1 only among last rows, where final observations are missing."""
    shares: Floats
    groups: Ints
    start_groups: Ints
    """−1 for a start from which no episode was logged."""
    unmatched: float
    """The share of such starts."""

    @staticmethod
    def of(problem: Problem) -> "WholeEpisodes":
        logged, horizon = problem.data.logged, 1 if problem.gamma == 0 else problem.horizon or np.inf
        whole, counts = _index(problem, horizon)
        groups, start_groups = _groups(problem, whole)
        is_matched = start_groups >= 0
        masses = np.bincount(start_groups[is_matched], problem.starts.weights[is_matched], len(whole))
        unmatched = float(problem.starts.weights[~is_matched].sum())
        if unmatched > MOST_UNMATCHED:
            raise SettingError(
                f"Importance sampling reweights episodes from their start, but for {unmatched:.0%} of the given "
                f"initial_observations no episode begins there. {NEED_NO_PROBABILITIES}"
            )
        is_used = masses[groups] * counts > 0
        index, groups, counts = whole[is_used], groups[is_used], counts[is_used]
        index = EpisodeIndex(np.minimum(index.lengths, horizon).astype(int), index.terminated, index.has_final)
        places = np.flatnonzero(is_used[logged.episodes] & (whole.steps < horizon))
        rows, is_at_horizon = logged[places], index.steps == horizon - 1
        known = np.where(is_at_horizon | (problem.data.episodes is None), 1.0, rows.weights)
        shares = masses[groups] * counts / np.bincount(groups, counts)[groups]
        is_final = rows.terminated | is_at_horizon
        return WholeEpisodes(
            places, rows, index, is_final, known, shares / shares.sum(), groups, start_groups, unmatched
        )

    @property
    def first_rows(self) -> Transitions:
        return self.rows[self.index.first_rows]

    def scores(self, problem: Problem, returns: Floats) -> Scores:
        """The mean of a number for each episode, with its error on the units that all estimators share."""
        value, episodes = float(self.shares @ returns), len(problem.episode_folds)
        masses = np.bincount(self.groups, self.shares, episodes)
        means = np.bincount(self.groups, self.shares * returns, episodes) / np.where(masses > 0, masses, 1)
        at_starts = np.where(self.start_groups >= 0, means[self.start_groups], value)
        influence = influence_of(problem, at_starts, np.zeros(len(problem.rows)))
        within_groups = self.shares * (returns - means[self.groups])
        influence[:episodes] += centred(sums_by(self.first_rows.episodes, within_groups, episodes))
        return Scores(value, influence)


def _index(problem: Problem, horizon: float) -> tuple[EpisodeIndex, Floats]:
    """The log's episodes, and how much each counts."""
    rows, episodes = problem.data.logged, problem.data.episodes
    if episodes is not None:
        return episodes, np.ones(len(episodes))
    if horizon > 1 and not rows.terminated.all():
        raise SettingError(
            "Importance sampling needs whole episodes, but this log holds loose tuples that lead on to further steps. "
            f"Load it with its episodes. {NEED_NO_PROBABILITIES}"
        )
    return EpisodeIndex(np.ones(len(rows), int), rows.terminated, np.ones(len(rows), bool)), rows.weights


def _groups(problem: Problem, index: EpisodeIndex) -> tuple[Ints, Ints]:
    """The group of each episode, and of each start."""
    if problem.starts.episodes is not None:
        return np.arange(len(index)), problem.starts.episodes
    firsts = problem.data.logged[index.first_rows]
    counted = firsts.states if problem.data.episodes is not None else firsts.states[firsts.weights > 0]
    states = RowIndex.of(counted)
    # Only a tuple of weight 0 can go unfound, and its group makes no difference.
    return states.find(firsts.states).clip(0), states.find(problem.starts.states)
