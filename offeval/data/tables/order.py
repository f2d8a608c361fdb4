"""Putting a table's rows into the order in which they happened."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Bools, Ints
from offeval.data.origin import Origin
from offeval.data.tables.cells import Column


def episode_keys(columns: list[Column]) -> NDArray[Any]:
    """One value for each episode, whose id may span several columns."""
    if len(columns) == 1:
        return columns[0].values
    ranks = np.column_stack([np.unique(column.values, return_inverse=True)[1] for column in columns])
    return np.unique(ranks, axis=0, return_inverse=True)[1].ravel()


def sort_rows(ids: NDArray[Any] | None, clock: Column | None, is_flagged: Bools, origin: Origin) -> Ints | None:
    """The rows by episode and then by step or time; None if they stand so already."""
    if clock is None:
        return None if ids is None or (ids[1:] >= ids[:-1]).all() else np.argsort(ids, kind="stable")
    ticks = clock.values
    is_later = ticks[1:] > ticks[:-1]
    if ids is None:
        # Without ids, only a clock that runs through the whole log can order it.
        order: Ints = np.argsort(ticks, kind="stable")
        is_repeated = (np.diff(ticks[order]) == 0).any()
        if is_later.all() or (is_repeated and (is_later | is_flagged[:-1] | (ticks[1:] == ticks.min())).all()):
            return None
        if not is_repeated:
            return None if _are_apart_yet_overlap(ticks, is_later, is_flagged) else order
        ids = np.zeros(len(ticks), int)
    elif ((ids[1:] > ids[:-1]) | ((ids[1:] == ids[:-1]) & is_later)).all():
        return None
    order = _by_id_and_tick(ids, ticks)
    ids, ticks = ids[order], ticks[order]
    if (is_tie := (ids[1:] == ids[:-1]) & (ticks[1:] == ticks[:-1])).any():
        first, second = sorted(order[is_tie.argmax() :][:2].tolist())
        raise origin.error(
            f"it and {origin.row_name(int(origin.row_numbers(first)))} stand at the same point of the same episode. "
            "Remove one of them, or give each episode an id of its own and each of its rows a step of its own.",
            second,
            clock.name,
        )
    return order


def _are_apart_yet_overlap(ticks: NDArray[Any], is_later: Bools, is_flagged: Bools) -> bool:
    """Whether the file lists whole episodes one after another, though they ran at the same time."""
    return ticks.dtype.kind != "i" and bool(is_flagged[-1] and (is_later | is_flagged[:-1]).all())


def _by_id_and_tick(ids: NDArray[Any], ticks: NDArray[Any]) -> Ints:
    if ids.dtype.kind in "iu" and ticks.dtype.kind in "iu":
        span = int(ticks.max()) - int(ticks.min()) + 1
        if max(abs(int(ids.max())), abs(int(ids.min())), 1) * span < 2**62:
            # One key sorts several times faster than two.
            return np.argsort(ids.astype(np.int64) * span + (ticks.astype(np.int64) - int(ticks.min())))
    return np.lexsort((ticks, ids))
