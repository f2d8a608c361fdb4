"""A kernel solve, corrected on the rows where the log took the policy's own action.

A smooth class blurs q and w across actions alike, so neither shows the other's bias. Weights with the exact ratio of
action probabilities do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from offeval.arrays import Floats
from offeval.estimators.bounds import plausible_values
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.propensities import RARE, Habits
from offeval.estimators.returns import returns_of
from offeval.estimators.sums import RowSum
from offeval.functions import PairFunction
from offeval.functions.pair_functions import ConstantFunction
from offeval.inference import Scores
from offeval.policies import Policy, WeightedActions
from offeval.problem import Block, Problem, Target

DRAWS = 8
LEAST_OUTFLOW = 0.5


@dataclass(frozen=True, eq=False)
class Sharpened(Estimator):
    """The doubly robust return under sharp weights, cross-fitted by episode. Continuous actions get the plain solve."""

    smooth: MinimaxQ

    def early_sums(self, target: Target) -> list[RowSum]:
        return self.smooth.early_sums(target)

    def fit(self, target: Target) -> Fit:
        problem, fit = target.problem, self.smooth.fit_once(target)
        habits = Habits.of(problem) if problem.data.action_schema.is_finite else None
        if habits is None:
            return fit
        folds: Sequence[int | None] = range(problem.folds) if problem.folds > 1 else [None]
        solved = [self.smooth.solve(target, fold) for fold in folds]
        state_weights: list[PairFunction] = [functions.w for functions in solved]
        if problem.rows.terminated.all() and problem.starts.episodes is not None:
            # The policy meets the very states of the log, and only at the first step.
            state_weights = [ConstantFunction(problem.weight_scale * np.eye(1, problem.steps)[0])]
        sharp = [SharpWeights(each, habits, target.policy, problem.seed) for each in state_weights]
        returns = returns_of(target, [functions.q for functions in solved], sharp)
        # True weights let exactly one episode flow out. Dividing by their outflow steadies a large correction.
        outflow = max(returns.visits.mass - returns.visits.onward_mass, LEAST_OUTFLOW)
        sharp_value = returns.from_q + (returns.doubly_robust - returns.from_q) / outflow
        return replace(
            fit,
            scores=_blend(problem, fit.scores, Scores(sharp_value, returns.influence)),
            visits=returns.visits,
            diagnostics={**fit.diagnostics, "j_dr": sharp_value},
        )


def _blend(problem: Problem, smooth: Scores, sharp: Scores) -> Scores:
    """Over one step the sharp return is unbiased. Over many, its state weights err as much as q does, so the answer
    lies midway, and the interval reaches both.
    """
    smooth_share = problem.mean_discount / 2
    sharp_value = float(np.clip(sharp.value, *plausible_values(problem))) if smooth_share else sharp.value
    return Scores(
        smooth_share * smooth.value + (1 - smooth_share) * sharp_value,
        smooth_share * smooth.influence + (1 - smooth_share) * sharp.influence,
        unshared=smooth_share * abs(sharp_value - smooth.value),
    )


@dataclass(frozen=True, eq=False)
class SharpWeights:
    """The smooth weight of the state, times π(a | s) over the logged or estimated chance of a. For logged rows only."""

    smooth: PairFunction
    habits: Habits
    policy: Policy
    seed: int

    @property
    def width(self) -> int:
        return self.smooth.width

    def logged(self, block: Block) -> Floats:
        rows, schema = block.rows, self.habits.schema
        usual = WeightedActions.over_all(schema, self.habits.probs(rows.states))
        wanted = self.policy.weighted_actions(rows.states, np.random.default_rng(self.seed), DRAWS)
        if rows.masks is not None:
            usual, wanted = usual.allowed_by(rows.masks, schema), wanted.allowed_by(rows.masks, schema)
        taken = np.arange(len(rows)), schema.indices(rows.actions)
        chances = usual.weights[taken].clip(RARE / schema.size) if rows.action_probs is None else rows.action_probs
        return self.smooth.expected(block.states, usual) * (wanted.probs(schema)[taken] / chances)[:, None]
