"""Stable-Baselines3's model zips and VecNormalize files, read without running their code."""

import base64
import importlib
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.errors import PolicyError, import_extra
from offeval.policies.networks import comes_from, drawing_from
from offeval.policies.sb3_normalizing import LAST_OBSERVATIONS, doubt_from_fields, doubt_from_folder
from offeval.policies.unpickling import Ignored, load_weights, unpickle

MAX_MEMBER_BYTES = 2**32
SPACES = ("Box", "Dict", "Discrete", "MultiBinary", "MultiDiscrete")
NORMALIZER_NAMES = {
    ("stable_baselines3.common.vec_env.vec_normalize", "VecNormalize"),
    ("stable_baselines3.common.running_mean_std", "RunningMeanStd"),
}
NOT_NEEDED = ("numpy.random.", "gym.utils.seeding", "torch.optim.", "stable_baselines3.common.sb2_compat.")
"""Modules of random generators and optimisers."""
TRAINING_OPTIONS = ("device", "optimizer_class", "optimizer_kwargs")


@dataclass(frozen=True, eq=False)
class Agent:
    """What acting needs of a model."""

    network: Any
    exploration_rate: float | None = None
    """Only DQN and its kin have one."""
    normalizer: Any = None
    doubt: str = ""
    """Why the model may need statistics that it does not hold."""

    @staticmethod
    def of(model: Any) -> "Agent":
        if comes_from(model, "stable_baselines3", "BasePolicy"):
            return Agent(model)
        if not comes_from(model, "stable_baselines3", "BaseAlgorithm"):
            raise PolicyError(f"A {type(model).__name__} is neither a Stable-Baselines3 model nor its policy.")
        is_in_its_env = model.env is not None and model._last_obs is not None  # a change of env clears that
        doubt = "" if is_in_its_env else doubt_from_fields(vars(model), model.observation_space)
        return Agent(model.policy, getattr(model, "exploration_rate", None), model.get_vec_normalize_env(), doubt)


def read_zip(path: Path, trust_code: bool) -> Agent:
    """Only the fields that define the network are unpickled; schedules and buffers, which hold code, never are."""
    with zipfile.ZipFile(path) as archive:
        if not {"data", "policy.pth"} <= set(archive.namelist()):
            raise PolicyError("It is no Stable-Baselines3 model, which holds data and policy.pth.")
        if max(member.file_size for member in archive.infolist()) > MAX_MEMBER_BYTES:
            raise PolicyError(f"A part of it unpacks to more than {MAX_MEMBER_BYTES >> 30} GiB, which is the limit.")
        fields, weights = json.loads(archive.read("data")), load_weights(archive.read("policy.pth"), trust_code)
    import_extra("stable_baselines3", "sb3")

    def field(name: str) -> Any:
        value = fields[name]
        is_pickled = isinstance(value, dict) and ":serialized:" in value
        return unpickle(base64.b64decode(value[":serialized:"]), trust_code, _harmless) if is_pickled else value

    options = {name: value for name, value in field("policy_kwargs").items() if name not in TRAINING_OPTIONS}
    if fields.get("use_sde"):
        options["use_sde"] = True
    observation_space = field("observation_space")
    observation_space.seed(0)  # its own generator was not unpickled, and image networks draw from it to find sizes
    with drawing_from(np.random.default_rng(0)):  # building networks draws their first weights
        network = field("policy_class")(observation_space, field("action_space"), _no_learning, **options)
    network.load_state_dict(weights)
    rate = float(field("exploration_rate")) if "exploration_rate" in fields else None
    last = {name: field(name) for name in LAST_OBSERVATIONS if name in fields}
    doubt = doubt_from_fields(fields | last, observation_space)
    return Agent(network, rate, None, doubt or ("" if fields.get("num_timesteps") else doubt_from_folder(path)))


def read_vec_normalize(path: Path, trust_code: bool) -> Any:
    try:
        return unpickle(path.read_bytes(), trust_code, _harmless)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise PolicyError(f"The VecNormalize file {path} cannot be read. {error}") from error


def _no_learning(progress: float) -> float:
    return 0.0


def _harmless(module: str, name: str) -> Any:
    """The libraries' own spaces, statistics, policies and layers: classes that only hold or compute numbers."""
    if module.startswith(("gym.spaces.", "gymnasium.spaces.")) and name in SPACES:
        return getattr(spaces, name)
    if module.startswith(NOT_NEEDED):
        return Ignored
    if (module, name) in NORMALIZER_NAMES:
        return getattr(importlib.import_module(module), name)
    package, _, rest = module.partition(".")
    is_network = package in ("stable_baselines3", "sb3_contrib") and rest.endswith((".policies", ".torch_layers"))
    if is_network or module == "torch.nn.modules.activation":
        import torch

        found = getattr(importlib.import_module(module), name, None)
        return found if isinstance(found, type) and issubclass(found, torch.nn.Module) else None
    return None
