"""Rules that turn value functions into a choice among the actions that a log supports."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from offeval.arrays import Bools, Encoded, Floats, Ints, slices
from offeval.evaluation.saving import saveable
from offeval.functions import LinearFunction, PairFunction
from offeval.functions.kernel import KernelFeatures
from offeval.functions.pair_functions import ConstantFunction
from offeval.improvement.support import Support
from offeval.policies import WeightedActions
from offeval.problem import States

STANDARD_ERRORS = 1.5
MISSED_OUTCOMES = 2
WIDEST_MISS = 10
"""In units of the noise, so that all caution vanishes where the log leaves no doubt."""


@saveable("action-rule")
@dataclass(frozen=True, eq=False)
class Rule:
    """An action's score is its entry in `table` for the state's cell, plus the sum of `functions`."""

    support: Support
    table: Floats
    """-inf where the action is not supported."""
    functions: tuple[PairFunction, ...] = ()
    temperature: float = 0.0
    """0 takes the best action; more takes a softmax."""

    @staticmethod
    def greedy(support: Support, q: PairFunction, noise: float) -> "Rule":
        """Takes the action with the highest lower bound, given the standard deviation of one row's backup."""
        counts = support.counts.clip(1)
        table = np.where(support.is_open, -STANDARD_ERRORS * noise / np.sqrt(counts), -np.inf)
        if not support.is_exact:
            return Rule(support, table, (q,))
        values = menu_table(q, support.cells.rows, support.menu)
        # As in Bernstein's bound: a few rows may all have missed a rare and costly outcome.
        worst_miss = min(float(np.ptp(values[support.counts[:-1] > 0])), WIDEST_MISS * noise)
        table[:-1] += values - MISSED_OUTCOMES * worst_miss / counts[:-1]
        return Rule(support, table)

    def plus(self, other: "Rule") -> "Rule":
        """The rule whose scores are the sums of the two, on one support."""
        return replace(self, table=self.table + other.table, functions=self.functions + other.functions)

    def cells(self, states: States) -> Ints:
        return states.keep(self.support, lambda: self.support.cells.find(states.matrix))

    def probs(self, states: States, masks: Bools | None = None) -> Floats:
        """(states, menu). A row is all 0 where no action is supported."""
        if masks is None and not self.functions:
            return self._probs_by_cell[self.cells(states)]
        scores = self.table[self.cells(states)] + sum(_on_menu(q, states, self.support.menu) for q in self.functions)
        return self._choose(scores if masks is None else np.where(masks, scores, -np.inf))

    @cached_property
    def _probs_by_cell(self) -> Floats:
        return self._choose(self.table)

    def _choose(self, scores: Floats) -> Floats:
        probs, rows = np.zeros(scores.shape), np.flatnonzero(np.isfinite(scores).any(axis=1))
        if self.temperature:
            probs[rows] = special.softmax(scores[rows] / self.temperature, axis=1)
        else:
            probs[rows, scores[rows].argmax(axis=1)] = 1
        return probs


def menu_table(q: PairFunction, states: Encoded, menu: Encoded) -> Floats:
    """(states, menu): q at every pair of the two, in blocks."""
    return np.concatenate(
        [_on_menu(q, States(states[part]), menu) for part in slices(len(states), q.width + len(menu))]
    )


def _on_menu(q: PairFunction, states: States, menu: Encoded) -> Floats:
    if isinstance(q, ConstantFunction):
        return np.full((len(states), len(menu)), q.levels[0])
    if isinstance(q, LinearFunction) and isinstance(features := q.features, KernelFeatures):
        values = features.on_grid(states, menu, features.raw_coefficients(q.coefficients)[:, 0])
        return values + (_on_menu(q.prior, states, menu) if q.prior else 0)
    certain = np.ones((len(states), 1))
    return np.column_stack([q.expected(states, WeightedActions(action[None, None], certain))[:, 0] for action in menu])
