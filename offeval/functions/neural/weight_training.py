"""The transposed backups: a network learns where the target goes, by telling its pairs from the log's."""

from typing import TYPE_CHECKING

import numpy as np

from offeval.functions.neural.value_training import STEPS_PER_BACKUP
from offeval.problem import Target

if TYPE_CHECKING:
    from offeval.functions.neural.learner import Learner

TARGET_SHARE = 0.25
"""Of the pairs in a batch. The smaller it is, the more nearly the chance of being the target's is linear in w."""
SUREST = 0.95
"""A cap on that chance, and with it on w, where the log barely covers the target."""


def train_weights(learner: "Learner", target: Target, batch: int, rng: np.random.Generator) -> None:
    """Each backup moves the log, weighted by the w so far, one step on; what ends or is discounted starts afresh."""
    problem, rows, starts = target.problem, target.problem.rows, target.problem.starts
    goes_on = problem.discounts * (1 - 1 / (problem.horizon or np.inf))
    moved = int(TARGET_SHARE * STEPS_PER_BACKUP * batch)
    logged = STEPS_PER_BACKUP * batch - moved
    labels = np.r_[np.zeros(logged), np.ones(moved)][:, None] - TARGET_SHARE
    row_chances, start_chances = (part.weights.cumsum()[:-1] for part in (rows, starts))
    for _ in range(learner.steps // STEPS_PER_BACKUP):
        drawn = row_chances.searchsorted(rng.random(logged))
        states, actions = rows.states[drawn], rows.actions[drawn]
        chances = np.clip(TARGET_SHARE + learner.predict(states, actions)[:, 0].astype(float), 1e-6, SUREST)
        odds = chances / (1 - chances)
        left = rng.choice(drawn, moved, p=odds / odds.sum())
        left = left[rng.random(moved) < goes_on[left]]
        fresh = start_chances.searchsorted(rng.random(moved - len(left)))
        states = np.concatenate([states, rows.next_states[left], starts.states[fresh]])
        actions = np.concatenate([actions, target.next_actions[left].draw(rng), target.start_actions[fresh].draw(rng)])
        order = rng.permutation(len(labels))
        learner.regress(states[order], actions[order], labels[order], STEPS_PER_BACKUP)
