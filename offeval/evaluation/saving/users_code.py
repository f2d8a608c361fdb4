"""Users' callables and policies: left out of a file under a name, and handed back to `load_result` by that name."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from offeval.arrays import Batch, Encoded, Floats
from offeval.errors import SettingError
from offeval.evaluation.saving.catalogue import ROLES, USERS_POLICIES
from offeval.policies import Policy, WeightedActions, as_policy
from offeval.policies.mixture import MixturePolicy
from offeval.policies.tables import TablePolicy
from offeval.policies.uniform import UniformPolicy
from offeval.spaces import Schema

POLICY = "policy"


@dataclass(frozen=True)
class Omission:
    role: str
    """The argument of `load_result` that takes it again."""
    name: str
    """Tells it from others in the same role."""
    kind: str = ""
    """A policy's class. A part of a mixture must not be mistaken for the whole."""


@dataclass(frozen=True, eq=False)
class Missing:
    """Stands in for what was not handed back, and says so when it is used."""

    omission: Omission
    message: str

    def __call__(self, *arguments: Any) -> NoReturn:
        raise SettingError(self.message)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else SettingError(self.message)


@dataclass(frozen=True, eq=False)
class MissingPolicy(Policy):
    missing: Missing

    def sample(self, observations: Batch, rng: np.random.Generator) -> Batch:
        self.missing()

    def probs(self, observations: Batch) -> Floats:
        self.missing()

    def log_prob(self, observations: Batch, actions: Batch) -> Floats:
        self.missing()

    def weighted_actions(self, states: Encoded, rng: np.random.Generator, samples: int) -> WeightedActions:
        self.missing()


def is_foreign(value: object) -> bool:
    return type(value).__module__.partition(".")[0] != "offeval"


def is_users_policy(policy: Policy) -> bool:
    """A user's own mixture, such as an epsilon-greedy model, counts as a whole: that is how the user holds it."""
    if type(policy) is MixturePolicy:
        others = [part for part in policy.parts if not is_users_policy(part)]
        return len(others) < len(policy.parts) and all(isinstance(part, UniformPolicy | TablePolicy) for part in others)
    return is_foreign(policy) or isinstance(policy, (*USERS_POLICIES, MissingPolicy))


def identity(value: Any) -> Hashable:
    """The same for the copies of one policy that `Policy.on` makes."""
    if isinstance(value, tuple):
        return tuple(map(identity, value))
    if not isinstance(value, Policy):
        return id(value)
    parts = [getattr(value, name) for name in value.__dataclass_fields__ if not name.endswith("_schema")]
    return type(value), identity(tuple(parts))


def stand_ins(omissions: Sequence[Omission], given: Mapping[str, Any], source: str) -> list[Any]:
    """For each omission, what the user gave, or else a `Missing`."""
    names: dict[str, list[str]] = {}
    for omission in omissions:
        names.setdefault(omission.role, []).append(omission.name)
    if unknown := given.keys() - names.keys() - {POLICY, *ROLES.values()}:
        takes = f"It takes {', '.join(names)}." if names else "It needs nothing more."
        raise SettingError(f"{source} rests on no {', '.join(sorted(unknown))}. {takes}")
    usage = {role: f"{role}=..." if len(found) == 1 else _by_name(role, found) for role, found in names.items()}
    supplied: dict[str, dict[str, Any]] = {role: {} for role in names}
    for role in given.keys() & names.keys():
        value = given[role]
        if not isinstance(value, Mapping) and len(names[role]) > 1:
            raise SettingError(f"{source} rests on more than one {role}. Pass {usage[role]}.")
        supplied[role] = (
            {str(key): value[key] for key in value} if isinstance(value, Mapping) else {names[role][0]: value}
        )

    def stand_in(omission: Omission) -> Any:
        role, name = omission.role, omission.name
        if name in supplied[role]:
            return supplied[role][name]
        message = f"This prediction rests on your {role} {name!r}, and a saved file holds no code."
        return Missing(omission, f"{message} Load it with load_result({source!r}, {usage[role]}).")

    return [stand_in(omission) for omission in omissions]


def restored_policy(given: Any, omission: Omission, observations: Schema | None, actions: Schema | None) -> Policy:
    policy = MissingPolicy(given) if isinstance(given, Missing) else as_policy(given)
    if isinstance(policy, MixturePolicy):
        # Mixing flattens, so the file may hold the rest of the user's mixture, with its weights.
        parts = [part for part in policy.parts if type(part).__name__ == omission.kind]
        policy = parts[0] if len(parts) == 1 else policy
    if not isinstance(policy, MissingPolicy) and type(policy).__name__ != omission.kind:
        raise SettingError(
            f"The policy {omission.name!r} was a {omission.kind} when it was saved, but this is a "
            f"{type(policy).__name__}. Pass the same policy, made in the same way."
        )
    return policy.on(observations.space, actions.space) if observations and actions else policy


def _by_name(role: str, names: Sequence[str]) -> str:
    return f"{role}={{{', '.join(f'{name!r}: ...' for name in names)}}}"
