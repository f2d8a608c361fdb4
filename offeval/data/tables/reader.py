"""From a table to `Episodes`."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.arrays import Bools
from offeval.data.episodes import Episodes
from offeval.data.tables.cells import Column
from offeval.data.tables.endings import find_terminated, read_finals, successor_columns
from offeval.data.tables.layout import Layout, are_codes
from offeval.data.tables.masks import read_masks
from offeval.data.tables.options import TableOptions
from offeval.data.tables.roles import Roles, how_to_map, keys_of, listed
from offeval.data.tables.rows import FLAG_ROLES, Rows, read_rows
from offeval.data.tables.runs import Runs, find_runs
from offeval.data.tables.sources import naming_faults_of, open_table
from offeval.data.tables.table import Table, connect
from offeval.data.tables.values import numbers, refuse_cells
from offeval.errors import SettingError
from offeval.spaces import Labels, concatenate, has_text

Space = spaces.Space[Any] | None


def read_table(
    source: Any, options: TableOptions, observation_space: Space = None, action_space: Space = None
) -> Episodes:
    if options.one_step and options.rewards_on_arrival:
        raise SettingError("A one-step log has no arrival rows. Leave out one_step or rewards_on_arrival.")
    with connect() as (database, scratch), naming_faults_of(source):
        table = open_table(source, database, scratch, options)
        observation_space, action_space = (
            stored if given is None and not (options.columns or options.categorical or options.continuous) else given
            for given, stored in zip((observation_space, action_space), table.spaces, strict=True)
        )
        roles = Roles.of(list(table.fields), options, table.origin)
        action_space = _ordered_categories(table, roles["action"]) if action_space is None else action_space
        if not options.one_step and not any(role in roles for role in ("episode", *FLAG_ROLES)):
            raise table.origin.error(
                f"nothing says where episodes end. Supply an episode column, or terminated and truncated flags. "
                f"{how_to_map('episode')} If each row is a whole episode, say one_step=True (--one-step)."
            )
        rows = read_rows(table, roles, _text_columns(roles, observation_space, action_space), options)
    notes = [*table.origin.assumptions, *_notes_on_columns(list(table.fields), roles)]
    episodes = _episodes(rows, roles, options, observation_space, action_space, notes)
    return replace(episodes, origin=replace(episodes.origin, assumptions=tuple(notes)))


def _ordered_categories(table: Table, names: list[str]) -> Space:
    """A frame's categories, such as none, low, high, where their order is not the sorted one."""
    kind = table.fields[names[0]].type
    labels = kind.children[0][1] if len(names) == 1 and kind.id == "enum" else []
    return None if labels == sorted(labels) else Labels(labels)


def _text_columns(roles: Roles, observation_space: Space, action_space: Space) -> list[str]:
    """Columns of labels, where "1" may stand beside "none"."""
    labelled = [key for name, key in zip(roles["obs"], keys_of(roles["obs"]), strict=True) if name in roles.categorical]
    following = zip(roles["next_obs"], keys_of(roles["next_obs"]), strict=True)
    is_lone = len(roles["obs"]) == 1 and labelled
    names = [*roles.categorical, *(name for name, key in following if is_lone or key in labelled)]
    for role, space in (("obs", observation_space), ("next_obs", observation_space), ("action", action_space)):
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        keys = keys_of(roles[role])
        names += [name for name, key in zip(roles[role], keys, strict=True) if has_text(parts.get(key, space))]
    return names


def _notes_on_columns(names: list[str], roles: Roles) -> list[str]:
    read = "; ".join(f"{role} from {listed(each, 6)}" for role, each in roles.columns.items() if each != [role])
    used = set(roles.used)
    unused = [name for name in names if name not in used]
    notes = [f"Read {read}."] if read else []
    if "episode" in roles and "step" not in roles and "time" not in roles:
        notes.append("No column gives a step or a time, so each episode's rows were taken in the table's order.")
    return notes + ([f"These columns were not used: {listed(unused)}."] if unused else [])


