"""Setting a part of the log aside, to judge what was chosen on the rest."""

from dataclasses import replace

import numpy as np

from offeval.problem import Problem
from offeval.problem.problem import FEWEST_UNITS


def split(problem: Problem, share: float) -> tuple[Problem, Problem] | None:
    """The part that chooses, and the `share` that judges; None where the log has too few rows for two.

    With few episodes it goes by row, as Bellman errors are uncorrelated along an episode.
    """
    data = problem.data
    if data.episodes is not None and len(data.episodes) < FEWEST_UNITS:
        rows = replace(data.transitions, episodes=np.arange(len(data)))
        data = replace(data, logged=rows, episodes=None, origin=replace(data.origin, rows=None, kept={}))
    if data.episodes is None or len(data.starts) < len(data.episodes):  # so that neither part is left without starts
        data = replace(data, starts=replace(data.starts, episodes=None))
    units = problem.rng("held out").permutation(np.unique(data.transitions.episodes[data.transitions.weights > 0]))
    count = round(share * len(units))
    if not 2 <= count <= len(units) - 2:
        return None
    parts = data.subset(units[count:]), data.subset(units[:count])
    if problem.gamma == 1 and not all(part.terminated.any() for part in parts):
        return None
    return replace(problem, data=parts[0]), replace(problem, data=parts[1])
