"""The model's hand-written gradients, against PyTorch's automatic ones."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from offeval.model.losses import LogisticLoss, OutcomeLoss, SquaredLoss
from offeval.model.network import DenseNetwork
from offeval.model.outcomes import LOG_SPREADS

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(50, 3)).astype(np.float32)
ROWS = RNG.integers(50, size=30)
WANTED, WEIGHTS = RNG.normal(size=(50, 2)), RNG.random(50)
CLASSES = np.array([RNG.integers(3, size=50), RNG.integers(2, size=50)])


def squared(outputs):
    return functional.mse_loss(outputs[:, 0], torch.tensor(WANTED[ROWS, 0]))


def logistic(outputs):
    labels, weights = torch.tensor(CLASSES[1, ROWS]).double(), torch.tensor(WEIGHTS[ROWS])
    return functional.binary_cross_entropy_with_logits(outputs[:, 0] - 1, labels, weights)


def outcome(outputs):
    predicted, log_spreads, *logits = outputs.tensor_split([2, 4, 7], dim=1)
    spreads = log_spreads.clamp(*LOG_SPREADS).exp()
    surprises = -torch.distributions.Normal(predicted, spreads).log_prob(torch.tensor(WANTED[ROWS]))
    of_classes = sum(map(functional.cross_entropy, logits, torch.tensor(CLASSES[:, ROWS])))
    return (surprises * spreads.detach()).sum(dim=1).mean() + of_classes


@pytest.mark.parametrize(
    ("loss", "reference", "outputs"),
    [
        (SquaredLoss(WANTED[:, 0]), squared, 1),
        (LogisticLoss(CLASSES[1] == 1, -1.0, WEIGHTS, WEIGHTS), logistic, 1),
        (OutcomeLoss(WANTED, CLASSES, [2, 4, 7]), outcome, 9),
    ],
)
def test_outputs_and_gradients_are_those_of_autograd(loss, reference, outputs):
    rng = np.random.default_rng(1)
    network = DenseNetwork(tuple(rng.normal(size=size).astype(np.float32) for size in [(4, 6), (7, 5), (6, outputs)]))
    layers = [torch.tensor(layer, dtype=torch.float64, requires_grad=True) for layer in network.layers]
    signal = torch.tensor(INPUTS[ROWS]).double()
    for depth, layer in enumerate(layers):
        signal = (functional.silu(signal) if depth else signal) @ layer[:-1] + layer[-1]
    assert network(INPUTS[ROWS]) == pytest.approx(signal.detach().numpy(), abs=1e-4)
    expected = torch.autograd.grad(reference(signal), layers)
    for own, wanted in zip(network.gradients(INPUTS, ROWS, loss.slopes), expected, strict=True):
        assert own == pytest.approx(wanted.numpy(), abs=1e-4 * float(wanted.abs().max()))
