"""A space to and from plain JSON values, exactly: key order, bounds and dtypes survive."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offeval.errors import DataError
from offeval.spaces.batches import MAX_NESTING
from offeval.spaces.labels import Labels

MAX_CELLS = 2**26
"""Values in one observation or action. A few bytes of JSON must not be able to ask for all of memory."""


def describe_space(space: spaces.Space[Any]) -> dict[str, Any]:
    """The space as strict JSON values. Infinite bounds are the text "inf" and "-inf"."""
    match space:
        case spaces.Dict():
            return {"type": "Dict", "subspaces": [[key, describe_space(part)] for key, part in space.items()]}
        case spaces.Tuple():
            return {"type": "Tuple", "subspaces": [describe_space(part) for part in space.spaces]}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Box():
            kind, fields = "Box", {"shape": list(space.shape), "low": _bound(space.low), "high": _bound(space.high)}
        case spaces.Discrete():
            kind, fields = "Discrete", {"n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            kind, fields = "MultiDiscrete", {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case Labels() if space.labels.dtype.kind == "S":
            kind, fields = "Labels", {"labels": [label.decode("latin-1") for label in space.labels.tolist()]}
        case Labels():
            kind, fields = "Labels", {"labels": space.labels.tolist()}
        case _:
            raise DataError(f"The space {space!r:.60} is unsupported, so it cannot be saved.")
    return {"type": kind, "dtype": str(space.dtype), **fields}


def space_from_description(description: Any) -> spaces.Space[Any]:
    """The inverse of `describe_space`. It also reads the descriptions that Minari writes."""
    try:
        return _space(description, depth=0)
    except DataError:
        raise
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise DataError(f"The description of a space is damaged ({error!r:.120}).") from error


def _space(fields: Any, depth: int) -> spaces.Space[Any]:
    if depth > MAX_NESTING:
        raise DataError(f"A space is nested more than {MAX_NESTING} levels deep. Flatten it.")
    dtype: Any = np.dtype(fields.get("dtype", "int64"))
    match fields["type"]:
        case "Dict":
            # Pairs, because Gymnasium sorts the keys of a dict.
            return spaces.Dict([(key, _space(part, depth + 1)) for key, part in dict(fields["subspaces"]).items()])
        case "Tuple":
            return spaces.Tuple([_space(part, depth + 1) for part in fields["subspaces"]])
        case "Box":
            shape = _checked_shape(fields["shape"])
            low, high = (np.full(shape, np.array(fields[name], dtype)) for name in ("low", "high"))
            return spaces.Box(low, high, shape, dtype)
        case "Discrete":
            space: Any = spaces.Discrete(fields["n"], start=fields["start"])
            space.dtype = dtype  # older Gymnasiums take no dtype argument
            return space
        case "MultiDiscrete":
            return spaces.MultiDiscrete(fields["nvec"], dtype, start=fields.get("start"))
        case "MultiBinary":
            _checked_shape(np.ravel(fields["n"]).tolist())
            return spaces.MultiBinary(fields["n"])
        case "Labels" if dtype.kind == "S":
            return Labels(label.encode("latin-1") for label in fields["labels"])
        case "Labels":
            return Labels(fields["labels"] if dtype.kind == "U" else np.array(fields["labels"], dtype))
    raise DataError(f"A space of type {fields['type']!r:.40} is unsupported. Declare the space yourself.")


def _checked_shape(sizes: list[int]) -> tuple[int, ...]:
    if math.prod(map(int, sizes)) > MAX_CELLS:
        raise DataError(f"A space of shape {sizes} has more than {MAX_CELLS:,} values, which is the limit.")
    return tuple(sizes)


def _bound(bound: NDArray[Any]) -> Any:
    """One number where all cells share it, as an image's do; else nested lists."""
    if bound.size and (bound == bound.flat[0]).all():
        bound = np.asarray(bound.flat[0])
    return np.where(np.isinf(bound), bound.astype(str), bound.astype(object)).tolist()
