"""The Bellman errors of a function on a block of rows."""

import numpy as np

from offeval.arrays import Floats
from offeval.functions.pair_functions import PairFunction
from offeval.problem import Block, Problem, Target


def by_step(problem: Problem, values: Floats) -> Floats:
    """A function's values with one column for each step, where it gave one for all."""
    return np.broadcast_to(values, (len(values), problem.steps))


def backups(problem: Problem, rewards: Floats, discounts: Floats, following: Floats) -> Floats:
    """(rows, steps): r + γ q(s′, π), given that last term."""
    return rewards[:, None] + discounts[:, None] * problem.one_step_later(by_step(problem, following))


def bellman_errors(target: Target, q: PairFunction, block: Block) -> Floats:
    """(rows, steps): δ = r + γ q(s′, π) − q(s, a)."""
    following = q.expected(block.next_states, target.next_actions[block.span])
    return backups(target.problem, block.rows.rewards, block.discounts, following) - q.logged(block)


def mean_squared_bellman_error(target: Target, q: PairFunction) -> float:
    """On the problem's sample of rows, at the first step."""
    sample = target.problem.sample
    return float(np.average(bellman_errors(target, q, sample)[:, 0] ** 2, weights=sample.rows.weights))
