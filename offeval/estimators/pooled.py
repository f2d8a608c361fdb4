"""For logs whose states repeat: the exact tabular solve, over a prior that pools across states and actions."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from offeval.arrays import Floats, Ints
from offeval.estimators.bounds import value_bounds
from offeval.estimators.equations import BellmanMoments, Equations
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.priors import average_level
from offeval.estimators.returns import bellman_errors, returns_of
from offeval.functions import Kernel, LinearFunction, PairFunction
from offeval.functions.additive import StateAndActionIndicators
from offeval.functions.tabular import has_named_states, logged_pairs
from offeval.inference import Scores
from offeval.problem import Target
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

    def fit(self, target: Target) -> Fit:
        problem, pairs, prior = target.problem, logged_pairs(target.problem), pooled_prior(target)
        numbers = problem.shared("pair numbers", lambda: pairs.at(problem.rows.states, problem.rows.actions).indices)
        moments = BellmanMoments.of(target, pairs, pairs)
        values, weights = moments.for_values(prior, None), moments.for_weights(None, None)
        looping = values.following.diagonal() / values.current.diagonal()
        prior_rows = (PRIOR_ROWS + PRIOR_ROWS_IN_A_LOOP * looping**2) * _noise_share(target, prior, numbers)
        system = _factor(values, prior_rows / len(problem.rows))
        q = LinearFunction(pairs, values.solve(lambda right, _: system.solve(right)), prior)
        w = LinearFunction(pairs, weights.solve(lambda right, _: system.adjoint(right)))
        returns, counts = returns_of(target, [q], [w]), np.bincount(numbers)
        # A pair's own mean hides some of its noise from the residuals: all of it, if it was logged once.
        noise = returns.bellman_error * np.sqrt(len(numbers) / max(len(numbers) - pairs.size, 1))
        hidden = noise * np.bincount(numbers, problem.rows.weights * returns.visits.total) / counts
        scores = Scores(returns.from_q, returns.influence, hidden)
        return Fit(scores, q, w, returns.visits, has_named_states(problem), diagnostics=returns.diagnostics)


def pooled_prior(target: Target) -> PairFunction:
    """A smooth function where states have features; else a term for each state plus one for each action."""
    problem, pairs = target.problem, logged_pairs(target.problem)
    if not has_named_states(problem):
        return SMOOTH.solve(target).q
    base = problem.shared("average level", lambda: average_level(problem))
    features = problem.shared("additive", lambda: StateAndActionIndicators(pairs.states, pairs.actions))
    equations = BellmanMoments.of(target, features, features).for_values(base, None)
    is_action = np.arange(features.size) > features.unseen_state
    system = _factor(equations, ACTION_RIDGE * equations.current.diagonal() * is_action)
    coefficients = equations.solve(lambda moments, _: system.solve(moments))
    low, high = value_bounds(problem)
    if not np.abs(coefficients).max() <= 2 * (high - low):  # off-policy, the pooled equations can be near singular
        coefficients = np.zeros_like(coefficients)
    # Nothing is known of an action that was never logged, so its own step is taken to pay the least, or nothing.
    rewards = problem.rows.rewards
    coefficients[features.unseen_action] = min(0, rewards.min()) - problem.rows.weights @ rewards
    return LinearFunction(features, coefficients, base)


def _factor(equations: Equations, ridge: Floats) -> SquareSystem:
    return SquareSystem.factor(equations.operator + sparse.diags_array(ridge), equations.current.diagonal())


def _noise_share(target: Target, prior: PairFunction, numbers: Ints) -> float:
    """The share of the prior's Bellman errors that is noise among the rows of one pair, and not its own error."""
    problem = target.problem
    if problem.data.episodes is None and np.ptp(problem.rows.weights):
        return 0.0  # weighted tuples may stand for any number of rows
    errors = np.concatenate([bellman_errors(target, prior, block)[:, 0] for block in problem.blocks(prior.width)])
    counts = np.bincount(numbers)
    within = errors - (np.bincount(numbers, errors) / counts)[numbers]
    return float(min(1, within @ within / max(len(errors) - len(counts), 1) / (np.mean(errors**2) + 1e-300)))
