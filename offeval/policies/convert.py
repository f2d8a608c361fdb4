"""`as_policy`: from another library's model, or its file, to a `Policy`."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from offeval.errors import PolicyError, SettingError
from offeval.policies.files import read_model
from offeval.policies.from_d3rlpy import from_d3rlpy
from offeval.policies.from_sb3 import from_sb3
from offeval.policies.from_sklearn import from_sklearn
from offeval.policies.from_torch import from_torch
from offeval.policies.networks import comes_from
from offeval.policies.policy import Policy
from offeval.policies.sb3_files import Agent

HOW_TO_WRAP = (
    "Wrap a function of a batch of observations with Policy.from_function if it returns actions, Policy.from_probs "
    "if it returns each action's probability, or Policy.from_sampler if it also takes a random generator."
)


def as_policy(
    model: Any,
    *,
    greedy: bool | None = None,
    epsilon: float = 0.0,
    outputs: str | None = None,
    actions: Sequence[Any] | None = None,
    vec_normalize: Any = None,
    trust_code: bool = False,
) -> Policy:
    """The policy of a d3rlpy, Stable-Baselines3, torch or scikit-learn model, of a table, or of a file that holds one.

    Args:
        greedy: True for the best action, False for the model's distribution; by default what its `predict` does.
        epsilon: the probability of a uniformly drawn action in place of the model's.
        outputs: what a torch module returns: "q_values", "logits", "probs" or "actions".
        actions: the log's label for each of the model's discrete actions, in the model's order.
        vec_normalize: for Stable-Baselines3, a VecNormalize, its file, or False for none; by default the model's own.
        trust_code: allow a file that can only be read by running its code.
    """
    if isinstance(model, str | PathLike):
        model = read_model(Path(model), trust_code)
    adapter = _adapter_for(model, trust_code)
    given = {"greedy": greedy, "outputs": outputs, "actions": actions, "vec_normalize": vec_normalize}
    options = {name: value for name, value in given.items() if value is not None}
    if unused := [name for name in options if name not in inspect.signature(adapter).parameters]:
        raise SettingError(f"{unused[0]} does not apply to a {type(model).__name__}. Leave it out.")
    policy = adapter(model, **options)
    return policy.epsilon_greedy(epsilon) if epsilon else policy


def _adapter_for(model: Any, trust_code: bool) -> Callable[..., Policy]:
    if isinstance(model, Policy):
        return lambda policy: policy
    if isinstance(model, np.ndarray | list) or comes_from(model, "pandas", "DataFrame"):
        return Policy.from_table
    if comes_from(model, "d3rlpy"):
        return from_d3rlpy
    if isinstance(model, Agent) or comes_from(model, "stable_baselines3"):
        return partial(from_sb3, trust_code=trust_code)
    if comes_from(model, "torch", "Module"):
        return from_torch
    if comes_from(model, "sklearn"):
        return from_sklearn
    if isinstance(model, type):
        raise PolicyError(f"{model.__name__} is a class. Pass the trained model itself.")
    if callable(model):
        raise PolicyError(f"A plain function does not say what its answers mean. {HOW_TO_WRAP}")
    raise PolicyError(f"A {type(model).__name__} is not a policy that offeval knows. {HOW_TO_WRAP}")
