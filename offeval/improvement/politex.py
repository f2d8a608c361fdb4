"""POLITEX (Abbasi-Yadkori et al. 2019): play a softmax of the sum of all past value functions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from offeval.errors import SettingError, check_count
from offeval.improvement.oracle import Oracle
from offeval.improvement.policy import ImprovedPolicy
from offeval.improvement.rules import Rule, menu_table


def politex(oracle: Oracle, *, iterations: int = 20, rate: float = 1.0) -> Iterator[Oracle]:
    """Yields the oracle of each new policy. `rate` is in units of the first q's spread between a state's actions."""
    check_count(iterations, "iterations")
    if not 0 < rate < np.inf:
        raise SettingError(f"rate must be a positive number, not {rate}.")
    start, total, temperature = oracle.policy, None, _spread(oracle) / rate
    for _ in range(iterations):
        rule = Rule.greedy(oracle.support, oracle.q_function.function, oracle.noise)
        total = replace(rule, temperature=temperature) if total is None else total.plus(rule)
        oracle = oracle.about(ImprovedPolicy.after(start, total, 1.0))
        yield oracle


def _spread(oracle: Oracle) -> float:
    """The root mean square of q about its mean over each cell's supported actions; 1 where they are all alike."""
    support = oracle.support
    table = np.ma.array(menu_table(oracle.q_function.function, support.cells.rows, support.menu))
    table[~support.is_open[:-1]] = np.ma.masked
    return float(np.sqrt(np.ma.filled(table.var(axis=1).mean(), 0))) or 1.0
