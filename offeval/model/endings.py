"""Whether a step ends the episode, and what it then pays."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from offeval.arrays import Bools, Floats
from offeval.data.rows import Transitions
from offeval.model.fitting import split_rows, train
from offeval.model.network import Network

if TYPE_CHECKING:
    from torch import Tensor

WIDTHS = (48, 48)
STEPS = 300
BATCH = 512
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
    classifiers: tuple[Network, ...]
    base_logit: float
    payer: Network | None
    reward_mean: float
    reward_spread: float
    reward_range: tuple[float, float]

    @staticmethod
    def fit(inputs: Floats, predicted: Floats, alive: Floats, rows: Transitions, rng: np.random.Generator) -> "Endings":
        """`predicted` holds the real columns of each row's predicted next state, `alive` those of logged states."""
        ends, paid = rows.terminated, rows.rewards[rows.terminated]
        high, low = _wall(predicted, alive, ends), -_wall(-predicted, -alive, ends)
        inside = np.flatnonzero(((predicted >= low) & (predicted <= high)).all(axis=1))
        rate = np.average(ends[inside], weights=rows.weights[inside]) if len(inside) else 0.0
        endings = Endings(
            low, high, (), float(special.logit(rate)), None, paid.mean(), paid.std(), (paid.min(), paid.max())
        )
        if ends[inside].sum() > 1 and rate < 1:
            count = COMMITTEE if ends[inside].sum() < FEW_ENDINGS else 1
            classifiers = [_classify(inputs[inside], rows[inside], endings.base_logit, rng) for _ in range(count)]
            endings = replace(endings, classifiers=tuple(classifiers))
        if paid.std() > 0 and len(paid) > 1:
            endings = replace(
                endings, payer=_regress(inputs[ends], (paid - paid.mean()) / paid.std(), rows.weights[ends], rng)
            )
        return endings

    def chances(self, inputs: Floats, predicted: Floats) -> Floats:
        logits = self.base_logit + sum(net(inputs)[:, 0] / len(self.classifiers) for net in self.classifiers)
        return np.where(((predicted < self.low) | (predicted > self.high)).any(axis=1), 1, special.expit(logits))

    def rewards(self, inputs: Floats) -> Floats:
        offsets = self.payer(inputs)[:, 0] if self.payer else np.zeros(len(inputs))
        return (self.reward_mean + self.reward_spread * offsets).clip(*self.reward_range)


def _wall(predicted: Floats, alive: Floats, ends: Bools) -> Floats:
    """For each column its largest living value, if far more endings than chance allows head beyond it."""
    edges = alive.max(axis=0)
    is_beyond = predicted > edges
    ended, lived = is_beyond[ends].sum(axis=0), is_beyond[~ends].sum(axis=0)
    by_chance = (lived + 1) * ends.mean() / (1 - ends.mean())
    return np.where((ended >= FEWEST_CROSSINGS) & (ended > lived) & (ended > 10 * by_chance), edges, np.inf)


def _classify(inputs: Floats, rows: Transitions, base_logit: float, rng: np.random.Generator) -> Network:
    """Endings are rare, so they and the steps just before them are drawn more often, and weighted back."""
    import torch

    ends = rows.terminated
    is_close = np.convolve(ends, np.ones(CLOSE_STEPS + 1))[CLOSE_STEPS:] > 0
    chances = 0.5 / len(ends) + 0.2 * ends / ends.sum() + 0.3 * is_close / is_close.sum()
    parts = [split_rows(np.flatnonzero(ends == outcome), rng) for outcome in (True, False)]
    training, held_out = (np.concatenate(part) for part in zip(*parts, strict=True))
    # Holding out takes a larger share of the endings than of the other rows; the weights undo that.
    restored = [
        np.where(ends, ends.sum() / ends[part].sum(), (~ends).sum() / max(1, (~ends[part]).sum()))
        for part in (training, held_out)
    ]
    weights = torch.from_numpy((rows.weights / rows.weights.sum() * restored[0] / chances).astype(np.float32))
    labels = torch.from_numpy(ends.astype(np.float32))

    def loss(outputs: "Tensor", batch: "Tensor") -> "Tensor":
        logits = (outputs[:, 0] + base_logit).clamp(min=-30)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels[batch], weights[batch])

    def held_out_error(network: Network) -> float:
        surprises = np.logaddexp(0, np.where(ends[held_out], -1, 1) * (network(inputs[held_out])[:, 0] + base_logit))
        return float((rows.weights * restored[1])[held_out] @ surprises)

    batches = rng.choice(training, (STEPS, BATCH), p=chances[training] / chances[training].sum())
    return train(Network.random([inputs.shape[1], *WIDTHS, 1], rng), inputs, batches, loss, held_out_error).network


def _regress(inputs: Floats, values: Floats, weights: Floats, rng: np.random.Generator) -> Network:
    import torch

    targets, (training, held_out) = torch.from_numpy(values.astype(np.float32)), split_rows(np.arange(len(values)), rng)
    trained = train(
        Network.random([inputs.shape[1], *WIDTHS, 1], rng),
        inputs,
        rng.choice(training, (STEPS, min(BATCH, len(training)))),
        lambda outputs, batch: (outputs[:, 0] - targets[batch]).square().mean(),
        lambda network: float(np.mean((network(inputs[held_out])[:, 0] - values[held_out]) ** 2)),
    )
    return trained.network.with_exact_means(inputs, 0, values, weights)
