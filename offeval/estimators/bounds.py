"""The values that the logged rewards make possible."""

import numpy as np

from offeval.inference import Scores
from offeval.problem import Problem


def value_bounds(problem: Problem) -> tuple[float, float]:
    """The least and the most that any policy can be worth, if it is paid within the log's range."""
    return problem.shared("value bounds", lambda: (-_most(problem, -1, None), _most(problem, 1, None)))


def plausible_values(problem: Problem) -> tuple[float, float]:
    """A finite range for what the log never shows. It includes 0, since an unseen action may pay nothing."""

    def compute() -> tuple[float, float]:
        longest = None
        if problem.gamma == 1 and problem.horizon is None:
            mean_length = 1 / problem.tally.ending_share
            index = problem.episode_index
            logged = 1 if index is None else (index.lengths - index.lacks_successor).max()
            longest = int(max(logged, 3 * mean_length))
        return min(0.0, -_most(problem, -1, longest)), max(0.0, _most(problem, 1, longest))

    return problem.shared("plausible values", compute)


def widened(problem: Problem, scores: Scores, unknown_share: float) -> Scores:
    """The share of the return that the log cannot vouch for may be worth anything that the rewards allow."""
    low, high = plausible_values(problem)
    return scores.with_doubt(np.clip([scores.value - low, high - scores.value], 0, unknown_share * (high - low)))


def _most(problem: Problem, sign: int, longest: int | None) -> float:
    """The best of never ending, ending at once, and ending at the last step; all else lies between."""
    tally, gamma, horizon = problem.tally, problem.gamma, longest or problem.horizon
    best, ending = tally.most_rewards if sign > 0 else -tally.least_rewards
    options = [ending]
    if np.isfinite(best):
        if horizon is None:
            options.append(best / (1 - gamma) if gamma < 1 else np.inf * best if best else 0.0)
        else:
            before_last = best * (gamma ** np.arange(horizon - 1)).sum()
            options.append(before_last + gamma ** (horizon - 1) * max(best, ending))
    return float(max(options))
