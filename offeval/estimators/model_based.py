"""The value of a policy in a learned model, checked and corrected on the real rows."""

import math
from dataclasses import dataclass

import numpy as np

from offeval.arrays import Encoded, Floats
from offeval.errors import SettingError
from offeval.estimators.bounds import plausible_values
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.returns import influence_of, start_values
from offeval.functions import Kernel, PairFunction
from offeval.functions.bellman import by_step
from offeval.inference import Finding, Scores
from offeval.model import World, obstacle_to_modelling, roll_out
from offeval.model.values import LazyValues
from offeval.problem import Target

CRITIC = MinimaxQ(Kernel(centres=300))
"""Its q says which of the model's errors matter, and its w how often the policy meets them."""
CHECKED_ROWS = 24_000
CHECKED_CELLS = 2**22
SIGNIFICANCE = 2.5
OCCUPANCY_SAMPLE = 2048
MOST_UNFINISHED = 0.01


@dataclass(frozen=True)
class ModelCheck:
    gap: float
    """By how much the real rows say that the model undervalues the policy."""
    gap_error: float
    residual_ratio: float
    """The model's one-step errors over the critic's own Bellman errors: near 0 where it is exact, 1 amid noise."""

    @property
    def clear_gap(self) -> float:
        """The gap, shrunk by its own noise."""
        return self.gap * max(0.0, 1 - (SIGNIFICANCE * self.gap_error / self.gap) ** 2) if self.gap else 0.0


@dataclass(frozen=True, eq=False)
class Model(Estimator):
    """Rollouts in a model of the log's dynamics, reward and termination. One model serves all policies."""

    correction: bool = False
    """Add what the real rows show the model to miss."""

    @property
    def can_stream(self) -> bool:
        return True

    def fit(self, target: Target) -> Fit:
        if obstacle := obstacle_to_modelling(target):
            raise SettingError(f"No model can be learned here, since {obstacle}. Use the default estimator.")
        problem, worlds, critic = target.problem, World.committee(target.problem), CRITIC.fit_once(target)
        assert critic.q is not None
        assert critic.w is not None
        rng, check = problem.rng("rollouts"), check_model(target, worlds[0], critic.q, critic.w)
        runs = [roll_out(world, target, 1 / len(worlds), rng) for world in worlds]
        values = np.array([run.returns.mean() for run in runs])
        of_simulation = math.hypot(*(run.standard_error for run in runs)) / len(runs)
        # The model shares the noise of the starts in full, and that of the rows as far as it fails to explain them.
        of_starts = influence_of(problem, start_values(target, critic.q), np.zeros(len(problem.rows)))
        of_rows, unexplained = critic.scores.influence - of_starts, min(1.0, check.residual_ratio)
        # Errors off the logged rows escape the check. They grow with those on them, and with the roughness of q.
        unchecked = math.sqrt(unexplained) * float(np.linalg.norm(of_rows)) / 2
        # The correction is only as good as the critic, which is poor where the model explains its errors away.
        scores = Scores(
            float(values.mean()) + self.correction * unexplained * check.clear_gap,
            of_starts + unexplained * of_rows,
            unshared=math.hypot(of_simulation, values.std(), unchecked, check.clear_gap),
        )
        q = (
            critic.q
            if problem.horizon
            else LazyValues.of(target, worlds[0].inputs, runs[0].trace, plausible_values(problem))
        )
        return Fit(
            scores,
            q,
            critic.w,
            critic.visits,
            findings=(NEVER_ENDS_IN_MODEL,) * (max(run.unfinished for run in runs) > MOST_UNFINISHED),
            diagnostics={
                "model_value": float(values.mean()),
                "model_spread": float(values.std()),
                "model_gap": check.gap,
                "model_gap_error": check.gap_error,
                "model_residual_ratio": check.residual_ratio,
            },
            occupancy=runs[0].occupancy_sample(OCCUPANCY_SAMPLE, problem.rng("occupancy")),
        )


def check_model(target: Target, world: World, q: PairFunction, w: PairFunction) -> ModelCheck:
    """Compare real backups of q with the model's backups from the same pairs, weighted by the policy's visits.

    Where the model is right the two agree, however roughly q fits the true values.
    """
    problem = target.problem
    count = min(len(problem.rows), CHECKED_ROWS, CHECKED_CELLS // problem.steps)
    rows = problem.rows[problem.rng("checked rows").choice(len(problem.rows), count, replace=False)]
    step = problem.shared(("checked step", world), lambda: world.step(rows.states, rows.actions, problem.rng("check")))

    def backups(rewards: Floats, end_chances: Floats, next_states: Encoded) -> Floats:
        # The same draws of a random policy serve both backups, so that their noise cancels.
        states = np.where(rows.terminated[:, None] & (end_chances[:, None] == 1), rows.states, next_states)
        following = by_step(problem, q.average(states, target.actions_at(states, None, "check")))
        return rewards[:, None] + problem.gamma * (1 - end_chances[:, None]) * problem.one_step_later(following)

    real = backups(rows.rewards, rows.terminated.astype(float), rows.next_states)
    visits = w.at(rows.states, rows.actions) * (rows.weights / rows.weights.sum() / problem.weight_scale)[:, None]
    gaps = (visits * (real - backups(step.rewards, step.end_chances, step.next_states))).sum(axis=1)
    errors = (visits * (real - q.at(rows.states, rows.actions))).sum(axis=1)
    return ModelCheck(float(gaps.sum()), float(gaps.std() * count**0.5), float(gaps.std() / (errors.std() + 1e-300)))


NEVER_ENDS_IN_MODEL = Finding(
    "never-ends",
    "In the learned model some of this policy's episodes never end, so its return was cut short.",
    "Lower gamma, or set a horizon.",
    blocks_trust=True,
)
