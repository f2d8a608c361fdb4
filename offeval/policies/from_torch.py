"""Torch modules. What their output means is read off it where that is certain, and asked for where it is not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offeval.arrays import Batch, Floats, Ints
from offeval.errors import PolicyError, SettingError
from offeval.policies.answers import SUM_TOLERANCE
from offeval.policies.callables import SamplerPolicy
from offeval.policies.delegate import Delegate
from offeval.policies.networks import to_numpy
from offeval.policies.outputs import Outputs
from offeval.policies.policy import Policy
from offeval.policies.torch_network import TorchNetwork
from offeval.spaces import Schema, take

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
    return Delegate(lambda told, batch: _Reading(module, greedy, outputs, actions, told.action_schema).policy(batch))


@dataclass(frozen=True, eq=False)
class _Reading:
    """A module shows what it returns only when called, so one row is run to find the kind of policy that it is."""

    module: Any
    greedy: bool | None
    meaning: str | None
    labels: Sequence[Any] | None
    action_schema: Schema | None

    def policy(self, observations: Batch) -> Policy:
        network = TorchNetwork(self.module)
        output, draws = network.probe(take(observations, slice(1)))
        if hasattr(output, "log_prob"):
            return self._of_distribution(network, output)
        if hasattr(output, "is_floating_point"):
            return self._of_tensor(network, to_numpy(output), draws)
        raise PolicyError(
            f"The module returns a {type(output).__name__}, not a tensor or a torch distribution. Wrap it in a "
            "module that returns only the policy's part, such as Normal(mean, std)."
        )

    def _of_distribution(self, network: TorchNetwork, output: Any) -> Policy:
        from torch.distributions import Bernoulli, Categorical, OneHotCategorical

        if output.batch_shape.numel() == 1 and isinstance(output, Categorical | OneHotCategorical | Bernoulli):
            count = 2 if isinstance(output, Bernoulli) else output.probs.shape[-1]
            return self._of_scores(network.listed_probs, count, "probs")
        if self.greedy:
            return Policy.from_function(network.mode)
        return SamplerPolicy(network.sample, network.log_prob, network.several)

    def _of_tensor(self, network: TorchNetwork, row: Any, draws: bool) -> Policy:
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
            if abs(np.logaddexp.reduce(row.ravel())) <= SUM_TOLERANCE:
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
                odds = np.exp(values - _best_scores(values)[0])
                return odds / (odds @ np.ones((count, 1)))
            return np.exp(values) if meaning == "log_probs" else values

        def best(observations: Batch) -> Ints:
            return _best_scores(scores(observations))[1]

        outputs = Outputs.numbered(count).named(self.labels)
        return outputs.choosing(best) if self.greedy or meaning == "q_values" else outputs.weighing(probs)


def _best_scores(scores: Floats) -> tuple[Floats, Ints]:
    """Each row's best score as a column, and its place. -inf may rule an action out, but the best must be finite."""
    places = scores.argmax(axis=1)
    best = scores[np.arange(len(scores)), places, None]
    if not np.isfinite(best).all():
        raise PolicyError("The module returned NaN or infinity. Check its weights, and the scale of its input.")
    return best, places
