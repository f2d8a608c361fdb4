"""Action masks as envs give them, in `info["action_mask"]`: at some steps only, and not always as a rule."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.data.copies import Roll
from offeval.data.episodes import Episodes, assuming
from offeval.spaces import Schema


class MaskRoll:
    """The masks of those steps that have one."""

    def __init__(self) -> None:
        self._steps: list[int] = []
        self._masks = Roll()

    def add(self, step: int, mask: Any) -> None:
        self._steps.append(step)
        self._masks.add(mask)

    def table(self, steps: int) -> NDArray[Any] | None:
        """One mask for each step. A step without one allows every action."""
        if (given := self._masks.stacked()) is None:
            return None
        if len(given) == steps:
            return given
        table = np.ones((steps, *given.shape[1:]), given.dtype)
        table[self._steps] = given
        return table


def vector_masks(info: dict[str, Any]) -> Any:
    """A copy of a vector env's masks, in which a sub-env that gave none allows every action."""
    if (masks := info.get("action_mask")) is None:
        return None
    is_given = info.get("_action_mask", np.ones(len(masks), bool))
    if masks.dtype == object:  # the sub-envs gave lists
        roll = MaskRoll()
        for place in is_given.nonzero()[0]:
            roll.add(place, masks[place])
        return roll.table(len(masks))
    masks = masks.copy()
    masks[~is_given] = 1
    return masks


def without_ignored_masks(log: Episodes) -> Episodes:
    """Drop the masks if the env accepted actions that they forbid, as Taxi does.

    Such masks are only advice. Kept, they would bar a target from actions that it really takes.
    """
    if log.action_masks is None or log.action_space is None:
        return log
    schema, masks = Schema(log.action_space), np.asarray(log.action_masks)
    if not schema.is_finite or masks.shape[1:] != (schema.size,):
        reason = f"they do not have one entry for each action of {log.action_space}"
    else:
        with log.origin.naming("actions", schema):
            taken = schema.indices(schema.encode(log.actions))
        forbidden = np.count_nonzero(masks[np.arange(len(masks)), taken] == 0)
        if not forbidden:
            return log
        reason = f"the env accepted {forbidden:,} actions that they forbid"
    return assuming(replace(log, action_masks=None), f"The env's action masks were left out, since {reason}.")
