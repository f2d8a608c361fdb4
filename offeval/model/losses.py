"""What the model's networks are trained on, and what they are judged by on held-out rows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from offeval.arrays import Bools, Floats, Ints
from offeval.model.outcomes import LOG_SPREADS

LEAST_LOGIT = -30


class Loss(Protocol):
    """Both methods take a network's outputs on some rows, and the numbers of those rows."""

    def slopes(self, outputs: Floats, rows: Ints) -> Floats: ...

    def error(self, outputs: Floats, rows: Ints) -> float: ...


@dataclass(frozen=True, eq=False)
class SquaredLoss:
    wanted: Floats

    def slopes(self, outputs: Floats, rows: Ints) -> Floats:
        return 2 * (outputs - self.wanted[rows, None])

    def error(self, outputs: Floats, rows: Ints) -> float:
        return float(np.mean((outputs[:, 0] - self.wanted[rows]) ** 2))


@dataclass(frozen=True, eq=False)
class LogisticLoss:
    labels: Bools
    base_logit: float
    training_weights: Floats
    held_out_weights: Floats

    def slopes(self, outputs: Floats, rows: Ints) -> Floats:
        logits = outputs + self.base_logit
        misses = special.expit(logits) - self.labels[rows, None]
        return self.training_weights[rows, None] * misses * (logits > LEAST_LOGIT)

    def error(self, outputs: Floats, rows: Ints) -> float:
        surprises = np.logaddexp(0, np.where(self.labels[rows], -1, 1) * (outputs[:, 0] + self.base_logit))
        return float(self.held_out_weights[rows] @ surprises)


@dataclass(frozen=True, eq=False)
class OutcomeLoss:
    """The likelihood of the next state: Gaussian in its real columns, and categorical in the others.

    Each Gaussian term is weighted by its spread, so that hard rows are not given up on.
    """

    offsets: Floats
    classes: Ints
    cuts: list[int]

    def slopes(self, outputs: Floats, rows: Ints) -> Floats:
        predicted, log_spreads, *logits = np.split(outputs, self.cuts, axis=1)
        bounded = log_spreads.clip(*LOG_SPREADS)
        spreads = np.exp(bounded)
        standard = (predicted - self.offsets.take(rows, axis=0)) / spreads
        chances = [special.softmax(part, axis=1) for part in logits]
        for part, classes in zip(chances, self.classes, strict=True):
            part[np.arange(len(rows)), classes[rows]] -= 1
        return np.hstack([standard, (1 - standard**2) * spreads * (bounded == log_spreads), *chances])

    def error(self, outputs: Floats, rows: Ints) -> float:
        predicted, _, *logits = np.split(outputs, self.cuts, axis=1)
        surprise = sum(
            -special.log_softmax(part, axis=1)[np.arange(len(rows)), classes[rows]].mean()
            for part, classes in zip(logits, self.classes, strict=True)
        )
        # Squares would hang on a few hard rows.
        return float(np.abs(predicted - self.offsets[rows]).mean(axis=0).sum() + surprise)
