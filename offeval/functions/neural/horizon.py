"""A network cannot have an output for each step of a long horizon. It has a few, and is interpolated between them."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats, Ints
from offeval.problem import Problem

MOST_KNOTS = 32


@dataclass(frozen=True, eq=False)
class Knots:
    steps: Ints
    """The step that each output stands for."""
    reach: Floats
    """For each, the discounted number of steps to come, if episodes end at the log's mean rate."""
    later: Floats
    """values @ later: each output's value one step later, which is what a backup reads."""
    to_steps: Floats
    """values @ to_steps: one column for each of the problem's steps."""

    @staticmethod
    def of(problem: Problem) -> "Knots":
        discount, horizon = problem.rows.weights @ problem.discounts, problem.horizon
        if horizon is None:
            return Knots(np.zeros(1, int), np.array([1 / (1 - discount)]), np.ones((1, 1)), np.ones((1, 1)))
        # Values change fastest near the end, so that is where the knots are closest.
        count = min(horizon, MOST_KNOTS)
        left = np.arange(1, count + 1) + np.round((horizon - count) * np.linspace(0, 1, count) ** 2).astype(int)
        reach = np.r_[0, (discount ** np.arange(horizon)).cumsum()]
        # A value is near linear in its reach. The second term keeps the axis rising where the reach has levelled off.
        axis = reach + 1e-6 * np.arange(horizon + 1)
        by_steps_left = np.array([np.interp(axis, axis[np.r_[0, left]], hat) for hat in np.eye(count + 1)[1:]])
        return Knots(horizon - left, reach[left], by_steps_left[:, left - 1], by_steps_left[:, :0:-1])
