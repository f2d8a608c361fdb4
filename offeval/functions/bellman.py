"""The Bellman errors of a function on a block of rows."""

import numpy as np

from offeval.arrays import Floats
from offeval.functions.pair_functions import PairFunction
from offeval.problem import Block, Problem, Target


def by_step(problem: Problem, values: Floats) -> Floats:
    """A function's values with one column for each step, where it gave one for all."""
    return np.broadcast_to(values, (len(values), problem.steps))


def bellman_errors(target: Target, q: PairFunction, block: Block) -> Floats:
    """(rows, steps): δ = r + γ q(s′, π) − q(s, a)."""
    following = by_step(target.problem, q.expected(block.next_states, target.next_actions[block.span]))
    backup = block.rows.rewards[:, None] + block.discounts[:, None] * target.problem.one_step_later(following)
    return backup - q.logged(block)
