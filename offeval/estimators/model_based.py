"""The value of a policy in a learned model, checked and corrected on the real rows."""

import math
from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats
from offeval.errors import SettingError
from offeval.estimators.bounds import plausible_values
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.model_check import check_model
from offeval.estimators.returns import influence_of, start_values
from offeval.estimators.sums import RowSum
from offeval.estimators.support import Outside, outside_among
from offeval.functions import Kernel
from offeval.inference import Finding, Scores
from offeval.model import Rollouts, World, obstacle_to_modelling, roll_out
from offeval.model.values import LazyValues
from offeval.problem import Target

CRITIC = MinimaxQ(Kernel(centres=300))
"""Its q says which of the model's errors matter, and its w how often the policy meets them."""
OCCUPANCY_SAMPLE = 2048
FEWEST_RUNS_A_START = 3
UNCHECKED_SHARE = 1.5
CORRECTED_SHARE = 0.75
"""Of the gap: the rest of it is taken for noise that the model was right to ignore."""
MOST_EXTRA_STRAYING = 0.03
MOST_UNFINISHED = 0.01
NEVER_ENDS_IN_MODEL = Finding(
    "never-ends",
    "In the learned model some of this policy's episodes never end, so its return was cut short.",
    "Lower gamma, or set a horizon.",
    blocks_trust=True,
)


@dataclass(frozen=True, eq=False)
class Model(Estimator):
    """Rollouts in a model of the log's dynamics, reward and termination. One model serves all policies."""

    correction: bool = False
    """Add what the real rows show the model to miss."""

    @property
    def can_stream(self) -> bool:
        return True

    def early_sums(self, target: Target) -> list[RowSum]:
        return [] if obstacle_to_modelling(target) else CRITIC.early_sums(target)

    def fit(self, target: Target) -> Fit:
        if obstacle := obstacle_to_modelling(target):
            raise SettingError(f"No model can be learned here, since {obstacle}. Use the default estimator.")
        problem, critic = target.problem, CRITIC.fit_once(target)
        trials = target.shared("model trials", lambda: _trials(target))
        assert critic.q is not None
        assert critic.w is not None
        lead, check = trials[0], check_model(target, trials[0].world, critic.q, critic.w)
        # Runs that stray from the log in one model only are that model's fault. They count in the doubt alone.
        credible = [trial.runs for trial in trials if trial.outside.share <= lead.outside.share + MOST_EXTRA_STRAYING]
        value = float(np.mean([runs.value for runs in credible]))
        of_simulation = math.hypot(*(runs.standard_error for runs in credible)) / len(credible)
        spread = float(np.std([trial.runs.value for trial in trials]))
        # The model shares the noise of the starts in full, and that of the rows as far as it fails to explain them.
        by_critic, no_rows = start_values(target, critic.q), np.zeros(len(problem.rows))
        of_starts = influence_of(problem, _values_by_start(credible, by_critic), no_rows)
        of_rows = critic.scores.influence - influence_of(problem, by_critic, no_rows)
        unexplained = min(1.0, check.residual_ratio)
        # Errors off the logged rows escape the check. They grow with those on them, and with the roughness of q.
        unchecked = UNCHECKED_SHARE * math.sqrt(unexplained) * float(np.linalg.norm(of_rows))
        # The correction is only as good as the critic, which is poor where the model explains its errors away.
        scores = Scores(
            value + self.correction * CORRECTED_SHARE * unexplained * check.gap,
            of_starts + unexplained * of_rows,
            unshared=math.hypot(of_simulation, spread, unchecked, check.clear_gap),
        )
        q = critic.q  # only it depends on the step
        if problem.horizon is None:
            q = LazyValues.of(target, lead.world.inputs, lead.runs.trace, plausible_values(problem))
        return Fit(
            scores,
            q,
            critic.w,
            critic.visits,
            findings=(NEVER_ENDS_IN_MODEL,) * any(runs.unfinished > MOST_UNFINISHED for runs in credible),
            diagnostics={
                "model_value": value,
                "model_spread": spread,
                "model_gap": check.gap,
                "model_gap_error": check.gap_error,
                "model_residual_ratio": check.residual_ratio,
            },
            outside=lead.outside,
        )


def _values_by_start(rollouts: list[Rollouts], fallback: Floats) -> Floats:
    """The model's own, where it ran each start often enough: a smooth q misses the starts from which a policy fails."""
    starts = np.concatenate([runs.starts for runs in rollouts])
    counts = np.bincount(starts, minlength=len(fallback))
    if counts.min() < FEWEST_RUNS_A_START:
        return fallback
    return np.bincount(starts, np.concatenate([runs.returns for runs in rollouts])) / counts


@dataclass(frozen=True, eq=False)
class Trial:
    """A policy's runs in one model."""

    world: World
    runs: Rollouts
    outside: Outside


def _trials(target: Target) -> list[Trial]:
    """One for each model; first, the one whose runs stay nearest to the log."""
    worlds, rng, trials = World.committee(target.problem), target.problem.rng("rollouts"), []
    for world in worlds:
        runs = roll_out(world, target, 1 / len(worlds), rng)
        occupancy = runs.occupancy_sample(OCCUPANCY_SAMPLE, rng)
        trials.append(Trial(world, runs, outside_among(target.problem, *occupancy)))
    return sorted(trials, key=lambda trial: trial.outside.share)
