"""`ImportanceSampling`: its settings, and the terms that its weights multiply."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np

from offeval.arrays import Bools, Encoded, Floats, Ints, slices
from offeval.errors import SettingError, SolveError
from offeval.estimators.bounds import widened
from offeval.estimators.default import default_class
from offeval.estimators.estimator import Estimator, Fit
from offeval.estimators.importance import checks
from offeval.estimators.importance.behaviour import BehaviorSource, behavior_log_probs, target_log_probs
from offeval.estimators.importance.episodes import WholeEpisodes
from offeval.estimators.importance.weights import Weights
from offeval.estimators.minimax import MinimaxQ
from offeval.estimators.priors import average_level
from offeval.estimators.sources import Source, function_from
from offeval.functions.bellman import by_step
from offeval.inference import Scores
from offeval.policies import WeightedActions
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
        at_starts, at_rows = self._terms(target, episodes, tail, source)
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

    def _terms(
        self, target: Target, episodes: WholeEpisodes, tail: "Tail", source: Source | None
    ) -> tuple[Floats, Floats]:
        """What each start and each row adds before it is weighted: a reward, or with q a Bellman error."""
        rows, firsts, steps = episodes.rows, episodes.first_rows, episodes.index.steps
        if source is None:
            return np.zeros(len(firsts)), rows.rewards
        values = Values(target, source, is_cross_fitted=self.q is not None)
        starts, onward = (tail.at_starts, tail.after_rows) if self.q is None else (1.0, 1.0 * ~episodes.is_final)
        at_starts = values.of_states(starts, firsts.states, firsts.masks, firsts.episodes, np.zeros(len(firsts), int))
        following = values.of_states(onward, rows.next_states, rows.next_masks, rows.episodes, steps + 1)
        at_rows = rows.rewards + target.problem.gamma * following
        if self.q is not None:
            at_rows -= values.of_choices(rows.states, WeightedActions.certain(rows.actions), rows.episodes, steps)
        return at_starts, at_rows


@dataclass(frozen=True, eq=False)
class Tail:
    """The share of the future that no usable row tells of, at each episode's start and after each row."""

    at_starts: Floats
    after_rows: Floats

    @staticmethod
    def of(episodes: WholeEpisodes, known: Floats) -> "Tail":
        after_rows = np.roll(1 - known, -1)
        after_rows[episodes.index.last_rows] = 1
        return Tail(1 - known[episodes.index.first_rows], after_rows * ~episodes.is_final)


@dataclass(frozen=True, eq=False)
class Values:
    """A q function on an episode's rows, each at its own step; where it can be, one fitted without that episode."""

    target: Target
    source: Source
    is_cross_fitted: bool

    def of_states(
        self, shares: Floats | float, states: Encoded, masks: Bools | None, episodes: Ints, steps: Ints
    ) -> Floats:
        """`shares` times q(s, π). The policy is asked only where the share is above 0."""
        values = shares * np.ones(len(states))
        if (asked := np.flatnonzero(values)).size:
            choices = self.target.actions_at(states[asked], None if masks is None else masks[asked], "episode actions")
            values[asked] *= self.of_choices(states[asked], choices, episodes[asked], steps[asked])
        return values

    def of_choices(self, states: Encoded, choices: WeightedActions, episodes: Ints, steps: Ints) -> Floats:
        problem, values = self.target.problem, np.empty(len(states))
        has_folds = self.is_cross_fitted and problem.folds > 1
        for fold in range(problem.folds) if has_folds else [None]:
            q = function_from(self.source, "q", self.target, fold)
            members = np.flatnonzero(problem.episode_folds[episodes] == fold) if has_folds else np.arange(len(states))
            for part in slices(len(members), problem.steps):
                rows = members[part]
                columns = by_step(problem, q.average(states[rows], choices[rows]))
                values[rows] = columns[np.arange(len(rows)), steps[rows] if problem.horizon else 0]
        return values


def _with_share_of_error(scores: Scores, borrowed: Scores, share: float) -> Scores:
    """The tail's estimator is taken to err where episodes are cut as it does where they start."""
    influence = scores.influence + share * borrowed.influence
    shared = replace(scores, influence=influence, fitting=share * borrowed.fitting, unshared=share * borrowed.unshared)
    return shared.with_doubt(share * np.array(borrowed.doubt))


def _name(source: Source | None) -> str:
    return source.name if isinstance(source, Estimator) else "a given q"
