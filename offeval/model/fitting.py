"""Training a network for as long as held-out rows show that it helps."""

from dataclasses import dataclass

import numpy as np

from offeval.arrays import Floats, Ints, draw_places
from offeval.devices import CPU
from offeval.model.losses import Loss
from offeval.model.network import DenseNetwork

RATE = 0.02
CHECKS = (0.025, 0.05, 0.1, 0.17, 0.25, 0.35, 0.5, 0.75, 1.0)
"""The shares of a run after which the held-out error is measured."""
EARLY = 0.25
OVERFIT = 1.004
SHORTER_RUN = 1.3
"""Times the steps that did best: a schedule that decays needs more of them to get as far."""
HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 4096


@dataclass(frozen=True)
class Plan:
    """How large a network to train, and the steps of each round. A later round runs only if error remains."""

    widths: tuple[int, ...]
    rounds: tuple[int, ...]
    batch: int
    device: str = CPU

    def untrained(self, inputs: Floats, outputs: int, rng: np.random.Generator) -> DenseNetwork:
        return DenseNetwork.random([inputs.shape[1], *self.widths, outputs], rng, self.device)

    def batches(self, steps: int, rows: Ints, chances: Floats, rng: np.random.Generator) -> Ints:
        """(steps, batch): draws from `rows`, in proportion to their `chances`."""
        batch = min(self.batch, 1 + len(rows) // 3)
        return rows[draw_places(chances[rows], steps * batch, rng)].reshape(steps, batch)


@dataclass(frozen=True, eq=False)
class Trained:
    network: DenseNetwork
    early: DenseNetwork
    """The same network a quarter of the way through."""
    is_limited_by_data: bool


def split_rows(rows: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Rows to train on, and rows to hold out."""
    shuffled, count = rng.permutation(rows), min(MOST_HELD_OUT, int(np.ceil(HELD_OUT_SHARE * len(rows))))
    return shuffled[count:], shuffled[:count]


def train(start: DenseNetwork, inputs: Floats, batches: Ints, held_out: Ints, loss: Loss) -> Trained:
    """Where the network starts to memorise, it is trained again with a schedule that ends in time."""
    checks = {max(1, round(share * len(batches))) for share in CHECKS}
    seen = batches.ravel()[: len(held_out)]
    held_out_errors: dict[int, float] = {}
    seen_errors: dict[int, float] = {}
    snapshots: dict[int, DenseNetwork] = {}

    def error(network: DenseNetwork, rows: Ints) -> float:
        return loss.error(network(inputs[rows]), rows)

    def early(steps: int, network: DenseNetwork) -> DenseNetwork:
        return snapshots.get(max((step for step in snapshots if step <= EARLY * steps + 1), default=0), network)

    for step, network in enumerate(start.training(inputs, batches, loss.slopes, RATE), start=1):
        if step not in checks:
            continue
        held_out_errors[step], seen_errors[step] = error(network, held_out), error(network, seen)
        snapshots[step] = network.copy()
        best = min(held_out_errors, key=held_out_errors.__getitem__)
        recent = min(list(held_out_errors.values())[-1 if step == len(batches) else -3 :])
        if recent > OVERFIT * held_out_errors[best] and seen_errors[step] < seen_errors[best]:
            *_, shorter = start.training(inputs, batches[: round(SHORTER_RUN * best)], loss.slopes, RATE)
            if error(shorter, held_out) < held_out_errors[step]:
                return Trained(shorter, early(best, shorter), is_limited_by_data=True)
    return Trained(network, early(len(batches), network), is_limited_by_data=False)
