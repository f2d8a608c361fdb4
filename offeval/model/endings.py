"""Whether a step ends the episode."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from offeval.arrays import Bools, Floats
from offeval.data.rows import Transitions
from offeval.model.fitting import Plan, split_rows, train
from offeval.model.losses import LogisticLoss
from offeval.model.network import DenseNetwork

FEWEST_CROSSINGS = 3
CLOSE_STEPS = 5
FEW_ENDINGS = 200
COMMITTEE = 4
"""With few endings one classifier is erratic, so this many are averaged."""


@dataclass(frozen=True, eq=False)
class Endings:
    """Walls, beyond which no logged state lives on, and a classifier for the endings that they do not explain.

    Both read only the state, the action and the predicted next state, so the log needs no final observations.
    """

    low: Floats
    high: Floats
    classifiers: tuple[DenseNetwork, ...]
    base_logit: float

    @staticmethod
    def fit(
        inputs: Floats, predicted: Floats, alive: Floats, rows: Transitions, plan: Plan, rng: np.random.Generator
    ) -> "Endings":
        """`predicted` holds the real columns of each row's predicted next state, `alive` those of logged states."""
        ends = rows.terminated
        low, high = -_wall(-predicted, -alive, ends), _wall(predicted, alive, ends)
        inside = np.flatnonzero(((predicted >= low) & (predicted <= high)).all(axis=1))
        base_logit = float(special.logit(np.average(ends[inside], weights=rows.weights[inside])))
        unexplained = ends[inside].sum()
        count = 0 if unexplained < 2 else COMMITTEE if unexplained < FEW_ENDINGS else 1
        classifiers = tuple(_classify(inputs[inside], rows[inside], base_logit, plan, rng) for _ in range(count))
        return Endings(low, high, classifiers, base_logit)

    def chances(self, inputs: Floats, predicted: Floats) -> Floats:
        logits = self.base_logit + sum(net(inputs)[:, 0] / len(self.classifiers) for net in self.classifiers)
        return np.where(((predicted < self.low) | (predicted > self.high)).any(axis=1), 1, special.expit(logits))


def _wall(predicted: Floats, alive: Floats, ends: Bools) -> Floats:
    """For each column its largest living value, if far more endings than chance allows head beyond it."""
    edges = alive.max(axis=0)
    is_beyond = predicted > edges
    ended, lived = is_beyond[ends].sum(axis=0), is_beyond[~ends].sum(axis=0)
    by_chance = (lived + 1) * ends.mean() / (1 - ends.mean())
    return np.where((ended >= FEWEST_CROSSINGS) & (ended > lived) & (ended > 10 * by_chance), edges, np.inf)


def _classify(
    inputs: Floats, rows: Transitions, base_logit: float, plan: Plan, rng: np.random.Generator
) -> DenseNetwork:
    """Endings are rare, so they and the steps just before them are drawn more often, and weighted back."""
    ends = rows.terminated
    is_close = np.convolve(ends, np.ones(CLOSE_STEPS + 1))[CLOSE_STEPS:] > 0
    chances = 0.5 / len(ends) + 0.2 * ends / ends.sum() + 0.3 * is_close / is_close.sum()
    parts = [split_rows(np.flatnonzero(ends == outcome), rng) for outcome in (True, False)]
    training, held_out = (np.concatenate(part) for part in zip(*parts, strict=True))
    # Holding out takes a larger share of the endings than of the other rows; the weights undo that.
    in_training, in_held_out = (
        rows.weights * np.where(ends, ends.sum() / ends[part].sum(), (~ends).sum() / max(1, (~ends[part]).sum()))
        for part in (training, held_out)
    )
    loss = LogisticLoss(ends, base_logit, in_training / rows.weights.sum() / chances, in_held_out)
    start, batches = plan.untrained(inputs, 1, rng), plan.batches(plan.rounds[0], training, chances, rng)
    return train(start, inputs, batches, held_out, loss).network
