"""The next state and the reward of a step that does not end the episode."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from offeval.arrays import Bools, Encoded, Floats, Ints, draw_columns
from offeval.data.rows import Transitions
from offeval.functions.embedding import Embedding
from offeval.model.fitting import Trained, split_rows, train
from offeval.model.network import Network

if TYPE_CHECKING:
    from torch import Tensor

LOG_SPREADS = (-6.0, 3.0)
RANGE_MARGIN = 0.1
MISFIT_RATIO = 0.45
"""Error that is only misfit falls to this share of its square, or lower, over the last three quarters of training."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the network says of each row. The reward follows the real columns, as one more."""

    means: Floats
    spreads: Floats
    logits: list[Floats]


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A linear fit plus a network for the change in each real column, and a softmax for each column of few values.

    Noise is resampled from held-out residuals, whole rows at a time, so that it keeps its jumps and correlations.
    """

    network: Network
    real: Ints
    discrete: Ints
    values: tuple[Ints, ...]
    linear: Floats
    scales: Floats
    low: Floats
    high: Floats
    is_whole: Bools
    shocks: Floats
    """Held-out residuals, in units of their predicted spread."""
    noise_shares: Floats
    """For each real column, the share of the residual variance that is noise, and not the network's own misfit."""
    noise_floors: Floats

    @staticmethod
    def fit(
        inputs: Floats, rows: Transitions, embedding: Embedding, chances: Floats, plan: "Plan", rng: np.random.Generator
    ) -> "Dynamics":
        real = np.setdiff1d(embedding.quantities, embedding.categorical)
        outcomes = np.column_stack([rows.next_states[:, real], rows.rewards]).astype(np.float64)
        changes = outcomes - np.pad(rows.states[:, real], ((0, 0), (0, 1)))
        design = np.pad(inputs, ((0, 0), (0, 1)), constant_values=1).astype(np.float64)
        linear = np.linalg.solve(design.T @ design + 1e-4 * np.eye(design.shape[1]), design.T @ changes)
        residuals = changes - design @ linear
        # A column that the linear fit explains down to rounding has nothing left to teach the network.
        scales = np.maximum(residuals.std(axis=0), 1e-3 * changes.std(axis=0)) + 1e-30
        low, high = _reachable_range(np.vstack([outcomes, outcomes - changes * (np.arange(len(real) + 1) < len(real))]))
        sizes = [inputs.shape[1], *plan.widths, 2 * len(scales) + sum(map(len, embedding.categories))]
        nothing = np.zeros(0)
        untrained = Dynamics(
            Network.random(sizes, rng),
            real,
            embedding.categorical,
            embedding.categories,
            linear,
            scales,
            low,
            high,
            (outcomes[:, :-1] % 1 == 0).all(axis=0),
            nothing,
            nothing,
            nothing,
        )
        targets = (residuals / scales).astype(np.float32)
        training, held_out = split_rows(np.arange(len(rows)), rng)
        batches = rng.choice(training, (plan.steps, plan.batch), p=chances[training] / chances[training].sum())
        trained = untrained._train(inputs, targets, untrained._classes(rows.next_states), batches, held_out)
        return replace(untrained, network=trained.network)._with_noise(trained, inputs[held_out], targets[held_out])

    def predict(self, inputs: Floats, states: Encoded) -> Prediction:
        offsets, log_spreads, *logits = np.split(self.network(inputs), self._cuts, axis=1)
        means = offsets * self.scales + inputs @ self.linear[:-1] + self.linear[-1]
        means[:, :-1] += states[:, self.real]
        return Prediction(means, np.exp(log_spreads[:, :-1].clip(*LOG_SPREADS)), logits)

    def rewards(self, prediction: Prediction) -> Floats:
        return prediction.means[:, -1].clip(self.low[-1], self.high[-1])

    def draw(self, prediction: Prediction, rng: np.random.Generator) -> Encoded:
        spreads, count = prediction.spreads, len(prediction.means)
        # Whatever else it is, the spread that remains even where the network is surest counts as noise.
        variances = (
            self.noise_shares * spreads**2 + (1 - self.noise_shares) * np.minimum(spreads, self.noise_floors) ** 2
        )
        noise = np.sqrt(variances) * self.shocks[rng.integers(len(self.shocks), size=count)]
        real = (prediction.means[:, :-1] + self.scales[:-1] * noise).clip(self.low[:-1], self.high[:-1])
        states = np.empty((count, len(self.real) + len(self.discrete)))
        states[:, self.real] = np.where(self.is_whole, real.round(), real) if self.is_whole.any() else real
        for column, values, logits in zip(self.discrete, self.values, prediction.logits, strict=True):
            states[:, column] = values[draw_columns(special.softmax(logits, axis=1), rng)]
        return states

    @property
    def _cuts(self) -> list[int]:
        return np.cumsum([len(self.scales)] * 2 + [len(values) for values in self.values])[:-1].tolist()

    def _classes(self, states: Encoded) -> Ints:
        classes = np.zeros((len(states), len(self.discrete)), np.int64)
        for place, (column, values) in enumerate(zip(self.discrete, self.values, strict=True)):
            classes[:, place] = (states[:, column, None] == values).argmax(axis=1)
        return classes

    def _train(self, inputs: Floats, targets: Floats, classes: Ints, batches: Ints, held_out: Ints) -> Trained:
        import torch

        real_targets, class_targets, cuts = torch.from_numpy(targets), torch.from_numpy(classes), self._cuts

        def errors(outputs: "Tensor", rows: "Tensor") -> tuple["Tensor", "Tensor", "Tensor | int"]:
            offsets, log_spreads, *logits = outputs.tensor_split(cuts, dim=1)
            wanted = class_targets[rows].T if logits else []
            surprise = sum(map(torch.nn.functional.cross_entropy, logits, wanted))
            return (offsets - real_targets.index_select(0, rows)).square(), log_spreads.clamp(*LOG_SPREADS), surprise

        def loss(outputs: "Tensor", rows: "Tensor") -> "Tensor":
            squares, log_spreads, surprise = errors(outputs, rows)
            # The Gaussian likelihood, with each term weighted by its spread so that hard rows are not given up on.
            terms = (squares * (-2 * log_spreads).exp() / 2 + log_spreads) * log_spreads.detach().exp()
            return terms.sum() / len(rows) + surprise

        def held_out_error(network: Network) -> float:
            squares, _, surprise = errors(torch.from_numpy(network(inputs[held_out])), torch.from_numpy(held_out))
            return float(squares.mean(dim=0).sum() + surprise)

        return train(self.network, inputs, batches, loss, held_out_error)

    def _with_noise(self, trained: Trained, inputs: Floats, targets: Floats) -> "Dynamics":
        """Noise is the part of the held-out error that more training would not remove."""
        offsets, log_spreads, *_ = np.split(trained.network(inputs), self._cuts, axis=1)
        residuals, spreads = (targets - offsets)[:, :-1], np.exp(log_spreads[:, :-1].clip(*LOG_SPREADS))
        earlier = (targets - trained.early(inputs)[:, : targets.shape[1]])[:, :-1]
        ratios = ((np.abs(residuals).mean(axis=0) + 1e-30) / (np.abs(earlier).mean(axis=0) + 1e-30)) ** 2
        shares = ((ratios - MISFIT_RATIO) / ((1 - MISFIT_RATIO) * ratios)).clip(0, 1)
        shocks = residuals / spreads
        shocks -= np.average(shocks, axis=0, weights=spreads)
        return replace(self, shocks=shocks, noise_shares=shares, noise_floors=np.quantile(spreads, 0.1, axis=0))


@dataclass(frozen=True)
class Plan:
    """How large a network to train, and for how long."""

    widths: tuple[int, ...]
    steps: int
    batch: int


def _reachable_range(values: Floats) -> tuple[Floats, Floats]:
    """The logged range with a margin; but a bound on which many rows lie is a real stop, and gets none."""
    low, high = values.min(axis=0), values.max(axis=0)
    below, above = (RANGE_MARGIN * (high - low) * ((values == bound).sum(axis=0) < 10) for bound in (low, high))
    return low - below, high + above
