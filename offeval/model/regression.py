"""The mean of a reward, as a function of a network's inputs."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats
from offeval.model.fitting import Plan, split_rows, train
from offeval.model.losses import SquaredLoss
from offeval.model.network import DenseNetwork


@dataclass(frozen=True, eq=False)
class Regression:
    """It has a network of its own: in the dynamics' network, noisy columns would crowd the reward out."""

    network: DenseNetwork | None
    mean: float
    spread: float
    bounds: tuple[float, float]

    @staticmethod
    def fit(inputs: Floats, values: Floats, weights: Floats, plan: Plan, rng: np.random.Generator) -> "Regression":
        mean, spread, bounds = float(values.mean()), float(values.std()), (float(values.min()), float(values.max()))
        if bounds[0] == bounds[1]:
            return Regression(None, mean, 0.0, bounds)
        standard, (training, held_out) = (values - mean) / spread, split_rows(np.arange(len(values)), rng)
        start, batches = plan.untrained(inputs, 1, rng), plan.batches(plan.rounds[0], training, weights, rng)
        trained = train(start, inputs, batches, held_out, SquaredLoss(standard))
        return Regression(trained.network.with_exact_means(inputs, standard, weights), mean, spread, bounds)

    def __call__(self, inputs: Floats) -> Floats:
        if self.network is None:
            return np.full(len(inputs), self.mean)
        return (self.mean + self.spread * self.network(inputs)[:, 0].astype(np.float64)).clip(*self.bounds)
