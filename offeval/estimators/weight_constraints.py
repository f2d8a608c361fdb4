"""What true weights always satisfy, as linear constraints on a class's coefficients."""

from collections.abc import Callable

import numpy as np

from offeval.errors import SettingError
from offeval.estimators.matrices import dense, weighted_product
from offeval.estimators.measures import log_pairs
from offeval.estimators.sums import RowSum
from offeval.functions import FeatureMap, PairFunction
from offeval.functions.bellman import by_step
from offeval.problem import Block, Problem
from offeval.solver import Constraints

MASS_TOLERANCE = 1e-9
MOST_SIGN_CONSTRAINTS = 4096


def weight_constraints(
    problem: Problem,
    features: FeatureMap,
    prior: PairFunction | None,
    nonnegative: bool,
    fix_mass: bool,
    without_fold: int | None,
) -> Callable[[int], Constraints]:
    """The constraints at each step. The sign is imposed on every logged pair, or on a sample where they are many."""
    matrices, lowers = [], []
    if nonnegative:
        pairs = problem.shared("distinct pairs", lambda: log_pairs(problem).merged())
        pairs = pairs[problem.rng("sign constraints").permutation(len(pairs))[:MOST_SIGN_CONSTRAINTS]]
        matrices.append(dense(features.in_basis(features.at(pairs.states, pairs.actions))))
        lowers.append(-by_step(problem, prior.at(pairs.states, pairs.actions) if prior else np.zeros((len(pairs), 1))))
    if fix_mass:
        if problem.horizon is not None:
            raise SettingError("fix_mass holds for the weights of an unlimited horizon only. Drop one of the two.")

        def mass_of(function: FeatureMap | PairFunction) -> np.ndarray:
            return RowSum(problem, function.width, _mass_term, (function,)).mean(without_fold).T

        row, needed = mass_of(features), problem.weight_scale - (mass_of(prior) if prior else np.zeros((1, 1)))
        slack = MASS_TOLERANCE * problem.weight_scale
        matrices += [row, -row]
        lowers += [needed - slack, -needed - slack]
    matrix, lower = np.vstack(matrices).astype(np.float64), np.vstack(lowers)
    return lambda step: Constraints(matrix, lower[:, step])


def _mass_term(_: Problem, block: Block, function: FeatureMap | PairFunction) -> np.ndarray:
    return weighted_product(function.logged(block), block.rows.weights, 1 - block.discounts[:, None])
