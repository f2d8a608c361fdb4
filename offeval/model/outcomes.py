"""What a step leads to, laid out as a network's outputs: real columns, then columns of few values."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from offeval.arrays import Bools, Encoded, Floats, Ints, draw_columns
from offeval.data.rows import Transitions
from offeval.functions.embedding import Embedding

LOG_SPREADS = (-6.0, 3.0)
RANGE_MARGIN = 0.1
ROWS_ON_A_STOP = 10


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the model says of each row."""

    real: Floats
    """The mean of the next state's real columns."""
    offsets: Floats
    """What the network added to the linear fit, in units of the scales."""
    spreads: Floats
    logits: list[Floats]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The network adds to a linear fit of each real column's change."""

    real: Ints
    discrete: Ints
    values: tuple[Ints, ...]
    linear: Floats
    scales: Floats
    nonlinearity: Floats
    """Each scale as a share of the spread of its column's change."""
    low: Floats
    high: Floats
    is_whole: Bools

    @staticmethod
    def fit(inputs: Floats, rows: Transitions, embedding: Embedding) -> "Outcomes":
        real = np.setdiff1d(embedding.quantities, embedding.categorical)
        logged = np.vstack([rows.states[:, real], rows.next_states[:, real]]).astype(np.float64)
        changes, design = _changes(rows, real), np.pad(inputs, ((0, 0), (0, 1)), constant_values=1).astype(np.float64)
        linear = np.linalg.solve(design.T @ design + 1e-4 * np.eye(design.shape[1]), design.T @ changes)
        spreads = changes.std(axis=0) + 1e-6 * np.abs(changes).max(axis=0) + 1e-30
        # A column that the linear fit explains down to rounding has nothing left to teach the network.
        nonlinearity = np.maximum((changes - design @ linear).std(axis=0) / spreads, 1e-3)
        low, high = _reachable_range(logged)
        is_whole = (logged % 1 == 0).all(axis=0)
        discrete, values = embedding.categorical, embedding.categories
        return Outcomes(real, discrete, values, linear, nonlinearity * spreads, nonlinearity, low, high, is_whole)

    @property
    def cuts(self) -> list[int]:
        """Where the outputs divide into offsets, log spreads and each discrete column's logits; last, their number."""
        return np.cumsum([len(self.scales)] * 2 + [len(values) for values in self.values]).tolist()

    def offsets(self, inputs: Floats, rows: Transitions) -> Floats:
        """The offsets that would predict these rows exactly."""
        return ((_changes(rows, self.real) - self._linear_part(inputs)) / self.scales).astype(np.float32, order="C")

    def classes(self, rows: Transitions) -> Ints:
        """(discrete columns, rows): the place of each next value among its column's values."""
        pairs = zip(self.discrete, self.values, strict=True)
        places = [(rows.next_states[:, column, None] == values).argmax(axis=1) for column, values in pairs]
        return np.array(places, np.int64).reshape(-1, len(rows))

    def read(self, outputs: Floats, inputs: Floats, states: Encoded) -> Prediction:
        offsets, log_spreads, *logits = np.split(outputs, self.cuts[:-1], axis=1)
        changes = offsets * self.scales + self._linear_part(inputs)
        return Prediction(states[:, self.real] + changes, offsets, np.exp(log_spreads.clip(*LOG_SPREADS)), logits)

    def next_states(self, prediction: Prediction, noise: Floats, rng: np.random.Generator) -> Encoded:
        real = (prediction.real + self.scales * noise).clip(self.low, self.high)
        states = np.empty((len(real), len(self.real) + len(self.discrete)))
        states[:, self.real] = np.where(self.is_whole, real.round(), real) if self.is_whole.any() else real
        for column, values, logits in zip(self.discrete, self.values, prediction.logits, strict=True):
            states[:, column] = values[draw_columns(special.softmax(logits, axis=1), rng)]
        return states

    def _linear_part(self, inputs: Floats) -> Floats:
        return inputs @ self.linear[:-1] + self.linear[-1]


def _changes(rows: Transitions, real: Ints) -> Floats:
    return rows.next_states[:, real].astype(np.float64) - rows.states[:, real]


def _reachable_range(values: Floats) -> tuple[Floats, Floats]:
    """The logged range with a margin; but a bound on which many rows lie is a real stop, and gets none."""
    low, high = values.min(axis=0), values.max(axis=0)
    below, above = (RANGE_MARGIN * (high - low) * ((values == end).sum(axis=0) < ROWS_ON_A_STOP) for end in (low, high))
    return low - below, high + above
