"""What policy improvement asks of a source of values."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from offeval.arrays import Batch, Floats
from offeval.functions import FittedFunction
from offeval.improvement.support import Support
from offeval.inference import Difference, Scores
from offeval.policies import Policy
from offeval.policies.networks import comes_from, to_numpy
from offeval.spaces import leaves, map_leaves

ROUNDING = 1e-9
"""A gain below this share of the value is none."""
ACTION_DRAWS = 64
"""For each state, where v is asked of a policy that only samples."""


class Oracle(Protocol):
    """The values of one policy. A class that names this one as its base inherits `q`, `v` and `advantage`."""

    @property
    def policy(self) -> Policy:
        """The policy, told its spaces."""

    @property
    def gamma(self) -> float: ...

    @property
    def scores(self) -> Scores:
        """The policy's value, in a form that gives paired differences."""

    @property
    def q_function(self) -> FittedFunction: ...

    @property
    def support(self) -> Support:
        """Where `q_function` can be relied on."""

    @property
    def noise(self) -> float:
        """The standard deviation of one logged backup."""

    def about(self, policy: Any) -> "Oracle":
        """The oracle of another policy, from the same source."""

    def policy_advantage(self, candidate: Any) -> Difference:
        """The candidate's mean advantage under this policy's discounted occupancy of states.

        Over 1 − γ, it is the slope of the value as the candidate is mixed in.
        """

    def q(self, observations: Batch, actions: Batch) -> Any:
        """One number for each pair: a tensor where the observations are tensors, else an array."""
        return on_arrays(self.q_function, observations, actions)

    def v(self, observations: Batch) -> Any:
        """q averaged over the policy's actions."""

        def values(batch: Batch) -> Floats:
            states = self.q_function.observation_schema.encode(batch)
            if not len(states):
                return np.zeros(0)
            choices = self.policy.weighted_actions(states, np.random.default_rng(0), ACTION_DRAWS)
            masks = self.support.ever_allowed
            if masks is not None and self.support.is_exact and masks.shape[1] == self.support.action_schema.size:
                choices = choices.allowed_by(masks[self.support.cells.find(states)], self.support.action_schema)
            return self.q_function.function.average(states, choices)[:, 0]

        return on_arrays(values, observations)

    def advantage(self, observations: Batch, actions: Batch) -> Any:
        return self.q(observations, actions) - self.v(observations)


def on_arrays(function: Callable[..., Floats], *batches: Batch) -> Any:
    """Call a NumPy function on arrays or tensors. Tensors get a tensor back, on their device and with no gradient."""
    tensors: list[Any] = [leaf for leaf in leaves(batches) if comes_from(leaf, "torch", "Tensor")]
    if not tensors:
        return function(*batches)
    import torch

    arrays = map_leaves(lambda leaf: to_numpy(leaf) if torch.is_tensor(leaf) else leaf, batches)
    dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), torch.get_default_dtype())
    return torch.tensor(function(*arrays), dtype=dtype, device=tensors[0].device)
