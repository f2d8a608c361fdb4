"""The PyTorch modules behind a neural class, and the passage of arrays through them."""

import copy
import itertools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from offeval.arrays import Floats, slices
from offeval.devices import on_host, tensor_on
from offeval.errors import SettingError

CHANNELS = (16, 32, 32, 32, 32)
SMALLEST_MAP = 6
"""Convolutions halve an image until no side is longer than this."""
CELLS_PER_ROW = 1024
"""Of hidden activations; it sizes the passes so that they stay in the cache."""


class DefaultBody(nn.Module):
    """A perceptron on the state and the action, after a few convolutions where the state is an image.

    Normalised layers keep the function bounded far from the log. Without them, backups often diverge.
    Its layers are made on the meta device, with no weights, so that they draw nothing from torch's generator.
    """

    def __init__(self, state_shape: tuple[int, ...], action_size: int, width: int, layers: int) -> None:
        super().__init__()
        self.encoder, size = _encoder(state_shape, width)
        sizes = [size + action_size, *[width] * layers]
        self.perceptron = nn.Sequential(*(_dense(*pair) for pair in itertools.pairwise(sizes)))

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        return self.perceptron(torch.cat([self.encoder(states), actions], dim=1))


def _dense(inputs: int, outputs: int) -> nn.Module:
    linear = nn.Linear(inputs, outputs, device="meta")
    return nn.Sequential(linear, nn.LayerNorm(outputs, elementwise_affine=False), nn.SiLU())


def _encoder(shape: tuple[int, ...], width: int) -> tuple[nn.Module, int]:
    if len(shape) == 1:
        return nn.Identity(), shape[0]
    encoder, (channels, *sides) = nn.Sequential(), shape
    for more_channels in CHANNELS:
        encoder.extend([nn.Conv2d(channels, more_channels, 3, stride=2, padding=1, device="meta"), nn.SiLU()])
        channels, sides = more_channels, [math.ceil(side / 2) for side in sides]
        if max(sides) <= SMALLEST_MAP:
            break
    return encoder.extend([nn.Flatten(), _dense(channels * math.prod(sides), width)]), width


def random_weights(body: nn.Module, rng: np.random.Generator) -> tuple[Floats, ...]:
    """For the default body: scaled to each layer's number of inputs."""
    layers = [layer for layer in body.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    return tuple(
        rng.normal(0, math.prod(layer.weight.shape[1:]) ** -0.5, parameter.shape).astype(np.float32)
        for layer in layers
        for parameter in layer.parameters()
    )


def private_copy(module: Any) -> nn.Module:
    """In evaluation mode, so that dropout draws nothing and a pair's features do not depend on its batch."""
    if not isinstance(module, nn.Module):
        raise SettingError("This needs the torch.nn.Module that it was fitted with. Give it to load_result as module=.")
    if any(nn.parameter.is_lazy(parameter) for parameter in module.parameters()):
        raise SettingError("The module has lazy layers whose weights are not yet set. Call it once on any batch.")
    return copy.deepcopy(module).float().eval()


def load(body: nn.Module, weights: tuple[Floats, ...]) -> nn.Module:
    try:
        body.load_state_dict(dict(zip(body.state_dict(), map(torch.tensor, weights), strict=True)), assign=True)
    except (RuntimeError, ValueError) as error:
        raise SettingError(f"The module is not the one that these weights were fitted with: {error}") from error
    return body


def weights_of(body: nn.Module) -> tuple[Floats, ...]:
    return tuple(on_host(tensor).copy() for tensor in body.state_dict().values())


def forward(body: nn.Module, states: Floats, actions: Floats, device: str) -> Tensor:
    """(pairs, features)."""
    return body(*(tensor_on(part, device) for part in (states, actions))).reshape(len(states), -1)


@torch.no_grad()
def features(body: nn.Module, states: Floats, actions: Floats, device: str) -> Floats:
    parts = slices(len(states), CELLS_PER_ROW + states[0].size)
    return np.concatenate([on_host(forward(body, states[part], actions[part], device)) for part in parts])


@torch.no_grad()
def feature_count(body: nn.Module, states: Floats, actions: Floats, device: str) -> int:
    call = f"It is called as module(states, actions), here on float tensors of shapes {states.shape}, {actions.shape}"
    try:
        answer = body(*(tensor_on(part, device) for part in (states, actions)))
    except (TypeError, RuntimeError, IndexError) as error:
        raise SettingError(f"The module failed: {error}. {call}.") from error
    if not (isinstance(answer, Tensor) and answer.shape[:1] == (len(states),) and answer.isfinite().all()):
        raise SettingError(f"The module must give one tensor, with a row of finite features for each pair. {call}.")
    return answer[0].numel()
