"""Probabilities under headers, as files and data frames have them. The names say which action each stands for."""

import re
from collections.abc import Sequence

import numpy as np

from offeval.arrays import Floats
from offeval.errors import PolicyError
from offeval.policies.outputs import Outputs
from offeval.spaces import Schema


def in_space_order(probs: Floats, names: Sequence[str], schema: Schema | None) -> Floats:
    if not names or schema is None or not schema.is_finite:
        return probs
    return outputs_of_columns(names, len(names), schema).spreading(schema)(probs)


def outputs_of_columns(names: Sequence[str], count: int, schema: Schema) -> Outputs:
    """Columns such as pi_low or p3 stand for the action that they name. Columns without names follow the space."""
    if len(names) != count or schema.width > 1:
        return Outputs.numbered(count) if count != schema.size else Outputs(schema.decoded_members)
    labels = schema.decoded_members
    endings = _endings(names)
    if labels.dtype.kind in "US":
        spelling = {label.casefold(): label for label in labels.tolist()} | {label: label for label in labels.tolist()}
        named = [spelling.get(ending, spelling.get(ending.casefold())) for ending in endings]
        if any(named) and len(set(endings)) == count:
            return Outputs(np.array([label or ending for label, ending in zip(named, endings, strict=True)]))
    elif all(re.fullmatch(r"-?\d+(\.\d+)?", ending) for ending in endings):
        numbers = np.array([float(ending) if "." in ending else int(ending) for ending in endings])
        # Columns 1 to 3 for the actions 0 to 2 only count them.
        is_count = count == schema.size and set(numbers.tolist()) in ({*range(count)}, {*range(1, count + 1)})
        return Outputs(np.sort(labels)[numbers.argsort().argsort()] if is_count else numbers)
    raise PolicyError(
        f"The columns {list(names)} do not say which action of {schema.space} each stands for. End each name with "
        f"its action's label, as in pi_{labels[0]}, or pass the values as an array in the action space's order."
    )


def _endings(names: Sequence[str]) -> list[str]:
    """Each name without the stem that all share, such as "pi_", "p" or "pi["."""
    stem = ""
    for end in re.finditer(r"[_.:=\[( ]|(?<=[^\W\d_])(?=-?\d)", names[0]):
        if all(name.startswith(names[0][: end.end()]) for name in names):
            stem = names[0][: end.end()]
        if re.fullmatch(r"-?\d+(\.\d+)?[])]?", names[0][len(stem) :]):
            break
    return [name[len(stem) :].rstrip("])") for name in names]
