"""For logs whose states repeat: the exact tabular solve, over a prior that pools across states and actions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from offeval.arrays import Floats, add_up
from offeval.estimators.bounds import plausible_values, value_bounds
from offeval.estimators.equations import BellmanMoments, Equations
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.priors import average_level
from offeval.estimators.returns import returns_of
from offeval.estimators.sums import sum_together
from offeval.functions import Kernel, LinearFunction, PairFunction
from offeval.functions.additive import StateAndActionIndicators
from offeval.functions.bellman import bellman_errors
from offeval.functions.tabular import PairIndicators, has_named_states, logged_pairs
from offeval.inference import Scores
from offeval.problem import Problem, Target
from offeval.solver import SquareSystem

ACTION_RIDGE = 1e-6
"""Settles how a level is split between states and actions, also where an action is seen only with its own states."""
PRIOR_ROWS = 0.01
PRIOR_ROWS_IN_A_LOOP = 0.5
"""The rows that the prior counts for at a noisy pair. It must be little, since shrinkage adds up over pairs while
noise cancels; but a pair whose few rows all led back to it should not be taken for a trap."""
SMOOTH = MinimaxQ(Kernel(centres=400))


@dataclass(frozen=True, eq=False)
class PooledTable(Estimator):
    """Logged pairs get what their own rows say. The prior fills in the rest, and steadies rare, noisy pairs."""

    prior: PairFunction | None = None
    """In place of `pooled_prior`. It only fills in: it may lie too far from q to steady anything."""

    def fit(self, target: Target) -> Fit:
        problem, pairs, prior = target.problem, logged_pairs(target.problem), self.prior or pooled_prior(target)
        rows = problem.tally.rows
        counts, sums, squares = add_up(target.over_shards(_errors_by_pair, pairs, prior))
        moments = BellmanMoments.of(target, pairs, pairs)
        values, weights = moments.for_values(prior, None), moments.for_weights(None, None)
        looping = values.following.diagonal() / values.current.diagonal()
        prior_rows = (PRIOR_ROWS + PRIOR_ROWS_IN_A_LOOP * looping**2) * _noise_share(problem, counts, sums, squares)
        prior_rows *= self.prior is None
        system = _factor(values, prior_rows / rows)
        q = LinearFunction(pairs, values.solve(lambda right, _: system.solve(right)), prior)
        w = LinearFunction(pairs, weights.solve(lambda right, _: system.adjoint(right)))
        returns = returns_of(target, [q], [w])
        # A pair's own mean hides some of its noise from the residuals: all of it, if it was logged once.
        noise = returns.bellman_error * np.sqrt(rows / max(rows - pairs.size, 1))
        # A loop multiplies that doubt, but no further than to the range of values.
        doubts = np.minimum(noise / counts, (1 - looping + prior_rows / counts) * np.ptp(plausible_values(problem)) / 2)
        hidden = doubts * values.current.diagonal() * w.coefficients.sum(axis=1) / problem.weight_scale
        scores = Scores(returns.from_q, returns.influence, hidden)
        diagnostics = returns.diagnostics | {"row_noise": float(noise)}
        return Fit(scores, q, w, returns.visits, has_named_states(problem), diagnostics=diagnostics)


def pooled_prior(target: Target) -> PairFunction:
    """A smooth function where states have features; else a term for each state plus one for each action."""
    problem, pairs = target.problem, logged_pairs(target.problem)
    if not has_named_states(problem):
        return SMOOTH.solve(target).q
    base = average_level(problem)
    features = problem.shared("additive", lambda: StateAndActionIndicators(pairs.states, pairs.actions))
    equations = _pooled_equations(target, features, base)
    is_action = np.arange(features.size) > features.unseen_state
    system = _factor(equations, ACTION_RIDGE * equations.current.diagonal() * is_action)
    coefficients = equations.solve(lambda moments, _: system.solve(moments))
    low, high = value_bounds(problem)
    if not np.abs(coefficients).max() <= 2 * (high - low):  # off-policy, the pooled equations can be near singular
        coefficients = np.zeros_like(coefficients)
    # Nothing is known of an action that was never logged, so its own step is taken to pay the least, or nothing.
    coefficients[features.unseen_action] = min(0, *problem.tally.least_rewards) - problem.tally.mean_reward
    return LinearFunction(features, coefficients, base)


def _pooled_equations(target: Target, features: StateAndActionIndicators, base: PairFunction) -> Equations:
    """Those of each logged pair, added up. That is less work than a pass with these features on both sides."""
    pairs = logged_pairs(target.problem)
    table, pooling = BellmanMoments.of(target, pairs, pairs), features.at(*pairs.pairs())
    mixed = replace(BellmanMoments.of(target, features, pairs), current=table.current)
    sum_together([table.following, *mixed.sums_for_values(base)])  # the table's own matrix shares the pass
    by_pair = mixed.for_values(base, None)
    current, following = pooling.T @ by_pair.current @ pooling, pooling.T @ by_pair.following
    return Equations(current, following, pooling.T @ by_pair.moments, by_pair.order)


def _factor(equations: Equations, ridge: Floats) -> SquareSystem:
    return SquareSystem.factor(equations.operator + sparse.diags_array(ridge), equations.current.diagonal())


def _errors_by_pair(shard: Target, pairs: PairIndicators, prior: PairFunction) -> Floats:
    """For each pair: its rows, the sum of the prior's Bellman errors on them, and the sum of their squares."""
    numbers, errors = np.empty(len(shard.problem.rows), int), np.empty(len(shard.problem.rows))
    for block in shard.problem.blocks(prior.width):
        numbers[block.span], errors[block.span] = pairs.logged(block).indices, bellman_errors(shard, prior, block)[:, 0]
    return np.array([np.bincount(numbers, values, pairs.size) for values in (None, errors, errors**2)])


def _noise_share(problem: Problem, counts: Floats, sums: Floats, squares: Floats) -> float:
    """The share of the prior's Bellman errors that is noise among the rows of one pair, and not its own error."""
    if problem.data.episodes is None and np.ptp(problem.rows.weights):
        return 0.0  # weighted tuples may stand for any number of rows
    rows, within = counts.sum(), (squares - sums**2 / counts).clip(0).sum()
    return float(min(1, within / max(rows - len(counts), 1) / (squares.sum() / rows + 1e-300)))
