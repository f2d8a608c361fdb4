"""The next state after a step that does not end the episode."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Encoded, Floats, Ints
from offeval.data.rows import Transitions
from offeval.functions.embedding import Embedding
from offeval.model.fitting import Plan, split_rows, train
from offeval.model.losses import OutcomeLoss
from offeval.model.network import DenseNetwork
from offeval.model.noise import Noise, noise_shares
from offeval.model.outcomes import Outcomes, Prediction

PRECISE_ENOUGH = 0.003
"""Error, as a share of the spread of a column's change, below which training stops."""
MOST_SHOCKS = 60_000
HONEST = 0.95
MOSTLY_NOISE = 0.8
PLENTY_OF_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Dynamics:
    outcomes: Outcomes
    network: DenseNetwork
    noise: Noise
    is_precise: bool
    is_settled: bool
    """Whether another fit would come out much the same: the error is tiny, or it is noise and rows are plenty."""

    @staticmethod
    def fit(
        inputs: Floats, rows: Transitions, embedding: Embedding, chances: Floats, plan: Plan, rng: np.random.Generator
    ) -> "Dynamics":
        """`chances` says how often to draw each row."""
        outcomes = Outcomes.fit(inputs, rows, embedding)
        offsets, classes, columns = outcomes.offsets(inputs, rows), outcomes.classes(rows), len(outcomes.scales)
        training, held_out = split_rows(np.arange(len(rows)), rng)
        network = plan.untrained(inputs, outcomes.cuts[-1], rng)
        loss = OutcomeLoss(offsets, classes, outcomes.cuts[:-1])

        def residuals_of(candidate: DenseNetwork, places: Ints) -> Floats:
            return offsets[places] - candidate(inputs[places])[:, :columns]

        for number, steps in enumerate(plan.rounds):
            trained = train(network, inputs, plan.batches(steps, training, chances, rng), held_out, loss)
            network, earlier = trained.network, network if number else trained.early
            residuals = residuals_of(network, held_out)
            is_precise = residuals.std(axis=0) * outcomes.nonlinearity < PRECISE_ENOUGH
            if trained.is_limited_by_data or (all(is_precise) and not len(classes)):
                break
        shares = noise_shares(residuals, residuals_of(earlier, held_out))
        # More rows show rare jumps better, but training rows serve only if they were not memorised.
        is_honest = _size(residuals_of(network, training[:MOST_SHOCKS])) > HONEST * _size(residuals)
        pool = np.r_[held_out, training[: MOST_SHOCKS * is_honest]]
        spreads = outcomes.read(network(inputs[pool]), inputs[pool], rows.states[pool]).spreads
        noise = Noise.fit(inputs[pool], residuals_of(network, pool), spreads, shares, rng)
        is_settled = all(is_precise | ((shares > MOSTLY_NOISE) & (len(rows) >= PLENTY_OF_ROWS)))
        return Dynamics(outcomes, network, noise, all(is_precise), is_settled)

    def predict(self, inputs: Floats, states: Encoded) -> Prediction:
        return self.outcomes.read(self.network(inputs), inputs, states)

    def draw(self, inputs: Floats, prediction: Prediction, rng: np.random.Generator) -> Encoded:
        return self.outcomes.next_states(prediction, self.noise.draw(inputs, prediction.spreads, rng), rng)


def _size(residuals: Floats) -> float:
    return float(np.abs(residuals).sum() / len(residuals))
