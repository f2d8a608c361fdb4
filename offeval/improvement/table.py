"""The tabular solve for choosing among policies, which must not mistake a rare or unseen pair for a sure one."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from offeval.arrays import Floats, Ints
from offeval.estimators import Estimator, Fit
from offeval.estimators.bounds import plausible_values
from offeval.estimators.matrices import sums_by
from offeval.estimators.pooled import PooledTable
from offeval.estimators.priors import average_level
from offeval.functions import LinearFunction, PairFunction
from offeval.functions.additive import StateAndActionIndicators
from offeval.functions.bellman import bellman_errors
from offeval.functions.tabular import logged_pairs, suits_a_table
from offeval.improvement.support import Support
from offeval.policies import WeightedActions
from offeval.policies.factored import can_be_listed
from offeval.problem import Problem, Target
from offeval.solver import SquareSystem
from offeval.spaces import RowIndex


@dataclass(frozen=True, eq=False)
class CautiousTable(Estimator):
    """`PooledTable`, where an unseen pair is worth what its state is worth to the logging policy, give or take.

    That prior is the same for all policies and all actions, so a gain never comes from the prior alone.
    """

    is_noiseless: bool = False
    """Take each pair's outcome, and the logged starts, as exact. Only unseen pairs then leave a doubt."""

    def fit(self, target: Target) -> Fit:
        problem, counts = target.problem, Support.by_state(target.problem).counts
        prior = problem.shared("logged values", lambda: _logged_values(problem))
        fit = PooledTable(prior).fit(target)
        assert fit.q is not None
        sample = problem.sample
        surprises = bellman_errors(target, fit.q, sample) + fit.q.logged(sample) - prior.logged(sample)
        spread = float(np.sqrt(np.average(surprises[:, 0] ** 2, weights=sample.rows.weights)))
        doubts, noise, scores = spread * (counts == 0), fit.diagnostics["row_noise"], fit.scores
        doubts[:-1, ~counts.any(axis=0)] = np.ptp(plausible_values(problem))  # an action that was never logged at all
        if self.is_noiseless:
            noise, scores = 0.0, replace(scores, influence=np.zeros(0), fitting=np.zeros(0))
        elif counts.max() == 1:  # no pair repeats, so any difference between two of them may be noise
            noise, doubts = spread, doubts.clip(spread)
        scores = replace(scores, fitting=np.r_[scores.fitting, (_flows(target, fit) * doubts).ravel()])
        return replace(fit, scores=scores, is_tabular=True, diagnostics={**fit.diagnostics, "td_error": noise})


def fits_in_a_table(problem: Problem) -> bool:
    return can_be_listed(problem.data.action_schema) and suits_a_table(problem)


def is_noiseless(problem: Problem) -> bool:
    """Whether each pair always had the same outcome, in a log that repeats its pairs or holds all that it allows."""
    if not fits_in_a_table(problem):
        return False
    rows, support, pairs = problem.rows, Support.by_state(problem), logged_pairs(problem).size
    following = np.where(rows.terminated[:, None], 0, rows.next_states)
    if len(RowIndex.of(np.column_stack([rows.states, rows.actions, rows.rewards, rows.terminated, following]))) > pairs:
        return False
    is_missing = (support.counts == 0) & (True if support.ever_allowed is None else support.ever_allowed)
    return bool(len(rows) >= 2 * pairs or not is_missing[:-1].any())


def _logged_values(problem: Problem) -> PairFunction:
    """The value of each state under the logging policy, whatever the action."""
    rows, pairs, level = problem.rows, logged_pairs(problem), average_level(problem).levels[0]
    here, there, size = pairs.states.find(rows.states), pairs.states.find(rows.next_states), len(pairs.states)
    flows, shares = rows.weights * problem.discounts, sums_by(here, rows.weights)
    onward = sparse.csr_array((flows * (there >= 0), (here, there.clip(0))), shape=(size, size))
    paid = sums_by(here, rows.weights * rows.rewards + flows * (there < 0) * level)
    values = SquareSystem.factor(sparse.diags_array(shares) - onward, shares).solve(paid)
    features = StateAndActionIndicators(pairs.states, pairs.actions)
    return LinearFunction(features, np.r_[values, level, np.zeros(len(pairs.actions) + 1)][:, None])


def _flows(target: Target, fit: Fit) -> Floats:
    """The discounted visits of each pair, laid out as a support's counts are. All unseen states count as one pair."""
    problem, schema, states = target.problem, target.problem.data.action_schema, Support.by_state(target.problem).cells
    assert fit.visits is not None

    def into(places: Ints, choices: WeightedActions, weights: Floats) -> Floats:
        cells = places[:, None] % (len(states) + 1) * schema.size + schema.indices(choices.actions)
        shares = (weights[:, None] * choices.weights).ravel()
        return sums_by(cells.ravel(), shares, (len(states) + 1) * schema.size)

    following = problem.shared("next cells", lambda: states.find(problem.rows.next_states))
    onward = problem.rows.weights * problem.discounts * fit.visits.onward
    flows = into(states.find(problem.starts.states), target.start_actions, problem.starts.weights)
    flows = (flows + into(following, target.next_actions, onward)).reshape(-1, schema.size)
    flows[-1] = np.eye(1, schema.size) * flows[-1].sum()
    return flows
