"""Training a network for as long as held-out rows show that it helps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from offeval.arrays import Floats, Ints
from offeval.model.network import Network

if TYPE_CHECKING:
    from torch import Tensor

RATE = 0.02
CHECKS = (0.025, 0.05, 0.1, 0.17, 0.25, 0.35, 0.5, 0.75, 1.0)
"""The shares of a run after which the held-out error is measured."""
EARLY = 0.25
OVERFIT = 1.03
HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 4096


@dataclass(frozen=True, eq=False)
class Trained:
    network: Network
    early: Network
    """The same network a quarter of the way through."""
    is_limited_by_data: bool


def split_rows(rows: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Rows to train on, and rows to hold out."""
    shuffled, count = rng.permutation(rows), min(MOST_HELD_OUT, int(np.ceil(HELD_OUT_SHARE * len(rows))))
    return shuffled[count:], shuffled[:count]


def train(
    start: Network,
    inputs: Floats,
    batches: Ints,
    loss: Callable[["Tensor", "Tensor"], "Tensor"],
    held_out_error: Callable[[Network], float],
) -> Trained:
    """Where the network starts to memorise, it is trained again with a schedule that ends in time."""
    checks = {max(1, round(share * len(batches))): share for share in CHECKS}
    errors: dict[int, float] = {}
    early = start
    for step, network in enumerate(start.training(inputs, batches, loss, RATE), start=1):
        if step not in checks:
            continue
        errors[step] = held_out_error(network)
        if checks[step] <= EARLY:
            early = Network(tuple(layer.copy() for layer in network.layers))
        recent = list(errors.values())[-(1 if step == len(batches) else 3) :]
        if not min(recent) <= OVERFIT * min(errors.values()):
            *_, shorter = start.training(
                inputs, batches[: round(1.3 * min(errors, key=errors.__getitem__))], loss, RATE
            )
            if step < len(batches) or not held_out_error(shorter) > errors[step]:
                return Trained(shorter, shorter, is_limited_by_data=True)
    return Trained(network, early, is_limited_by_data=False)
