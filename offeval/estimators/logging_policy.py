"""The value of the policy that made the log, on the same scale and units as the targets'."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from offeval.arrays import Encoded, Floats
from offeval.data import Dataset
from offeval.estimators import checks
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.priors import average_level
from offeval.estimators.returns import influence_of
from offeval.functions import Kernel, Tabular
from offeval.functions.tabular import suits_a_table
from offeval.inference import Estimate, Scores
from offeval.policies import Policy, WeightedActions
from offeval.problem import Problem, Target
from offeval.spaces import Schema

NEGLIGIBLE_TAIL = 1e-4
TAIL_CENTRES = 200


def logging_policy_estimate(problem: Problem, level: float) -> Estimate:
    """The mean logged return. A time limit is not an ending, so what would have followed a cut is estimated."""
    if problem.starts.episodes is None or len(problem.starts) == 1:
        chain = _as_chain(problem)
        scores = _state_values(chain).fit(chain).scores
    else:
        returns = _completed_returns(problem)[problem.starts.episodes]
        scores = Scores(float(returns.mean()), influence_of(problem, returns, np.zeros(len(problem.rows))))
    findings = (checks.check_episodes(problem, scores), checks.check_range(problem, scores.value))
    return Estimate(scores, level, "logged returns", tuple(filter(None, findings)))


def _completed_returns(problem: Problem) -> Floats:
    returns, tails, counted, finals = map(np.concatenate, zip(*problem.over_shards(_logged_returns), strict=True))
    if tails.mean() < NEGLIGIBLE_TAIL:
        return returns
    chain, cut = _as_chain(problem), np.flatnonzero(tails)
    only_action = WeightedActions.certain(np.zeros((len(cut), 1), int))
    values = _state_values(chain).solve(chain).q.average(finals, only_action)
    returns[cut] += tails[cut] * values[np.arange(len(cut)), counted[cut].astype(int) if problem.horizon else 0]
    return returns


def _logged_returns(problem: Problem) -> tuple[Floats, Floats, Floats, Encoded]:
    """Each episode's return, the weight of what would follow, and its counted steps; then where cut ones stop."""
    rows, episodes = problem.data.logged, problem.data.episodes
    assert episodes is not None
    horizon = problem.horizon or np.inf
    counted, steps = np.minimum(episodes.lengths, horizon), episodes.steps
    rewards = np.where(steps < counted.repeat(episodes.lengths), rows.rewards * problem.gamma**steps, 0)
    returns = np.add.reduceat(rewards, episodes.first_rows)
    tails = np.where(~episodes.terminated & (counted < horizon), problem.gamma**counted, 0)
    # Where the final observation is missing, the last logged one stands in for it.
    return returns, tails, counted, rows.next_states[episodes.last_rows[tails > 0]]


def _as_chain(problem: Problem) -> Target:
    """The log with its actions forgotten: a Markov chain, whose only policy is the logging one."""
    return Target.of(problem.recast(_without_actions), Policy.uniform())


def _without_actions(data: Dataset) -> Dataset:
    rows = replace(data.logged, actions=np.zeros((len(data.logged), 1), int), masks=None, next_masks=None)
    return replace(data, logged=rows, starts=replace(data.starts, masks=None), action_schema=Schema(spaces.Discrete(1)))


def _state_values(chain: Target) -> MinimaxQ:
    if suits_a_table(chain.problem):
        return MinimaxQ(Tabular(), prior=average_level(chain.problem))
    return MinimaxQ(Kernel(TAIL_CENTRES))
