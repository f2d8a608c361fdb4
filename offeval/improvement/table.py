"""The tabular solve for choosing among policies, which must not mistake a rare or unseen pair for a sure one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from offeval.arrays import Encoded, Floats
from offeval.estimators import Estimator, Fit, MinimaxQ
from offeval.estimators.moments import sums_by
from offeval.estimators.priors import average_level
from offeval.functions import PairFunction, Tabular
from offeval.functions.tabular import logged_pairs, suits_a_table
from offeval.policies import WeightedActions
from offeval.policies.factored import can_be_listed
from offeval.problem import Problem, States, Target
from offeval.solver import SquareSystem
from offeval.spaces import RowIndex


@dataclass(frozen=True, eq=False)
class CautiousTable(Estimator):
    """`MinimaxQ(Tabular())`, where an unseen pair is worth what its state is worth to the logging policy.

    The interval also counts what the residuals cannot show: the doubt about unseen pairs, and the share of a pair's
    noise that its own mean absorbs, which is all of it for a pair that was logged once.
    """

    is_noiseless: bool = False
    """Take each pair's outcome, and the logged starts, as exact. Only unseen pairs then leave a doubt."""

    def fit(self, target: Target) -> Fit:
        problem = target.problem
        solver = problem.shared("cautious table", lambda: MinimaxQ(Tabular(), prior=LoggedValues.of(problem)))
        fit = solver.fit(target)
        assert fit.q is not None
        assert isinstance(solver.prior, LoggedValues)
        pairs, rows = logged_pairs(problem), problem.rows
        backups = rows.rewards + problem.discounts * fit.q.average(rows.next_states, target.next_actions)[:, 0]
        spread = np.sqrt(rows.weights @ (backups - solver.prior.at(rows.states, rows.actions)[:, 0]) ** 2)
        noise = fit.diagnostics["td_error"] * np.sqrt(len(rows) / max(len(rows) - pairs.size, 1))
        if len(rows) == pairs.size:  # no pair repeats, so any difference between two of them may be noise
            noise = spread
        noise, influence = (0.0, np.zeros(0)) if self.is_noiseless else (noise, fit.scores.influence)
        counts = problem.shared("pair counts", lambda: _counts(problem))
        doubts = _flows(target, fit) * np.where(counts > 0, noise / counts.clip(1), spread)
        scores = replace(fit.scores, influence=influence, fitting=doubts.ravel())
        return replace(fit, scores=scores, diagnostics={**fit.diagnostics, "td_error": float(noise)})


@dataclass(frozen=True, eq=False)
class LoggedValues(PairFunction):
    """The value of each state under the logging policy, whatever the action. The last is for unseen states."""

    states: RowIndex
    levels: Floats

    @staticmethod
    def of(problem: Problem) -> PairFunction:
        rows, states, level = problem.rows, logged_pairs(problem).states, average_level(problem).levels[0]
        here, there, size = states.find(rows.states), states.find(rows.next_states), len(states)
        flows, shares = rows.weights * problem.discounts, sums_by(here, rows.weights)
        onward = sparse.csr_array((flows * (there >= 0), (here, there.clip(0))), shape=(size, size))
        paid = sums_by(here, rows.weights * rows.rewards + flows * (there < 0) * level)
        values = SquareSystem.factor(sparse.diags_array(shares) - onward, shares).solve(paid)
        return LoggedValues(states, np.r_[values, level])

    def expected(self, states: States, choices: WeightedActions) -> Floats:
        return self.levels[states.keep(self, lambda: self.states.find(states.matrix)), None]


def fits_in_a_table(problem: Problem) -> bool:
    return can_be_listed(problem.data.action_schema) and suits_a_table(problem)


def is_noiseless(problem: Problem) -> bool:
    """Whether each pair always had the same outcome, in a log that repeats its pairs or holds all that it allows."""

    def compute() -> bool:
        rows, counts = problem.rows, _counts(problem)
        following = np.where(rows.terminated[:, None], 0, rows.next_states)
        outcomes = np.column_stack([rows.states, rows.actions, rows.rewards, rows.terminated, following])
        pairs = np.count_nonzero(counts)
        if len(RowIndex.of(outcomes)) > pairs:
            return False
        missing = counts[logged_pairs(problem).states.find(rows.states)] == 0
        return bool(len(rows) >= 2 * pairs or not (missing if rows.masks is None else missing & rows.masks).any())

    return fits_in_a_table(problem) and problem.shared("is noiseless", compute)


def _counts(problem: Problem) -> Floats:
    """(logged states + 1, actions). The last row is for all other states."""
    states, schema = logged_pairs(problem).states, problem.data.action_schema
    counts = np.zeros((len(states) + 1, schema.size))
    np.add.at(counts, (states.find(problem.rows.states), schema.indices(problem.rows.actions)), 1)
    return counts


def _flows(target: Target, fit: Fit) -> Floats:
    """The discounted visits of each pair, laid out as the counts are. An unseen state counts as one pair."""
    problem, schema, states = target.problem, target.problem.data.action_schema, logged_pairs(target.problem).states
    assert fit.visits is not None

    def into(matrix: Encoded, choices: WeightedActions, weights: Floats) -> Floats:
        cells = states.find(matrix)[:, None] % (len(states) + 1) * schema.size + schema.indices(choices.actions)
        shares = (weights[:, None] * choices.weights).ravel()
        return sums_by(cells.ravel(), shares, (len(states) + 1) * schema.size)

    onward = problem.rows.weights * problem.discounts * fit.visits.onward
    flows = into(problem.starts.states, target.start_actions, problem.starts.weights)
    flows = (flows + into(problem.rows.next_states, target.next_actions, onward)).reshape(-1, schema.size)
    flows[-1] = np.eye(1, schema.size) * flows[-1].sum()
    return flows
