"""d3rlpy algorithms and their `.d3` files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offeval.arrays import Batch, Floats
from offeval.errors import PolicyError, SettingError, import_extra
from offeval.policies.gaussian import GaussianPolicy
from offeval.policies.networks import ROW_CELLS, comes_from, drawing_from, evaluating, in_blocks, shaped, to_numpy
from offeval.policies.outputs import Outputs
from offeval.policies.policy import Policy
from offeval.policies.uniform import UniformPolicy
from offeval.policies.unpickling import load_weights, unpickle
from offeval.spaces import Schema, batch_length

SEARCHING = ("BCQImpl", "BEARImpl", "CRRImpl")
"""These pick the best of some random candidates, so even their `predict` is random."""
CLIPPED = ("IQLImpl", "AWACImpl", "CRRImpl")
CATEGORICAL = {"DiscreteSACImpl": "policy", "DiscreteBCImpl": "imitator"}
"""The module that gives the distribution."""


def from_d3rlpy(algorithm: Any, *, greedy: bool | None = None, actions: Sequence[Any] | None = None) -> Policy:
    """By default `predict`; with greedy=False, the distribution that the algorithm learnt."""
    if not comes_from(algorithm, "d3rlpy", "QLearningAlgoBase"):
        raise PolicyError(
            f"A d3rlpy {type(algorithm).__name__} does not act on the current observation alone, as a target must. "
            "Pass an algorithm such as DQN, CQL or IQL, made by its config's create()."
        )
    model = _Model(algorithm)
    is_discrete = algorithm.get_action_type().name == "DISCRETE"
    if actions is not None and not is_discrete:
        raise SettingError("actions= names discrete actions, but this algorithm's are continuous.")
    if any(comes_from(algorithm, "d3rlpy", name) for name in ("RandomPolicy", "DiscreteRandomPolicy")):
        return _random_policy(model, is_discrete, actions)
    if algorithm.impl is None:
        raise PolicyError("This d3rlpy algorithm has no networks yet. Fit it, or call build_with_dataset.")
    if is_discrete:
        outputs = Outputs.numbered(algorithm.action_size).named(actions)
        if greedy is not False:
            return outputs.choosing(model.predict)
        if model.is_one_of(*CATEGORICAL):
            return outputs.weighing(model.probs)
    elif greedy is not False:
        return Policy.from_sampler(model.search) if model.is_one_of(*SEARCHING) else Policy.from_function(model.predict)
    elif model.is_one_of(*CLIPPED):
        return GaussianPolicy(model.clipped_moments, *model.bounds(algorithm.action_size), is_squashed=False)
    elif model.is_one_of("SACImpl"):
        return GaussianPolicy(model.squashed_moments, *model.bounds(algorithm.action_size), is_squashed=True)
    elif model.is_one_of("BCQImpl"):
        return Policy.from_sampler(model.search)
    raise SettingError(f"{type(algorithm).__name__} has no random form. Leave it greedy, or add epsilon.")


def read_d3(path: Path, trust_code: bool) -> Any:
    """The algorithm, on the CPU. Unlike d3rlpy's own loader, this runs nothing that the file names."""
    saved = unpickle(path.read_bytes(), trust_code)
    weights = load_weights(saved["torch"], trust_code)
    import_extra("d3rlpy", "d3rlpy")
    from d3rlpy.base import LearnableConfigWithShape

    with drawing_from(np.random.default_rng(0)):  # building networks draws their first weights
        algorithm: Any = LearnableConfigWithShape.deserialize(saved["config"]).create("cpu:0")
    for name, module in algorithm.impl.modules.get_torch_modules().items():
        module.load_state_dict(weights[name])
    return algorithm


def _random_policy(model: "_Model", is_discrete: bool, actions: Sequence[Any] | None) -> Policy:
    size, config = model.algorithm._action_size, model.algorithm.config  # action_size needs networks
    if is_discrete:
        outputs = Outputs.numbered(size).named(actions)
        return outputs.weighing(lambda batch: np.full((batch_length(batch), size), 1 / size))
    low, high = model.bounds(size)
    if config.distribution == "uniform":
        return UniformPolicy((low, high), action_schema=Schema(spaces.Box(low, high, dtype=np.float64)))

    def moments(batch: Batch) -> tuple[Floats, Floats]:
        ones = np.ones((batch_length(batch), 1))
        return ones * (low + high) / 2, ones * config.normal_std * (high - low) / 2

    return GaussianPolicy(moments, low, high, is_squashed=False)


@dataclass(frozen=True, eq=False)
class _Model:
    algorithm: Any

    def is_one_of(self, *implementations: str) -> bool:
        return any(comes_from(self.algorithm.impl, "d3rlpy", name) for name in implementations)

    def bounds(self, size: int) -> tuple[Floats, Floats]:
        """What the network's -1 and +1 are in the env's units."""
        units, scaler = np.array([[-1.0], [1.0]]).repeat(size, axis=1), self.algorithm.action_scaler
        low, high = units if scaler is None else scaler.reverse_transform_numpy(units)
        return low, high

    def predict(self, observations: Batch) -> NDArray[Any]:
        return self._run(self.algorithm.predict, observations)

    def search(self, observations: Batch, rng: np.random.Generator) -> Floats:
        with drawing_from(rng, self.algorithm.impl.device):
            return self._run(self.algorithm.predict, observations, self.algorithm.config.n_action_samples)

    def probs(self, observations: Batch) -> Floats:
        name = next(name for kind, name in CATEGORICAL.items() if self.is_one_of(kind))
        network = getattr(self.algorithm.impl.modules, name)
        return self._run(lambda block: to_numpy(network(self._scaled(block)).probs), observations)

    def squashed_moments(self, observations: Batch) -> tuple[Floats, Floats]:
        def moments(block: Batch) -> tuple[Floats, Floats]:
            output = self.algorithm.impl.modules.policy(self._scaled(block))
            return to_numpy(output.mu), to_numpy(output.logstd.exp().expand_as(output.mu))

        return self._run(moments, observations)

    def clipped_moments(self, observations: Batch) -> tuple[Floats, Floats]:
        mean, std = self.squashed_moments(observations)
        low, high = self.bounds(mean.shape[1])
        return low + (np.tanh(mean) + 1) * (high - low) / 2, std * (high - low) / 2

    def _run(self, function: Callable[[Batch], Batch], observations: Batch, candidates: int = 1) -> Any:
        with evaluating(self.algorithm.impl.modules.get_torch_modules().values()):
            return in_blocks(lambda block: function(self._shaped(block)), observations, cells=ROW_CELLS * candidates)

    def _shaped(self, observations: Batch) -> NDArray[Any] | list[NDArray[Any]]:
        shape = self.algorithm.observation_shape
        if np.ndim(shape[0]) == 0:
            return shaped(observations, tuple(shape))
        if not isinstance(observations, tuple) or len(observations) != len(shape):
            raise PolicyError(f"The model takes tuples of shapes {shape}. Declare a Tuple observation space to match.")
        return [shaped(part, tuple(part_shape)) for part, part_shape in zip(observations, shape, strict=True)]

    def _scaled(self, observations: Batch) -> Any:
        """The input as `predict` prepares it; the networks themselves know nothing of the scaler."""
        from d3rlpy.torch_utility import convert_to_torch_recursively

        tensors = convert_to_torch_recursively(observations, self.algorithm.impl.device)
        scaler = self.algorithm.observation_scaler
        return tensors if scaler is None else scaler.transform(tensors)
