"""Action masks as envs give them, in `info["action_mask"]`: at some steps only, and not always as a rule."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.data.episodes import Episodes, assuming
from offeval.spaces import Schema


def masks_by_row(masks: list[tuple[int, Any]], rows: int) -> NDArray[Any] | None:
    """One mask for each row, from (row, mask) pairs. A row without one allows every action."""
    if not masks:
        return None
    places, values = zip(*masks, strict=True)
    table = np.ones((rows, *np.shape(values[0])), np.asarray(values[0]).dtype)
    table[list(places)] = values
    return table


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