def _episodes(
    rows: Rows, roles: Roles, options: TableOptions, observation_space: Space, action_space: Space, notes: list[str]
) -> Episodes:
    runs, has_extra_row = _runs(rows, roles, options, notes)
    lengths = runs.last_rows - runs.first_rows + 1 - has_extra_row
    rows = rows.skipping(runs.last_rows[lengths == 0], "the row is alone in its episode, and no step starts from it")
    is_step = np.ones(len(rows), bool)
    is_step[runs.last_rows[has_extra_row]] = False
    if not is_step.any():
        raise rows.origin.error("no row holds a whole step, with its action and its reward.")
    rows, rewards = _rewards(rows, runs, is_step, options)
    steps = rows[is_step] if has_extra_row.any() else rows
    is_kept = lengths > 0
    last_rows, has_extra_row, lengths = runs.last_rows[is_kept], has_extra_row[is_kept], lengths[is_kept]

    if options.one_step:
        terminated, lone_flag = np.ones(len(lengths), bool), None
    else:
        ends = {role: flags[last_rows] | flags[last_rows - has_extra_row] for role, flags in rows.flags().items()}
        if "next_actions" in roles:
            ends["next_actions"] = rows.is_blank("next_actions")[last_rows]
        ages = runs.steps_before[is_kept] + lengths
        terminated, lone_flag = find_terminated(ends, ages, roles, notes)

    if "obs" not in rows.columns:
        notes.append("No column holds observations, so all rows were taken to share one state.")
        rows.columns["obs"] = [Column("obs", np.zeros(len(rows), int), np.zeros(len(rows), bool))]
    seen = Layout(rows.columns["obs"], observation_space, roles, rows.origin, notes)
    observations = seen.batch(steps.columns["obs"], steps.origin)
    has_final, finals = read_finals(rows, steps, seen, observations, last_rows, has_extra_row, lengths)
    if action_space is None and are_codes(steps.columns["action"], roles):
        roles = replace(roles, categorical=[*roles.categorical, *roles["action"]])
    taken = Layout(rows.columns["action"], action_space, roles, rows.origin, notes)
    actions = taken.batch(steps.columns["action"], steps.origin)
    action_space, masks = taken.declared_space(actions), None
    if "action_mask" in roles:
        masks, action_space = read_masks(steps.columns["action_mask"], actions, action_space, steps.origin)
    if observation_space is None and any(seen.is_label):
        observation_space = seen.declared_space(observations if finals is None else concatenate([observations, finals]))

    names = {
        "observations": seen.names(rows.columns["obs"]),
        "next_observations": seen.names(successor_columns(rows) or rows.columns["obs"]),
        "actions": taken.names(rows.columns["action"]),
        "rewards": roles["reward"],
        "action_probs": roles["action_prob"] or roles["action_log_prob"],
        "action_masks": roles["action_mask"],
    }
    kept = {column.name: column.cells_or_blanks for column in steps.columns["kept"]}
    return Episodes(
        observations=observations,
        actions=actions,
        rewards=rewards,
        lengths=lengths,
        terminated=terminated,
        has_final=has_final,
        final_observations=finals,
        is_from_start=runs.is_from_start[is_kept],
        lone_flag=lone_flag,
        action_probs=_action_probs(steps),
        action_masks=masks,
        observation_space=observation_space,
        action_space=action_space,
        origin=replace(steps.origin, columns={field: each for field, each in names.items() if each}, kept=kept),
    )


def _runs(rows: Rows, roles: Roles, options: TableOptions, notes: list[str]) -> tuple[Runs, Bools]:
    """The runs, and for each whether its last row only shows where the step before it led."""
    if options.one_step:
        each = np.arange(len(rows))
        return Runs(each, each, np.ones(len(rows), bool), np.zeros(len(rows), int)), np.zeros(len(rows), bool)
    has_action = ~rows.is_blank("action")
    steps = rows.columns["clock"][0] if "step" in roles and "time" not in roles else None
    runs = find_runs(rows.episode_ids(), steps, rows.is_flagged(), has_action, rows.origin, notes)
    if blanks := np.count_nonzero(~has_action[runs.last_rows]):
        notes.append(f"{blanks:,} episodes end with a row that has no action; it was read as the final observation.")
    return runs, ~has_action[runs.last_rows] | options.rewards_on_arrival


def _rewards(rows: Rows, runs: Runs, is_step: Bools, options: TableOptions) -> tuple[Rows, Any]:
    (column,) = rows.columns["reward"]
    if is_step.all():
        return rows, numbers(column, rows.origin)
    is_paid = ~column.is_blank & (column.values != 0)
    if options.rewards_on_arrival:
        reason = "its reward was earned before the first logged step of its episode, and was left out"
        rows = rows.skipping(runs.first_rows[is_paid[runs.first_rows]], reason)
    else:
        problem = (
            "the row has a reward of {cell}, but no action. Fill in the action; or, if rewards stand on the row "
            "after their action, say rewards_on_arrival=True (--rewards-on-arrival)."
        )
        refuse_cells(is_paid & ~is_step, column, problem, rows.origin)
    paying = rows.only("reward")[np.flatnonzero(is_step) + options.rewards_on_arrival]
    return rows, numbers(paying.columns["reward"][0], paying.origin)


def _action_probs(steps: Rows) -> Any:
    if "action_prob" in steps.columns and not steps.is_blank("action_prob").all():
        return numbers(steps.columns["action_prob"][0], steps.origin)
    if "action_log_prob" in steps.columns:
        return np.exp(numbers(steps.columns["action_log_prob"][0], steps.origin).astype(np.float64).clip(max=700))
    return None
