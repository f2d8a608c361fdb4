"""Adam on the principal axes of each layer's gradients (SOAP; Vyas et al., 2024).

On those axes a few steps go a long way, which suits both backups and small regression networks.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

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
    def __init__(self, modules: Sequence[nn.Module], pace: Pace) -> None:
        self.pace = pace
        self.layers = [_Layer(group) for group in _groups(modules)]
        self.parameters = [parameter for layer in self.layers for parameter in layer.parameters]
        self.steps = 0

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = iter(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
        self.steps += 1
        rate *= math.sqrt(1 - self.pace.power_memory**self.steps) / (1 - self.pace.momentum**self.steps)
        for layer in self.layers:
            gradient = torch.cat([next(gradients).reshape(view.shape) for view in layer.views], dim=1)
            if self.steps % 2:
                layer.observe(gradient)
            if self.steps % self.pace.steps_per_refresh == 0 or self.steps in EARLY_REFRESHES:
                layer.refresh()
            layer.descend(gradient, rate, self.pace)


class _Layer:
    """A layer's weights and biases, side by side as one matrix. A side that is too long keeps its own axes."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self.parameters = parameters
        self.views = [parameter.detach().view(_rows(parameter), -1) for parameter in parameters]
        self.widths = [view.shape[1] for view in self.views]
        self.momentum = torch.zeros_like(torch.cat(self.views, dim=1))
        self.power = torch.zeros_like(self.momentum)
        sizes = {side: size for side, size in enumerate(self.momentum.shape) if 1 < size <= LONGEST_ROTATED}
        self.covariances = {side: self.momentum.new_zeros(size, size) for side, size in sizes.items()}
        self.axes = {side: self.momentum.new_ones(size).diag() for side, size in sizes.items()}

    def observe(self, gradient: Tensor) -> None:
        for side, covariance in self.covariances.items():
            vectors = gradient.T if side else gradient
            covariance.addmm_(vectors, vectors.T, beta=COVARIANCE_MEMORY)

    def refresh(self) -> None:
        axes = {side: _principal_axes(covariance) for side, covariance in self.covariances.items()}
        turns = {side: self.axes[side].T @ axes[side] for side in axes}
        self.momentum = _rotated(self.momentum, turns)
        self.power = _rotated(self.power, {side: turn**2 for side, turn in turns.items()})
        self.axes = axes

    def descend(self, gradient: Tensor, rate: float, pace: Pace) -> None:
        gradient = _rotated(gradient, self.axes)
        self.momentum.lerp_(gradient, 1 - pace.momentum)
        self.power.lerp_(gradient * gradient, 1 - pace.power_memory)
        direction = self.momentum * (self.power + 1e-24).rsqrt_()
        direction = _rotated(direction, {side: axes.T for side, axes in self.axes.items()})
        for view, part in zip(self.views, direction.split_with_sizes(self.widths, dim=1), strict=True):
            view.sub_(part, alpha=rate)


def _rotated(matrix: Tensor, axes: dict[int, Tensor]) -> Tensor:
    for side, columns in axes.items():
        matrix = matrix @ columns if side else columns.T @ matrix
    return matrix


def _principal_axes(covariance: Tensor) -> Tensor:
    # The floor keeps the decomposition from stalling on zeros and denormal numbers.
    floor = 1e-9 * covariance.new_ones(len(covariance)).diag()
    return torch.linalg.eigh((covariance / (covariance.trace() + 1e-30)).nan_to_num() + floor)[1]


def _rows(parameter: Tensor) -> int:
    return len(parameter) if parameter.ndim else 1


def _groups(modules: Sequence[nn.Module]) -> Iterator[list[nn.Parameter]]:
    """The trainable parameters that belong to one layer and have as many rows."""
    groups: dict[tuple[str, int], list[nn.Parameter]] = {}
    for name, parameter in nn.ModuleList(modules).named_parameters():
        if parameter.requires_grad:
            groups.setdefault((name.rpartition(".")[0], _rows(parameter)), []).append(parameter)
    return iter(groups.values())
