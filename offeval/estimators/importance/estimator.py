"""`ImportanceSampling`: its settings, and the way from weights and terms to a fit."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np

from offeval.arrays import Floats
from offeval.errors import SettingError, SolveError
from offeval.estimators.bounds import widened
from offeval.estimators.default import default_class
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.importance import checks
from offeval.estimators.importance.behaviour import BehaviorSource, behavior_log_probs, target_log_probs
from offeval.estimators.importance.episodes import WholeEpisodes
from offeval.estimators.importance.terms import Tail, terms
from offeval.estimators.importance.weights import Weights
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.priors import average_level
from offeval.estimators.sources import Source, function_from
from offeval.inference import Scores
from offeval.problem import Problem, Target

NEGLIGIBLE_TAIL = 1e-4
"""A smaller tail is not worth a fit. It widens the interval instead."""
LARGEST_LOG_WEIGHT = 200


@dataclass(frozen=True, eq=False, kw_only=True)
class ImportanceSampling(Estimator):
    """By default per-decision and self-normalised. With both switched off it is ordinary importance sampling."""

    per_decision: bool = True
    """Weight a reward by the ratios up to its step, not by those of its whole episode."""
    self_normalised: bool = True
    """Divide each step's weights by their mean: a little bias for much less variance."""
    behavior: BehaviorSource = "logged"
    """"logged", "estimated", or the policy that made the log."""
    q: Source | None = None
    """An estimator or a fixed function. With it the estimate is step-wise doubly robust, and q values the tail."""
    tail: Literal["fitted"] | Source | None = "fitted"
    """The q that values what follows the cut of an episode: by default a minimax solve. None counts it as 0."""

    def __post_init__(self) -> None:
        for name in ("per_decision", "self_normalised"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise SettingError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.behavior is None or (isinstance(self.behavior, str) and self.behavior not in ("logged", "estimated")):
            raise SettingError(f'behavior must be "logged", "estimated" or a policy, not {self.behavior!r}.')
        if isinstance(self.q, bool | str):
            raise SettingError(f"q must be an estimator, a q function or None, not {self.q!r}.")
        if isinstance(self.tail, bool | str) and self.tail != "fitted":
            raise SettingError(f'tail must be "fitted", an estimator, a q function or None, not {self.tail!r}.')

    @property
    def name(self) -> str:
        departures = {
            "whole episodes": not self.per_decision,
            "unnormalised": not self.self_normalised,
            "estimated behaviour": isinstance(self.behavior, str) and self.behavior == "estimated",
            "given behaviour": not isinstance(self.behavior, str),
            f"doubly robust with {_name(self.q)}": self.q is not None,
            "no tail": self.q is None and self.tail is None,
        }
        words = ", ".join(word for word, applies in departures.items() if applies)
        return f"ImportanceSampling({words})" if words else "ImportanceSampling"

    def fit(self, target: Target) -> Fit:
        problem = target.problem
        episodes = problem.shared("whole episodes", lambda: WholeEpisodes.of(problem))
        behavior, behavior_notes = problem.shared(
            (self, "behavior"), lambda: behavior_log_probs(problem, self.behavior)
        )
        own, own_notes = target.shared("log probabilities", lambda: target_log_probs(target, episodes.rows))
        weights = self._weights(own - behavior[episodes.places], episodes)
        # A step at which no episode has any weight left is as good as a cut.
        known = episodes.known * (weights.is_alive[weights.steps] if self.self_normalised else 1)
        tail = Tail.of(episodes, known)
        counts = known * problem.gamma**weights.steps
        tail_shares = tail.at_starts + weights.returns(counts * problem.gamma * tail.after_rows)
        tail_share = min(1.0, float(episodes.shares @ tail_shares))
        source = self.q if self.q is not None or tail_share < NEGLIGIBLE_TAIL else self._tail_source(problem)
        at_starts, at_rows = terms(target, episodes, tail, source, is_doubly_robust=self.q is not None)
        health = checks.Health.of(weights, problem.gamma)
        scores = episodes.scores(problem, at_starts + weights.returns(counts * at_rows))
        scores = scores.with_doubt(weights.missing_range(counts * at_rows, health.mean_weight))
        unknown = health.thin_share + episodes.unmatched + tail_share * (source is None)
        findings = [
            health.check(),
            checks.check_tail(tail_share, None if source is None else _name(source)),
            checks.note_unused(len(problem.episode_folds) - len(episodes.index)),
        ]
        if isinstance(source, Estimator):
            borrowed = source.fit_once(target)
            scores = _with_share_of_error(scores, borrowed.scores, tail_share)
            findings += [
                found for found in borrowed.findings if found.blocks_trust and tail_share >= checks.NOTABLE_TAIL
            ]
        return Fit(
            widened(problem, scores, unknown),
            q=None if self.q is None else function_from(self.q, "q", target),
            findings=(*filter(None, findings), *behavior_notes, *own_notes),
            diagnostics=asdict(health) | {"tail_share": tail_share},
        )

    def _tail_source(self, problem: Problem) -> Source | None:
        if not isinstance(self.tail, str):
            return self.tail
        return problem.shared("tail", lambda: MinimaxQ(default_class(problem), prior=average_level(problem)))

    def _weights(self, log_ratios: Floats, episodes: WholeEpisodes) -> Weights:
        weights = Weights.of(log_ratios, episodes.index, episodes.shares, self.per_decision, self.self_normalised)
        if not self.self_normalised and weights.logs.max() > LARGEST_LOG_WEIGHT:
            raise SolveError(
                f"An importance weight reaches 1e{weights.logs.max() / np.log(10):.0f}, so the estimate means nothing. "
                "Check the behaviour's probabilities, or set self_normalised=True."
            )
        return weights


def _with_share_of_error(scores: Scores, borrowed: Scores, share: float) -> Scores:
    """The tail's estimator is taken to err where episodes are cut as it does where they start."""
    influence = scores.influence + share * borrowed.influence
    shared = replace(scores, influence=influence, fitting=share * borrowed.fitting, unshared=share * borrowed.unshared)
    return shared.with_doubt(share * np.array(borrowed.doubt))


def _name(source: Source | None) -> str:
    return source.name if isinstance(source, Estimator) else "a given q"
