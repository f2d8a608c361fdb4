"""From an estimator's fit to the `Estimate` that users get."""

import numpy as np

from offeval.arrays import Floats
from offeval.errors import SolveError
from offeval.estimators import checks
from offeval.estimators.bounds import widened
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.support import Outside, outside_logged_pairs, outside_neighbourhoods
from offeval.functions import FittedFunction, PairFunction, Tabular
from offeval.functions.tabular import has_named_states
from offeval.inference import Estimate
from offeval.problem import Problem, Target


def estimate(target: Target, estimator: Estimator, level: float) -> Estimate:
    fit, problem = estimator.fit_once(target), target.problem
    if not (np.isfinite(fit.scores.value) and np.isfinite(fit.scores.standard_error)):
        raise SolveError(f"{estimator.name} gave no finite value. Try the default estimator, or a lower gamma.")
    outside = _outside(target, fit)
    diagnostics = {**fit.diagnostics, "unsupported_share": outside.share}
    findings = [
        *fit.findings,
        checks.check_support(outside),
        checks.check_range(problem, fit.scores.value),
        checks.check_episodes(problem, fit.scores),
    ]
    sampled_weights: Floats = np.zeros(0)
    if fit.visits is not None:
        diagnostics["effective_rows"] = rows = fit.visits.effective_rows
        diagnostics["imbalance"] = gap = checks.imbalance(target, fit.visits)
        findings += [checks.check_effective_rows(rows), checks.check_balance(gap)]
        findings += [checks.check_ending(problem, fit.visits)]
        sampled_weights = problem.weight_scale * fit.visits.total[problem.sample.span]
    return Estimate(
        widened(problem, fit.scores, outside.share),
        level,
        estimator.name,
        (*sorted(filter(None, findings), key=lambda finding: not finding.blocks_trust), *checks.notes_on_log(problem)),
        diagnostics,
        _for_users(problem, fit.q),
        _for_users(problem, fit.w),
        sampled_weights,
        outside.by_action,
        discriminator_function=_for_users(problem, fit.discriminator),
    )


def _outside(target: Target, fit: Fit) -> Outside:
    if fit.is_tabular and fit.visits is not None:
        return outside_logged_pairs(target, fit.visits)
    if fit.is_tabular or has_named_states(target.problem):
        # Only tabular weights tell exactly how much flows into unseen pairs.
        visits = MinimaxQ(Tabular()).fit(target).visits
        assert visits is not None
        return outside_logged_pairs(target, visits)
    return fit.outside or outside_neighbourhoods(target, fit.visits)


def _for_users(problem: Problem, function: PairFunction | None) -> FittedFunction | None:
    if function is None:
        return None
    return FittedFunction(function, problem.data.observation_schema, problem.data.action_schema, problem.horizon)
