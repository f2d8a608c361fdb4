"""Steps of the optimiser on PyTorch modules."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from offeval.devices import on_device
from offeval.functions.optimiser import MOVING_TARGETS, RotatedAdam


class Descent:
    """The optimiser sees the parameters of each layer side by side, as one matrix."""

    def __init__(self, modules: Sequence[nn.Module], device: str) -> None:
        layers: dict[tuple[str, int], list[nn.Parameter]] = {}
        for name, parameter in nn.ModuleList(modules).named_parameters():
            if parameter.requires_grad:
                layers.setdefault((name.rpartition(".")[0], _rows(parameter)), []).append(parameter)
        self.parameters = [parameter for layer in layers.values() for parameter in layer]
        self.views = [[parameter.detach().view(rows, -1) for parameter in layer] for (_, rows), layer in layers.items()]
        self.device, self.optimiser = device, RotatedAdam(MOVING_TARGETS)

    def step(self, loss: Tensor, rate: float) -> None:
        parts = iter(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
        gradients = [torch.cat([next(parts).reshape(view.shape) for view in views], dim=1) for views in self.views]
        moves = self.optimiser.moves([on_device(gradient, self.device) for gradient in gradients], rate)
        for views, move in zip(self.views, moves, strict=True):
            widths = [view.shape[1] for view in views]
            for view, part in zip(views, torch.as_tensor(move).split_with_sizes(widths, dim=1), strict=True):
                view.add_(part)


def _rows(parameter: Tensor) -> int:
    return len(parameter) if parameter.ndim else 1
