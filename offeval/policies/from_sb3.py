"""Stable-Baselines3 models, and their policy networks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Batch, Floats
from offeval.errors import PolicyError, SettingError
from offeval.policies.factored import FactoredPolicy
from offeval.policies.gaussian import GaussianPolicy
from offeval.policies.networks import comes_from, evaluating, in_blocks, shaped, to_numpy
from offeval.policies.outputs import Outputs
from offeval.policies.policy import Policy
from offeval.policies.sb3_files import Agent, read_vec_normalize
from offeval.spaces import Schema


def from_sb3(
    model: Any,
    *,
    greedy: bool | None = None,
    actions: Sequence[Any] | None = None,
    vec_normalize: Any = None,
    trust_code: bool = False,
) -> Policy:
    """By default as random as `predict`; greedy=True is its deterministic=True."""
    agent = model if isinstance(model, Agent) else Agent.of(model)
    if hasattr(agent.network, "lstm_actor"):
        raise PolicyError("A recurrent policy acts on the history. A target must act on the current observation alone.")
    network = _Network(agent.network, _normalizer(agent, vec_normalize, trust_code))
    space = agent.network.action_space
    if greedy is None and getattr(network.actor, "use_sde", False):
        raise SettingError(
            "This model explores with gSDE, whose noise lasts many steps, which a target cannot. Pass greedy=True for "
            "its mean action, or greedy=False for fresh noise at every step (on the command line, ,greedy or ,random)."
        )
    is_random = network.has_distribution and not greedy
    if greedy is False and not is_random and agent.exploration_rate is None:
        raise SettingError(f"{type(agent.network).__name__} has no random form. Leave it greedy, or add epsilon.")
    if isinstance(space, spaces.Discrete):
        outputs = Outputs.numbered(int(space.n), int(space.start)).named(actions)
        if is_random:
            return outputs.weighing(lambda observations: network.part_probs(observations)[0])
        epsilon = 0.0 if greedy else agent.exploration_rate or 0.0
        if epsilon:  # `predict` tosses one coin for a whole batch; here each row has its own
            return outputs.weighing(lambda observations: network.exploring_probs(observations, epsilon))
        return outputs.choosing(network.predict)
    if actions is not None:
        raise SettingError(f"actions= names the actions of a Discrete space, but this model's is {space}.")
    if not is_random:
        return Policy.from_function(lambda observations: network.predict(observations) + getattr(space, "start", 0))
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        return GaussianPolicy(network.moments, low, high, agent.network.squash_output, action_schema=Schema(space))
    return FactoredPolicy(network.part_probs, action_schema=Schema(space))


def _normalizer(agent: Agent, choice: Any, trust_code: bool) -> Any:
    if choice is None and agent.normalizer is None and agent.doubt:
        raise PolicyError(
            f"This model may need its observations normalised: {agent.doubt}. Pass vec_normalize= with the "
            "VecNormalize or its file, or vec_normalize=False if the network takes the log's observations as they are "
            "(on the command line, add ,vec_normalize=FILE or ,vec_normalize=false)."
        )
    if choice is None or choice is False:
        return agent.normalizer if choice is None else None
    normalizer = read_vec_normalize(Path(choice), trust_code) if isinstance(choice, str | PathLike) else choice
    if not comes_from(normalizer, "stable_baselines3", "VecNormalize"):
        raise SettingError(f"vec_normalize must be a VecNormalize, its file or False, not {choice!r:.80}.")
    return normalizer


@dataclass(frozen=True, eq=False)
class _Network:
    policy: Any
    normalizer: Any

    @property
    def actor(self) -> Any:
        return getattr(self.policy, "actor", self.policy)

    @property
    def has_distribution(self) -> bool:
        return hasattr(self.actor, "action_dist")

    def predict(self, observations: Batch) -> Any:
        return self._run(lambda block: self.policy.predict(block, deterministic=True)[0], observations)

    def exploring_probs(self, observations: Batch, epsilon: float) -> Floats:
        count = self.policy.action_space.n
        return (1 - epsilon) * (self.predict(observations)[:, None] == np.arange(count)) + epsilon / count

    def part_probs(self, observations: Batch) -> tuple[Floats, ...]:
        def probs(block: Batch) -> tuple[Floats, ...]:
            distribution = self._distribution(block)
            if isinstance(self.policy.action_space, spaces.MultiBinary):
                return tuple(np.stack([1 - ones, ones], axis=1) for ones in to_numpy(distribution.probs).T)
            parts = distribution if isinstance(distribution, list) else [distribution]
            return tuple(to_numpy(part.probs) for part in parts)

        return self._run(probs, observations)

    def moments(self, observations: Batch) -> tuple[Floats, Floats]:
        def moments(block: Batch) -> tuple[Floats, Floats]:
            normal = self._distribution(block)
            return to_numpy(normal.loc), to_numpy(normal.scale)

        return self._run(moments, observations)

    def _distribution(self, observations: Batch) -> Any:
        """Torch's distribution, before any squashing or clipping."""
        tensors = self.policy.obs_to_tensor(observations)[0]
        if hasattr(self.policy, "get_distribution"):
            wrapper = self.policy.get_distribution(tensors)
        else:
            mean, log_std, extras = self.actor.get_action_dist_params(tensors)
            wrapper = self.actor.action_dist.proba_distribution(mean, log_std, **extras)
        return getattr(wrapper, "distributions", None) or wrapper.distribution  # sb3-contrib uses the plural

    def _run(self, function: Callable[[Batch], Batch], observations: Batch) -> Any:
        def prepared(block: Batch) -> Batch:
            block = _fitted(block, self.policy.observation_space)
            return block if self.normalizer is None else self.normalizer.normalize_obs(block)

        with evaluating([self.policy]):
            return in_blocks(lambda block: function(prepared(block)), observations)


def _fitted(observations: Batch, space: Any) -> Batch:
    """Observations as the network's own space has them, with categories counted from 0."""
    if isinstance(space, spaces.Dict):
        if not isinstance(observations, Mapping) or not observations.keys() >= space.spaces.keys():
            raise PolicyError(f"The model takes observations with the keys {list(space.spaces)}, which the log lacks.")
        return {key: _fitted(observations[key], part) for key, part in space.items()}
    if isinstance(observations, np.ndarray) and observations.ndim == 4 and len(space.shape) == 3:
        return observations  # images: the library puts the channels first, and checks the shape
    observations = shaped(observations, space.shape)
    if isinstance(space, spaces.Box):
        return observations
    return Schema(space).encode(observations).reshape(observations.shape)
