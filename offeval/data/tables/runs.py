"""Where, among rows in order, episodes begin, break off and end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Bools, Ints
from offeval.data.origin import Origin
from offeval.data.tables.cells import Column

_AS_TIME = 'If the column only orders the rows, name it as columns={"time": "NAME"} (--column time=NAME).'


@dataclass(frozen=True, eq=False)
class Runs:
    """Stretches of rows that follow each other with no step missing."""

    first_rows: Ints
    last_rows: Ints
    is_from_start: Bools
    steps_before: Ints
    """The steps of each run's episode that came before the run."""


def find_runs(
    ids: NDArray[Any] | None,
    steps: Column | None,
    is_flagged: Bools,
    has_action: Bools,
    origin: Origin,
    notes: list[str],
) -> Runs:
    # The row that holds only the final observation may follow the flag.
    is_over = is_flagged[:-1] & has_action[1:]
    if ids is not None:
        is_new = ids[1:] != ids[:-1]
        if (goes_on := is_over & ~is_new).any():
            problem = "the episode is flagged as over here, but more of its rows follow."
            raise origin.error(
                f"{problem} Flag only its last row, or give each episode an id of its own.", int(goes_on.argmax())
            )
    else:
        is_new = is_over | (~has_action[:-1] & (is_flagged[:-1] | np.r_[False, is_flagged[:-2]][: len(is_over)]))
    counts = None if steps is None else _step_counts(steps)
    if steps is None or counts is None:
        first_rows = np.flatnonzero(np.r_[True, is_new])
        return _runs(first_rows, len(is_flagged), np.zeros_like(first_rows))
    strides = np.diff(counts)
    if ids is None:
        is_new = is_new | (strides <= 0)
    stride = 1 if (~is_new & (strides == 1)).any() else _stride(strides[~is_new], steps.name, origin, notes)
    is_gap = ~is_new & (strides > stride)
    if is_gap.any():
        first = origin.row_name(int(origin.row_numbers(is_gap.argmax() + 1)))
        notes.append(f"Steps are missing in {is_gap.sum():,} places, first before {first}; episodes were cut there.")
    first_rows = np.flatnonzero(np.r_[True, is_new])
    beginnings = counts[first_rows]
    if beginnings.min() not in (0, 1) or _is_one_counter(counts, beginnings, is_flagged):
        notes.append(
            f"{steps.name!r} does not start anew in each episode, so each was taken to be logged from its start."
        )
    else:
        beginnings = np.full_like(beginnings, beginnings.min())
        if late := np.count_nonzero(counts[first_rows] > beginnings):
            notes.append(
                f"{late:,} episodes begin after step {beginnings[0]}, so their first rows are not start states."
            )
    runs = np.flatnonzero(np.r_[True, is_new | is_gap])
    episode_of_run = np.searchsorted(first_rows, runs, side="right") - 1
    return _runs(runs, len(counts), (counts[runs] - beginnings[episode_of_run]) // stride)


def _runs(first_rows: Ints, rows: int, steps_before: Ints) -> Runs:
    return Runs(first_rows, np.r_[first_rows[1:], rows] - 1, steps_before == 0, steps_before)


def _step_counts(steps: Column) -> Ints | None:
    """The column as whole numbers; None if it holds dates or fractions, which only order the rows."""
    values = steps.values
    if values.dtype.kind == "m" or (values.dtype.kind == "f" and not (np.mod(values, 1) == 0).all()):
        return None
    return values.astype(np.int64, copy=False)


def _stride(strides: Ints, name: str, origin: Origin, notes: list[str]) -> int:
    """The size of a step, where no two rows of an episode are 1 apart."""
    if not len(strides):
        return 1
    stride = int(strides.min())
    if len(strides) < 2 or (strides % stride).any() or (strides == stride).mean() <= 0.5:
        raise origin.error(f"no two steps follow each other, so that every row stands alone. {_AS_TIME}", column=name)
    notes.append(f"{name!r} rises by {stride} from row to row; that was taken for one step.")
    return stride


def _is_one_counter(counts: Ints, beginnings: Ints, is_flagged: Bools) -> bool:
    """Whether the steps count through the whole log, rather than within episodes."""
    if len(np.unique(beginnings)) < len(beginnings) or not is_flagged[:-1].any():
        return False
    return len(beginnings) >= 10 or int(counts.max() - counts.min()) + 1 == len(counts)
