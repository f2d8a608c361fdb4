"""What importance weights can and cannot support, in figures and in findings."""

from dataclasses import dataclass

import numpy as np

from offeval.estimators.importance.weights import Weights
from offeval.inference import Finding

FEWEST_EFFECTIVE_EPISODES = 30
THIN = 5
"""With fewer effective episodes than this at a step, their spread says nothing of the error from there on."""
NOTABLE_TAIL = 0.01
MEAN_WEIGHT_SLACK = 0.1


@dataclass(frozen=True)
class Health:
    """Figures over the steps, each of which counts by its discount and by the share of episodes that reach it."""

    effective_episodes: float
    """A harmonic mean, since variances add."""
    mean_weight: float
    thin_share: float
    """The discounted share of episodes that are still running at the first step that rests on too few."""

    @staticmethod
    def of(weights: Weights, gamma: float) -> "Health":
        masses = weights.running * gamma ** np.arange(len(weights.running))
        shares, effective = masses / masses.sum(), weights.effective_episodes
        return Health(
            float(weights.is_alive.any() / (shares @ (1 / effective.clip(1)))),
            float(shares @ np.exp(weights.log_means.clip(max=100))),
            float(masses[effective < THIN].max(initial=0)),
        )

    def check(self) -> Finding | None:
        if self.effective_episodes < FEWEST_EFFECTIVE_EPISODES - 1e-6:
            return Finding(
                "few-effective-episodes",
                f"The importance weights rest on few episodes: the effective sample size is "
                f"{self.effective_episodes:.3g}.",
                "Log more episodes, or use the default estimator, whose weights do not multiply along an episode.",
                blocks_trust=True,
            )
        if abs(self.mean_weight - 1) > MEAN_WEIGHT_SLACK + 2 * self.mean_weight / self.effective_episodes**0.5:
            return Finding(
                "mean-weight",
                f"The importance weights average {self.mean_weight:.3g}, and should average 1: the behaviour's "
                "probabilities are wrong, or the log lacks much of what the policy does.",
                "Check the probabilities, or log more of what this policy does.",
                blocks_trust=True,
            )
        return None


def check_tail(share: float, completed_by: str | None) -> Finding | None:
    if share < NOTABLE_TAIL:
        return None
    fact = f"After discounting, {share:.0%} of the policy's run lies past the point where its logged episodes stop."
    if completed_by:
        advice = "That part is not importance sampling. To count the logged steps only, set horizon."
        return Finding("completed-tail", f"{fact} It was valued by {completed_by}.", advice)
    advice = "Give an estimator as tail=, or set horizon to the number of steps that count."
    return Finding("dropped-tail", f"{fact} It was counted as 0.", advice, blocks_trust=True)


def note_unused(episodes: int) -> Finding | None:
    message = f"{episodes:,} episode(s) do not begin at a start state, so importance sampling left them out."
    return Finding("unused-episodes", message) if episodes else None
