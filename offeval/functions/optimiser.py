"""Adam on the principal axes of each layer's gradients (SOAP; Vyas et al., 2024).

On those axes a few steps go a long way, which suits both backups and small regression networks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offeval.devices import Array, beside, library_of, on_host

COVARIANCE_MEMORY = 0.97
EARLY_REFRESHES = (1, 4, 10, 20)
LONGEST_ROTATED = 512


@dataclass(frozen=True)
class Pace:
    momentum: float
    power_memory: float
    steps_per_refresh: int


MOVING_TARGETS = Pace(0.5, 0.99, 40)
"""More momentum makes backups overshoot and swing."""
FIXED_TARGETS = Pace(0.9, 0.98, 25)


class RotatedAdam:
    def __init__(self, pace: Pace) -> None:
        self.pace, self.steps = pace, 0
        self.layers: list[_Layer] = []

    def moves(self, gradients: Sequence[Array], rate: float) -> list[Array]:
        """What to add to each layer's matrix of weights and biases, given the loss's gradients in them."""
        self.layers = self.layers or [_Layer(gradient) for gradient in gradients]
        self.steps += 1
        rate *= math.sqrt(1 - self.pace.power_memory**self.steps) / (1 - self.pace.momentum**self.steps)
        moves = []
        for layer, gradient in zip(self.layers, gradients, strict=True):
            if self.steps % 2:
                layer.observe(gradient)
            if self.steps % self.pace.steps_per_refresh == 0 or self.steps in EARLY_REFRESHES:
                layer.refresh()
            moves.append(-rate * layer.direction(gradient, self.pace))
        return moves


class _Layer:
    """The memory of one matrix's gradients. A side that is too long keeps its own axes."""

    def __init__(self, gradient: Array) -> None:
        self.momentum, self.power = (library_of(gradient).zeros_like(gradient) for _ in range(2))
        sizes = {side: size for side, size in enumerate(gradient.shape) if 1 < size <= LONGEST_ROTATED}
        self.covariances = {side: beside(np.zeros((size, size)), gradient) for side, size in sizes.items()}
        self.axes = {side: beside(np.eye(size), gradient) for side, size in sizes.items()}

    def observe(self, gradient: Array) -> None:
        for side, covariance in self.covariances.items():
            vectors = gradient.T if side else gradient
            covariance *= COVARIANCE_MEMORY
            covariance += vectors @ vectors.T

    def refresh(self) -> None:
        axes = {side: _principal_axes(covariance) for side, covariance in self.covariances.items()}
        turns = {side: self.axes[side].T @ axes[side] for side in axes}
        self.momentum = _rotated(self.momentum, turns)
        self.power = _rotated(self.power, {side: turn**2 for side, turn in turns.items()})
        self.axes = axes

    def direction(self, gradient: Array, pace: Pace) -> Array:
        gradient = _rotated(gradient, self.axes)
        self.momentum += (1 - pace.momentum) * (gradient - self.momentum)
        self.power += (1 - pace.power_memory) * (gradient * gradient - self.power)
        direction = self.momentum / library_of(gradient).sqrt(self.power + 1e-24)
        return _rotated(direction, {side: axes.T for side, axes in self.axes.items()})


def _rotated(matrix: Array, axes: dict[int, Array]) -> Array:
    for side, columns in axes.items():
        matrix = matrix @ columns if side else columns.T @ matrix
    return matrix


def _principal_axes(covariance: Array) -> Array:
    matrix = np.nan_to_num(on_host(covariance / (covariance.trace() + 1e-30)))
    # The floor keeps the decomposition from stalling on zeros and denormal numbers.
    return beside(np.linalg.eigh(matrix + 1e-9 * np.eye(len(matrix)))[1], covariance)
