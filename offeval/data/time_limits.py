"""Telling time limits from real endings, where a log has one flag for both."""

from dataclasses import replace

import numpy as np

from offeval.arrays import Bools
from offeval.data.episodes import Episodes, LoneFlag, assuming
from offeval.data.fields import number_field
from offeval.errors import SettingError

_NO_LIMIT = "If the task itself ended there, say time_limit=0 (--time-limit 0)."


def without_lone_flag(log: Episodes, time_limit: int | None) -> Episodes:
    """The log with each flagged episode either terminated or cut. A `time_limit` of 0 says that there is none."""
    if time_limit is not None and time_limit < 0:
        raise SettingError(f"time_limit must be a number of steps, or 0 for none, not {time_limit}.")
    if (flag := log.lone_flag) is None:
        if time_limit is not None:
            raise SettingError("time_limit tells cuts from endings in a done flag, but none is in use. Leave it out.")
        return log
    longest = int(flag.steps.max())
    is_longest = log.terminated & (flag.steps == longest)
    if time_limit is not None:
        if 0 < time_limit < longest:
            raise SettingError(f"time_limit is {time_limit}, but an episode of {log.origin.name} has {longest} steps.")
        is_cut = flag.steps == time_limit
        note = f"{flag.name!r} was taken for a time limit after {time_limit} steps, and for an ending before that."
        note = note if time_limit else f"{flag.name!r} was taken to mean terminated."
    elif longest > 1 and _are_too_many_for_chance(is_longest):  # a log of single steps is a bandit's
        is_cut, note = is_longest, _as_time_limit(log, flag, is_longest)
    else:
        is_cut = np.zeros_like(is_longest)
        note = f"{flag.name!r} was taken to mean terminated, since the episodes do not stop at a fixed length."
    return assuming(replace(log, terminated=log.terminated & ~is_cut, lone_flag=None), note)


def _are_too_many_for_chance(is_longest: Bools) -> bool:
    return int(is_longest.sum()) >= (2 if len(is_longest) <= 20 else 3)


def _as_time_limit(log: Episodes, flag: LoneFlag, is_longest: Bools) -> str:
    """The assumption, where the log bears it out: real endings come earlier, and the stop pays as any step does."""
    limit = int(flag.steps.max())
    fact = f"{np.count_nonzero(is_longest):,} episodes are done after exactly {limit} steps and none goes further"
    rewards, last_rows = number_field(log.rewards, "rewards", None, log.origin), log.lengths.cumsum() - 1
    on_the_way, at_stop = np.delete(rewards, last_rows), rewards[last_rows[is_longest]]
    is_unusual = (at_stop < on_the_way.min(initial=np.inf)) | (at_stop > on_the_way.max(initial=-np.inf))
    if not (log.terminated & ~is_longest).any() or is_unusual.mean() > 0.1:
        raise log.origin.error(
            f"it is ambiguous: {fact}. If a time limit cut them, say time_limit={limit} (--time-limit {limit}). "
            + _NO_LIMIT,
            column=flag.name,
        )
    return f"{flag.name!r} is ambiguous: {fact}. That was taken for a time limit, and the rest for endings. {_NO_LIMIT}"
