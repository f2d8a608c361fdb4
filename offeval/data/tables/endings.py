"""Whether each episode ended or was cut, from whichever flags the table has."""

import numpy as np

from offeval.arrays import Bools, Ints
from offeval.data.origin import Origin
from offeval.data.tables.roles import Roles
from offeval.errors import SettingError


def find_terminated(
    flags: dict[str, Bools], lengths: Ints, roles: Roles, time_limit: int | None, origin: Origin, notes: list[str]
) -> Bools:
    """`flags` and `lengths` have one entry for each episode."""
    if "terminated" in flags or not flags.keys() & {"done", "next_actions"}:
        if time_limit is not None:
            raise SettingError("time_limit tells cuts from endings in a done column, but none is in use. Leave it out.")
        if "terminated" not in flags:
            notes.append("No column says that an episode terminated, so all were taken to be cut short.")
        return flags.get("terminated", np.zeros(len(lengths), bool))
    role = "done" if "done" in flags else "next_actions"
    is_done, name = flags[role], roles[role][0]
    if "truncated" in flags:
        return is_done & ~flags["truncated"]
    if time_limit is None and _stop_at_one_length(lengths, is_done):
        time_limit = int(lengths.max())
        if role == "done":  # the other marker stands on every last row, so it makes no claim of an ending
            raise origin.error(
                f"it is ambiguous: {np.count_nonzero(is_done & (lengths == time_limit)):,} episodes are done after "
                f"exactly {time_limit} steps and none goes further. If a time limit cut them, say "
                f"time_limit={time_limit} (--time-limit {time_limit}). If the task itself ended, say "
                f'columns={{"terminated": "{name}"}} (--column terminated={name}).',
                column=name,
            )
    if time_limit is None:
        notes.append(f"{name!r} was taken to mean terminated, since the episodes do not stop at a fixed length.")
        return is_done
    if lengths.max() > time_limit:
        raise SettingError(f"time_limit is {time_limit}, but an episode of {origin.name} has {lengths.max()} steps.")
    notes.append(f"{name!r} was taken for a time limit after {time_limit} steps, and for an ending before that.")
    return is_done & (lengths < time_limit)


def _stop_at_one_length(lengths: Ints, is_done: Bools) -> bool:
    """Whether too many episodes share the greatest length for that to be chance."""
    longest = np.count_nonzero(is_done & (lengths == lengths.max()))
    return bool(lengths.max() > 1 and (longest > 2 or (longest == 2 and len(lengths) <= 20)))
