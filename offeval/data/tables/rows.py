"""The columns that a log needs from a table, with the rows in the order in which they happened."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Bools
from offeval.data import limits
from offeval.data.origin import Origin
from offeval.data.tables.cells import Column, read_ids
from offeval.data.tables.columns import read_columns
from offeval.data.tables.options import TableOptions
from offeval.data.tables.order import episode_keys, sort_rows
from offeval.data.tables.roles import Roles
from offeval.data.tables.table import Table
from offeval.data.tables.times import read_times, two_readings
from offeval.data.tables.values import flags, joined_one_hot, refuse_blanks

FLAG_ROLES = ("terminated", "truncated", "done")
_VALUE_ROLES = ("obs", "next_obs", "action", "reward", "action_prob", "action_log_prob", "action_mask", *FLAG_ROLES)


@dataclass(frozen=True, eq=False)
class Rows:
    """Columns by role, and where their rows came from. Indexing picks rows."""

    columns: dict[str, list[Column]]
    origin: Origin

    def __getitem__(self, rows: Any) -> "Rows":
        columns = {role: [column[rows] for column in columns] for role, columns in self.columns.items()}
        return Rows(columns, self.origin.of_steps(rows))

    def __len__(self) -> int:
        return len(self.columns["reward"][0].values)

    def only(self, *roles: str) -> "Rows":
        return Rows({role: self.columns[role] for role in roles if role in self.columns}, self.origin)

    def is_blank(self, role: str) -> Bools:
        return reduce(np.logical_and, [column.is_blank for column in self.columns[role]])

    def flags(self) -> dict[str, Bools]:
        return {role: flags(self.columns[role][0], self.origin) for role in FLAG_ROLES if role in self.columns}

    def is_flagged(self) -> Bools:
        return reduce(np.logical_or, self.flags().values(), np.zeros(len(self), bool))

    def episode_ids(self) -> NDArray[Any] | None:
        return episode_keys(self.columns["episode"]) if "episode" in self.columns else None

    def skipping(self, rows: Any, reason: str) -> "Rows":
        return Rows(self.columns, self.origin.skipping(rows, reason))


def read_rows(table: Table, roles: Roles, as_text: list[str], options: TableOptions) -> Rows:
    if not (size := table.size):
        raise table.origin.error("the log holds no rows.")
    limits.CELLS.check(size * len(roles.used), table.origin.name)
    names = {role: roles[role] for role in _VALUE_ROLES if role in roles} | {"kept": roles.kept}
    as_text = [*as_text, *(name for role in FLAG_ROLES for name in roles[role])]
    cells = read_columns(table, list({name: 0 for each in names.values() for name in each}), as_text, options.decimal)
    columns = {role: [cells[name] for name in each] for role, each in names.items()}
    columns["action"] = joined_one_hot(columns["action"])
    if "episode" in roles:
        columns["episode"] = [read_ids(table, name) for name in roles["episode"]]
    if "next_actions" in roles:
        name = roles["next_actions"][0]
        (is_empty,) = table.select([f"coalesce({table.fields[name].sql}::VARCHAR, '[]') = '[]'"])
        columns["next_actions"] = [Column(name, is_empty, is_empty)]
    if clock := roles["time"] or roles["step"]:
        columns["clock"] = read_times(table, clock[0], options)
    for role in ("reward", "action_prob", "action_log_prob", *FLAG_ROLES):
        if role in columns:
            columns[role] = [_one_value(columns[role][0], role, table.origin)]
    origin = table.origin if table.origin.rows is not None else replace(table.origin, rows=np.arange(size))
    return _in_order(_without_blank_rows(Rows(columns, origin)), table)


def _one_value(column: Column, role: str, origin: Origin) -> Column:
    if column.values[0].size > 1:
        raise origin.error(f"the {role} must be one value a row, not a list. Name another column.", column=column.name)
    return replace(column, values=column.values.ravel()) if column.values[0].size else column


def _without_blank_rows(rows: Rows) -> Rows:
    is_blank = rows.is_blank("reward") & rows.is_blank("action")
    if is_blank.any():
        is_blank &= np.logical_and.reduce([column.is_blank for each in rows.columns.values() for column in each])
    if is_blank.all():
        raise rows.origin.error("the log holds no rows.")
    return rows.skipping(is_blank, "the row is blank")[~is_blank] if is_blank.any() else rows


def _in_order(rows: Rows, table: Table) -> Rows:
    for column in (*rows.columns.get("episode", ()), *rows.columns.get("clock", ())):
        refuse_blanks(column, rows.origin)
    ids, is_flagged = rows.episode_ids(), rows.is_flagged()
    clocks: list[Any] = rows.columns.get("clock", [None])
    order, *others = (sort_rows(ids, clock, is_flagged, rows.origin) for clock in clocks)
    if any(not np.array_equal(np.asarray(order), np.asarray(other)) for other in others):
        raise two_readings(table, clocks[0].name)
    return rows if order is None else rows[order]
