"""Records to and from JSON values and arrays.

A JSON object is always a tag with its content, as {"tuple": [1, 2]}. Records and arrays stand once in a table, and
are named by their place in it. An entry refers only to earlier ones, so reading needs no recursion and meets no cycle.
"""

import dataclasses
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from scipy import sparse

from offeval.errors import DataError, SettingError
from offeval.evaluation.saving import users_code
from offeval.evaluation.saving.catalogue import CLASSES, ROLES
from offeval.evaluation.saving.users_code import POLICY, Missing, MissingPolicy, Omission
from offeval.functions import FeatureMap, PairFunction
from offeval.policies import Policy
from offeval.spaces.description import describe_space, space_from_description


class UnknownRecordError(DataError):
    """A file names a class or a field that this version lacks."""


class Encoder:
    def __init__(self) -> None:
        self.table: list[Any] = []
        self.arrays: list[NDArray[Any]] = []
        self.omissions: list[Omission] = []
        self._stored_names: dict[type, str] = {cls: name for name, cls in CLASSES.items()}
        # Each value is kept, so that its id cannot pass to another.
        self._references: dict[int, tuple[Any, Any]] = {}
        self._omitted: dict[Hashable, int] = {}

    def encode(self, value: Any, role: str = "function", key: object = POLICY) -> Any:
        """`role` and `key` name any user's code in `value`: by the field that holds it, and by its place in a dict."""
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return {"scalar": [value.dtype.name, self.encode(value.item())]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, list | tuple):
            items = [self.encode(item, role, key) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping) and not (dataclasses.is_dataclass(value) or isinstance(value, spaces.Space)):
            return {"dict": [[self.encode(name), self.encode(item, role, name)] for name, item in value.items()]}
        if id(value) not in self._references:
            self.table.append(self._entry(value, role, key))
            self._references[id(value)] = value, {"entry": len(self.table) - 1}
        return self._references[id(value)][1]

    def _entry(self, value: Any, role: str, key: object) -> Any:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, sparse.csr_array):
            return {"sparse": self.encode([value.data, value.indices, value.indptr, value.shape])}
        if isinstance(value, spaces.Space):
            return {"space": describe_space(value)}
        if isinstance(value, PairFunction) and hasattr(value, "resolved") and (plain := value.resolved()) is not value:
            return self.encode(plain, role, key)
        if isinstance(value, Policy) and users_code.is_users_policy(value):
            schemas = self.encode([value.observation_schema, value.action_schema])
            return {"users policy": [self._omit(value, POLICY, str(key), type(value).__name__), *schemas]}
        if type(value) in self._stored_names:
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
            encoded = {field: self.encode(part, ROLES.get(type(value)) or field, key) for field, part in fields.items()}
            return {"record": [self._stored_names[type(value)], encoded]}
        is_code = callable(value) or isinstance(value, FeatureMap | PairFunction)
        if isinstance(value, Missing) or (is_code and users_code.is_foreign(value)):
            name = "" if isinstance(value, Missing) else getattr(value, "__name__", type(value).__name__)
            return {"users code": self._omit(value, role, name)}
        raise SettingError(f"A {type(value).__name__} cannot be saved without pickle, which offeval does not use.")

    def _omit(self, value: Any, role: str, name: str, kind: str = "") -> int:
        identity = role, users_code.identity(value)
        if identity not in self._omitted:
            taken = {omission.name for omission in self.omissions if omission.role == role}
            omission = Omission(role, f"{name} {len(taken) + 1}" if name in taken else name, kind)
            missing = value.missing if isinstance(value, MissingPolicy) else value
            self.omissions.append(missing.omission if isinstance(missing, Missing) else omission)
            self._omitted[identity] = len(self.omissions) - 1
        return self._omitted[identity]


class Decoder:
    def __init__(
        self, read_array: Callable[[int], NDArray[Any]], omissions: Sequence[Omission], stand_ins: Sequence[Any]
    ) -> None:
        self.table: list[Any] = []
        self._read_array, self._omissions, self._stand_ins = read_array, omissions, stand_ins

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"entry": int(place)}:
                return self.table[place]
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case {"float": str(text)}:
                return float(text)
            case {"scalar": [str(dtype), number]} if np.dtype(dtype).kind in "biuf":
                return np.dtype(dtype).type(self.decode(number))
            case {"array": int(place)}:
                return self._read_array(place)
            case {"sparse": list(parts)}:
                *arrays, shape = self.decode(parts)
                (matrix := sparse.csr_array(tuple(arrays), shape=shape)).check_format()
                return matrix
            case {"space": description}:
                return space_from_description(description)
            case {"record": [str(name), dict(fields)]}:
                return self._record(name, fields)
            case {"users code": int(place)}:
                return self._stand_ins[place]
            case {"users policy": [int(place), *schemas]}:
                return users_code.restored_policy(self._stand_ins[place], self._omissions[place], *self.decode(schemas))
            case dict():
                raise ValueError(f"an entry is of no known kind: {value!r:.60}")
        return value

    def _record(self, name: str, fields: dict[str, Any]) -> Any:
        if name not in CLASSES:
            raise UnknownRecordError(f"a record of kind {name!r:.60}")
        if unknown := fields.keys() - {field.name for field in dataclasses.fields(CLASSES[name])}:
            raise UnknownRecordError(f"a field {min(unknown)!r:.60} in a record of kind {name!r}")
        return CLASSES[name](**{field: self.decode(value) for field, value in fields.items()})
