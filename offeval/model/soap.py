"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradient statistics.

On small regression networks it reaches a lower error than Adam in a fraction of the steps.
"""

from dataclasses import dataclass

import torch

MOMENTUM = 0.9
SQUARES_MEMORY = 0.98
STATISTICS_MEMORY = 0.97
STEPS_PER_BASIS = 25


@dataclass
class Soap:
    """The optimiser's state for one matrix."""

    weights: torch.Tensor

    def __post_init__(self) -> None:
        self.steps = 0
        self.mean, self.squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.statistics = [self.weights.new_zeros(size, size) for size in self.weights.shape]
        self.bases = [torch.eye(size, device=self.weights.device) for size in self.weights.shape]

    @torch.no_grad()
    def step(self, gradient: torch.Tensor, rate: float) -> None:
        self.steps += 1
        if self.steps % 2:
            self.statistics[0].addmm_(gradient, gradient.T, beta=STATISTICS_MEMORY)
            self.statistics[1].addmm_(gradient.T, gradient, beta=STATISTICS_MEMORY)
        if self.steps in (1, 5, 13) or self.steps % STEPS_PER_BASIS == 0:
            self._turn_bases()
        left, right = self.bases
        rotated = left.T @ gradient @ right
        self.mean.lerp_(rotated, 1 - MOMENTUM)
        self.squares.lerp_(rotated.square_(), 1 - SQUARES_MEMORY)
        debias = (1 - SQUARES_MEMORY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps)
        self.weights.addmm_(left @ (self.mean / self.squares.sqrt().add_(1e-12)), right.T, alpha=-rate * debias)

    def _turn_bases(self) -> None:
        """One step of power iteration keeps each basis near the eigenvectors, and in their order."""
        mean = self.bases[0] @ self.mean @ self.bases[1].T
        for axis, statistics in enumerate(self.statistics):
            basis = self.bases[axis]
            # Scaled, and lifted off zero, so that the factorisation meets no denormal numbers.
            stretched = statistics / (statistics.trace() + 1e-30) @ basis + 1e-7 * basis
            order = (stretched * basis).sum(dim=0).argsort(descending=True)
            self.squares = self.squares.index_select(axis, order)
            self.bases[axis] = torch.linalg.qr(stretched[:, order])[0]
        self.mean = self.bases[0].T @ mean @ self.bases[1]
