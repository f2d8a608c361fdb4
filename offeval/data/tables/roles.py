"""Which columns play which role, by the user's word or by their names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from offeval.data.origin import Origin
from offeval.data.tables.options import Names, TableOptions
from offeval.errors import SettingError

# In order of preference. A role takes its columns before those below it, so `action_prob` is no part of `action_*`.
SPELLINGS = {
    "episode": "episode episode_id episode_index episode_number ep eps_id trajectory trajectory_id traj_id mdp_id",
    "step": "step step_id step_index step_number timestep time_step t sequence_number",
    "time": "timestamp time datetime date",
    "reward": "reward rewards rew r",
    "terminated": "terminated terminal terminals terminations terminateds is_terminal",
    "truncated": "truncated timeout timeouts truncations truncateds",
    "done": "done dones",
    "action_prob": "action_prob action_probs action_probability propensity propensity_score pscore behavior_prob",
    "action_log_prob": "action_log_prob action_log_probs action_logp log_prob logp",
    "action_mask": "action_mask action_masks mask",
    "next_actions": "possible_next_actions",
    "next_obs": "next_obs next_observation next_observations next_state next_states new_obs obs_next state_next",
    "obs": "obs observation observations state states",
    "action": "action actions act",
}
WIDE_ROLES = ("action_mask", "next_obs", "obs", "action")
_ABOUT_ACTIONS = re.compile(r"actions?_(prob|log_?p|dist|mask)")
_ROLE_OF = {spelling: role for role, spellings in SPELLINGS.items() for spelling in spellings.split()}


@dataclass(frozen=True)
class Roles:
    """The columns of each role that is filled, and those that the options name."""

    columns: dict[str, list[str]]
    kept: list[str]
    categorical: list[str]
    continuous: list[str]

    @staticmethod
    def of(names: Sequence[str], options: TableOptions, origin: Origin) -> "Roles":
        given = {_role(role): wanted for role, wanted in (options.columns or {}).items()}
        columns = {role: _select(names, wanted, origin) for role, wanted in given.items() if wanted is not None}
        kept = _select(names, options.keep, origin)
        taken = {name for chosen in columns.values() for name in chosen}
        for role in SPELLINGS:
            if role not in given and not _is_needless(role, columns, options):
                columns[role] = _by_default([name for name in names if name not in taken], role, set(kept))
                taken.update(columns[role])
        columns = {role: chosen for role, chosen in columns.items() if chosen}
        for role, chosen in columns.items():
            if role not in (*WIDE_ROLES, "episode") and len(chosen) > 1:
                raise origin.error(f"{listed(chosen)} could each be the {role}. {how_to_map(role)}")
        for role in ("reward", "action") if options.one_step else ("reward", "action", "obs"):
            if role not in columns:
                raise origin.error(f"no column holds the {role}. {how_to_map(role)} The columns are {listed(names)}.")
        categorical, continuous = (_select(names, kind, origin) for kind in (options.categorical, options.continuous))
        if both := set(categorical) & set(continuous):
            raise SettingError(f"{listed(sorted(both))} cannot be both categorical and continuous.")
        return Roles(columns, kept, categorical, continuous)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> list[str]:
        return self.columns.get(role, [])

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys(name for names in (*self.columns.values(), self.kept) for name in names))


def how_to_map(role: str) -> str:
    return f'Name it with columns={{"{role}": "NAME"}} (--column {role}=NAME).'


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(f"{name!r:.60}" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def count_known(names: Iterable[str], options: TableOptions) -> int:
    """How many of these names could play a role: the sign of a header."""
    given = [plain(name) for wanted in (options.columns or {}).values() if wanted for name in _each(wanted)]
    return sum(name in _ROLE_OF or name in given for name in set(map(plain, names)))


def could_play_role(name: str) -> bool:
    return any(_by_default([name], role, set()) for role in SPELLINGS)


def keys_of(names: Sequence[str]) -> list[str]:
    """Names less the role's own word or the nested column that all share: "obs_speed" gives "speed"."""
    words = "|".join(sorted(_ROLE_OF, key=len, reverse=True)).replace("_", "[ _.-]?")
    prefix = re.compile(rf"^([^.]+\.|({words})([ _-]+|(?=\d)))(?=.)", re.IGNORECASE)
    keys = [prefix.sub("", name) for name in names]
    return keys if len(set(keys)) == len(keys) else list(names)


def plain(name: str) -> str:
    """One spelling for "Next Obs", "nextObs" and "next-obs"."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip())).casefold()


def in_natural_order(names: list[str]) -> list[str]:
    """Names that differ only in their numbers go by number, obs_2 before obs_10. Others keep the table's order."""
    if len({re.sub(r"\d+", "", plain(name)) for name in names}) > 1:
        return names
    return sorted(names, key=lambda name: [int(digits) for digits in re.findall(r"\d{1,18}", name)])


def _role(word: str) -> str:
    role = _ROLE_OF.get(plain(word), word)
    if role not in SPELLINGS:
        raise SettingError(
            f"columns maps roles to columns, and {word!r} is no role. The roles: {', '.join(SPELLINGS)}."
        )
    return role


def _is_needless(role: str, columns: dict[str, list[str]], options: TableOptions) -> bool:
    """Whether another role, or an option, already says what this one would."""
    if options.one_step and role in ("episode", "step", "time", "terminated", "truncated", "done", "next_obs"):
        return True
    if role == "done":
        return bool(columns.get("terminated") and columns.get("truncated"))
    rivals = {
        "step": ["time"],
        "time": ["step"],
        "action_prob": ["action_log_prob"],
        "action_log_prob": ["action_prob"],
        "next_actions": ["terminated", "done"],
    }
    return any(columns.get(rival) for rival in rivals.get(role, []))


def _each(wanted: Names) -> Sequence[str]:
    return list(map(str, wanted)) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [str(wanted)]


def _select(names: Sequence[str], wanted: Names, origin: Origin) -> list[str]:
    chosen, known = [], set(names)
    for word in _each(wanted):
        patterns = [plain(word).replace("[", "[[]") + ending for ending in ("", ".*")]
        matches = [word] if word in known else [n for n in names if any(fnmatchcase(plain(n), p) for p in patterns)]
        if not matches:
            raise origin.error(f"no column matches {word!r}. The columns are {listed(names)}.")
        chosen += in_natural_order(matches)
    return list(dict.fromkeys(chosen))


def _by_default(names: list[str], role: str, kept: set[str]) -> list[str]:
    spelt = {name: plain(name) for name in names}
    for spelling in SPELLINGS[role].split():
        if matches := [name for name in names if spelt[name] == spelling]:
            return matches
        if role in WIDE_ROLES:
            matches = [name for name in names if re.match(rf"{spelling}[_.\[\d]", spelt[name]) and name not in kept]
            if matches := [name for name in matches if role != "action" or not _ABOUT_ACTIONS.match(spelt[name])]:
                return in_natural_order(matches)
    return []
