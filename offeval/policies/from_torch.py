"""Torch modules. What their output means is read off it where that is certain, and asked for where it is not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from offeval.arrays import Batch, Encoded, Floats, Ints
from offeval.errors import PolicyError, SettingError
from offeval.policies.answers import SUM_TOLERANCE, checked_probs
from offeval.policies.networks import drawing_from, evaluating, in_blocks, tensors_of, to_numpy
from offeval.policies.outputs import Outputs
from offeval.policies.policy import Policy
from offeval.policies.weighted import WeightedActions
from offeval.spaces import leaves, map_leaves, take

MEANINGS = ("q_values", "logits", "probs", "actions")
UNKNOWN_MEANING = (
    "Say what the module's output means: pass outputs= to as_policy (on the command line, add ,outputs=...), "
    f"one of {', '.join(MEANINGS)}."
)


def from_torch(
    module: Any, *, greedy: bool | None = None, outputs: str | None = None, actions: Sequence[Any] | None = None
) -> Policy:
    if outputs not in (None, *MEANINGS):
        raise SettingError(f"outputs must be one of {', '.join(MEANINGS)}, not {outputs!r}.")
    if outputs == "q_values" and greedy is False:
        raise SettingError('Q-values have no random form. Add epsilon, or pass outputs="logits" for their softmax.')
    return ModulePolicy(module, greedy, outputs, actions)


@dataclass(frozen=True, eq=False)
class ModulePolicy(Policy):
    """A module shows what it returns only when called, so one row is run to find the kind of policy that it is."""

    module: Any
    greedy: bool | None
    meaning: str | None
    labels: Sequence[Any] | None

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        return self._policy(self._as_batch(observations)).sample(observations, rng)

    def probs(self, observations: Batch) -> Floats:
        return self._policy(self._as_batch(observations)).probs(observations)

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        return self._policy(self._as_batch(observations)).log_prob(observations, actions)

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        return self._policy(self._decode(states[:1])).weighted_actions(states, rng, samples)

    def _policy(self, observations: Batch) -> Policy:
        network = _Network(self.module)
        output, draws = network.probe(take(observations, slice(1)))
        if hasattr(output, "log_prob"):
            policy = self._of_distribution(network, output)
        elif hasattr(output, "is_floating_point"):
            policy = self._of_tensor(network, to_numpy(output), draws)
        else:
            raise PolicyError(
                f"The module returns a {type(output).__name__}, not a tensor or a torch distribution. Wrap it in a "
                "module that returns only the policy's part, such as Normal(mean, std)."
            )
        action_schema = self.action_schema or policy.action_schema
        return replace(policy, observation_schema=self.observation_schema, action_schema=action_schema)

    def _of_distribution(self, network: "_Network", output: Any) -> Policy:
        from torch.distributions import Bernoulli, Categorical, OneHotCategorical

        if output.batch_shape.numel() == 1 and isinstance(output, Categorical | OneHotCategorical | Bernoulli):
            count = 2 if isinstance(output, Bernoulli) else output.probs.shape[-1]
            return self._of_scores(network.listed_probs, count, "probs")
        if self.greedy:
            return Policy.from_function(network.mode)
        return Policy.from_sampler(network.sample, network.log_prob)

    def _of_tensor(self, network: "_Network", row: Any, draws: bool) -> Policy:
        meaning = self.meaning or self._evident_meaning(row)
        if meaning != "actions":
            if draws:
                raise PolicyError("The module's scores are random even in eval mode. Wrap it with Policy.from_sampler.")
            return self._of_scores(lambda batch: network.values(batch).reshape(-1, row.size), row.size, meaning)
        if self.greedy is not None and self.greedy == draws:
            raise SettingError("The module returns actions, so it settles whether they are random. Leave greedy out.")
        if self.labels is None:
            return Policy.from_sampler(network.random_values) if draws else Policy.from_function(network.values)
        if draws or row.dtype.kind == "f":
            raise SettingError("actions= needs a module that returns scores, a distribution or a fixed integer.")
        outputs = Outputs.numbered(len(self.labels)).named(self.labels)
        return outputs.choosing(lambda batch: network.values(batch).ravel())

    def _evident_meaning(self, row: Any) -> str:
        if row.dtype.kind != "f" or (self.action_schema is not None and not self.action_schema.is_finite):
            return "actions"
        if self.action_schema is not None and row.size > 1:
            if row.min() >= 0 and abs(row.sum() - 1) <= SUM_TOLERANCE:
                return "probs"
            if abs(special.logsumexp(row)) <= SUM_TOLERANCE:
                return "log_probs"
            if self.greedy is not None:  # Q-values and logits share their best action, and only logits are random
                return "logits"
        raise PolicyError(f"The module's output {row.ravel()[:8]} can be read in more than one way. {UNKNOWN_MEANING}")

    def _of_scores(self, scores: Callable[[Batch], Floats], count: int, meaning: str) -> Policy:
        if count < 2:
            raise PolicyError(f"With outputs={meaning!r} the module must return one number for each action, not one.")

        def probs(observations: Batch) -> Floats:
            values = scores(observations).astype(float)
            if meaning == "logits":
                return special.softmax(_checked_scores(values), axis=1)
            return checked_probs(np.exp(values) if meaning == "log_probs" else values)

        def best(observations: Batch) -> Ints:
            return _checked_scores(scores(observations)).argmax(axis=1)

        outputs = Outputs.numbered(count).named(self.labels)
        return outputs.choosing(best) if self.greedy or meaning == "q_values" else outputs.weighing(probs)


def _checked_scores(scores: Floats) -> Floats:
    """-inf may rule an action out, but each row needs a finite best score."""
    if not np.isfinite(scores.max(axis=1)).all():
        raise PolicyError("The module returned NaN or infinity. Check its weights, and the scale of its input.")
    return scores


@dataclass(frozen=True, eq=False)
class _Network:
    module: Any

    @property
    def device(self) -> Any:
        return next((tensor.device for tensor in tensors_of(self.module)), "cpu")

    def probe(self, row: Batch) -> tuple[Any, bool]:
        """The output for one row, and whether the module drew random numbers to give it."""
        import torch

        def generator_state() -> Any:
            device = torch.device(self.device)
            return (
                torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
            )

        seen: list[Any] = []

        def keep(output: Any) -> Floats:
            seen.append(output)
            return np.zeros(1)

        with drawing_from(np.random.default_rng(0), self.device):
            before = generator_state()
            self._run(keep, row)
            return seen[0], not torch.equal(before, generator_state())

    def values(self, observations: Batch) -> Any:
        # A module that squeezes its output drops the batch axis of a single row.
        return self._run(lambda output: np.atleast_1d(to_numpy(output)), observations)

    def random_values(self, observations: Batch, rng: np.random.Generator) -> Any:
        with drawing_from(rng, self.device):
            return self.values(observations)

    def listed_probs(self, observations: Batch) -> Floats:
        def probs(output: Any) -> Floats:
            values = to_numpy(output.probs).reshape(output.batch_shape.numel(), -1)
            return np.hstack([1 - values, values]) if values.shape[1] == 1 else values

        return self._run(probs, observations)

    def mode(self, observations: Batch) -> Any:
        def mode(output: Any) -> Any:
            value = getattr(output, "base_dist", output).mode
            for transform in getattr(output, "transforms", ()):  # a squashed Gaussian acts on its squashed mean
                value = transform(value)
            return to_numpy(value)

        return self._run(mode, observations)

    def sample(self, observations: Batch, rng: np.random.Generator) -> Any:
        with drawing_from(rng, self.device):
            return self._run(lambda output: to_numpy(output.sample()), observations)

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        def log_prob(output: Any, taken: Any) -> Floats:
            drawn = output.sample()
            values = drawn.new_tensor(taken).reshape(drawn.shape)
            is_possible = output.support.check(values).reshape(len(taken), -1).all(dim=1)
            values[~is_possible] = drawn[~is_possible]  # torch raises on a value outside the support
            return np.where(
                to_numpy(is_possible), to_numpy(output.log_prob(values)).reshape(len(taken), -1).sum(1), -np.inf
            )

        with drawing_from(np.random.default_rng(0), self.device):
            return self._run(log_prob, observations, np.asarray(actions))

    def _run(self, read: Callable[..., Batch], observations: Batch, *others: Batch) -> Any:
        with evaluating([self.module]):
            return in_blocks(lambda block, *rest: read(self._forward(block), *rest), observations, *others)

    def _forward(self, observations: Batch) -> Any:
        """Integers go in as they are, for embeddings and one-hot codes, unless the module takes only real numbers."""
        import torch

        dtype = next((tensor.dtype for tensor in tensors_of(self.module) if tensor.is_floating_point()), torch.float32)

        def real(array: Any) -> Any:
            return torch.tensor(array.reshape(-1, 1) if array.ndim == 1 else array, dtype=dtype, device=self.device)

        def real_or_code(array: Any) -> Any:
            return torch.tensor(array, dtype=torch.long, device=self.device) if array.dtype.kind == "i" else real(array)

        try:
            return self.module(map_leaves(real_or_code, observations))
        except (IndexError, RuntimeError):
            if not any(array.dtype.kind == "i" for array in leaves(observations)):
                raise
            return self.module(map_leaves(real, observations))
