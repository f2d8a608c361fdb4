"""How each episode of a table stops: by which flag, and at which final observation."""

import numpy as np

from offeval.arrays import Batch, Bools, Ints
from offeval.data.episodes import JUMP, LoneFlag, jumps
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
        # Where a cell is blank, another row stands in; nothing is read from it.
        known = Rows({"next_obs": following}, steps.origin)
        known = known if is_known.all() else known[np.where(is_known, np.arange(len(steps)), is_known.argmax())]
        successors = layout.batch(known.columns["next_obs"], known.origin)
        is_jump = jumps(observations, successors) & is_known
        is_jump[last_steps] = False
        refuse_cells(is_jump, following[0], JUMP, steps.origin)
        from_next = is_known[last_steps] & ~from_row
        parts.append(take(successors, last_steps[from_next]))
    has_final = from_row | from_next
    if not has_final.any():
        return has_final, None
    return has_final, take(concatenate(parts), np.r_[np.flatnonzero(from_row), np.flatnonzero(from_next)].argsort())
