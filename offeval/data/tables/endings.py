"""How each episode of a table stops: by which flag, and at which final observation."""

import numpy as np

from offeval.arrays import Batch, Bools, Ints
from offeval.data.episodes import LoneFlag
from offeval.data.jumps import JUMP, differ
from offeval.data.tables.cells import Column
from offeval.data.tables.layout import Layout
from offeval.data.tables.roles import Roles, how_to_map, keys_of, listed, plain
from offeval.data.tables.rows import Rows
from offeval.data.tables.values import refuse_cells
from offeval.spaces import concatenate, take


def find_terminated(
    flags: dict[str, Bools], steps: Ints, roles: Roles, notes: list[str]
) -> tuple[Bools, LoneFlag | None]:
    """`flags` and `steps` have one entry for each episode."""
    if "terminated" in flags:
        return flags["terminated"], None
    role = next((role for role in ("done", "next_actions") if role in flags), None)
    if role is None:
        notes.append("No column says that an episode terminated, so all were taken to be cut short.")
        return np.zeros(len(steps), bool), None
    if "truncated" in flags:
        return flags[role] & ~flags["truncated"], None
    return flags[role], LoneFlag(roles[role][0], steps)


def successor_columns(rows: Rows) -> list[Column]:
    """The columns of the next observation, in the order of their counterparts."""
    current, following = rows.columns["obs"], rows.columns.get("next_obs", [])
    if not following:
        return []
    keys, next_keys = ([plain(key) for key in keys_of([c.name for c in each])] for each in (current, following))
    if sorted(keys) == sorted(next_keys):
        by_key = dict(zip(next_keys, following, strict=True))
        following = [by_key[key] for key in keys] if len(by_key) == len(keys) else following
    if rows.is_blank("next_obs").all():
        return []
    if [column.values.shape for column in current] != [column.values.shape for column in following]:
        raise rows.origin.error(
            f"the next observation ({listed([c.name for c in following])}) does not match the observation "
            f"({listed([c.name for c in current])}). {how_to_map('next_obs')}"
        )
    return following


def read_finals(
    rows: Rows, steps: Rows, layout: Layout, observations: Batch, last_rows: Ints, has_extra_row: Bools, lengths: Ints
) -> tuple[Bools, Batch | None]:
    """Which episodes have a final observation, and those: from an extra last row, or else from next_obs."""
    from_row = has_extra_row & ~rows.is_blank("obs")[last_rows]
    from_next = np.zeros(len(lengths), bool)
    parts = []
    if from_row.any():
        extra = rows.only("obs")[last_rows[from_row]]
        parts.append(layout.batch(extra.columns["obs"], extra.origin))
    if following := successor_columns(steps):
        is_known, last_steps = ~steps.is_blank("next_obs"), lengths.cumsum() - 1
        checked, successors = _checked_successors(steps, following, layout, observations, is_known, last_steps)
        from_next = is_known[last_steps] & ~from_row
        parts.append(take(successors, np.searchsorted(checked, last_steps[from_next])))
    has_final = from_row | from_next
    if not has_final.any():
        return has_final, None
    return has_final, take(concatenate(parts), np.r_[np.flatnonzero(from_row), np.flatnonzero(from_next)].argsort())


def _checked_successors(
    steps: Rows, following: list[Column], layout: Layout, observations: Batch, is_known: Bools, last_steps: Ints
) -> tuple[Ints, Batch]:
    """Some steps, all known last ones among them, and their next observations. A jump within an episode is refused.

    Most steps repeat the cells of the following row's observation, which has been checked, and so are passed over.
    """
    is_last = np.zeros(len(steps), bool)
    is_last[last_steps] = True
    is_new = is_last.copy()
    for current, column in zip(steps.columns["obs"], following, strict=True):
        is_other = column.cells[:-1] != current.cells[1:]
        is_new[:-1] |= is_other.any(axis=tuple(range(1, is_other.ndim))) | column.is_blank[:-1]
    is_new[is_known.argmax()] = True  # a batch needs a row
    checked = np.flatnonzero(is_new & is_known)
    rows = Rows({"next_obs": following}, steps.origin)[checked]
    successors = layout.batch(rows.columns["next_obs"], rows.origin)
    is_jump = differ(take(observations, np.minimum(checked + 1, len(steps) - 1)), successors) & ~is_last[checked]
    refuse_cells(is_jump, rows.columns["next_obs"][0], JUMP, rows.origin)
    return checked, successors
