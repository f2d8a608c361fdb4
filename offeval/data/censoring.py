"""Episodes that were cut without a final observation: their last rows lead nowhere, and weights allow for it."""

from dataclasses import replace

import numpy as np

from offeval.arrays import Floats, Ints
from offeval.data.rows import EpisodeIndex, Transitions


def censoring_weights(index: EpisodeIndex) -> Floats:
    weights = np.ones(index.lengths.sum())
    weights[index.last_rows] = last_row_weights(index)
    return weights


def last_row_weights(index: EpisodeIndex) -> Floats:
    """Weight 0 for a last row that leads nowhere, and a matching discount on rows that ended at the same step.

    Losing only the rows that went on would make endings look more common than they are.
    """
    size = index.lengths.max() + 1
    lost = np.bincount(index.lengths[index.lacks_successor], minlength=size)
    lost[lost == 1] = 0  # a lone cut is the end of the recording, not a limit that the other episodes faced
    reached = np.bincount(index.lengths, minlength=size)[::-1].cumsum()[::-1]
    went_on = reached - np.bincount(index.lengths[index.terminated], minlength=size)
    kept_share = 1 - lost / np.maximum(went_on, 1)
    return np.where(index.terminated, kept_share[index.lengths], index.has_final)


def censored(rows: Transitions, index: EpisodeIndex) -> tuple[Transitions, EpisodeIndex, Ints]:
    """The log as if no cut episode had stored its final observation, and the rows that thereby lose theirs."""
    lost = index.last_rows[index.has_final & ~index.terminated]
    index = replace(index, has_final=index.has_final & index.terminated)
    next_states, next_masks = rows.next_states.copy(), rows.next_masks
    next_states[lost] = rows.states[lost]
    if rows.masks is not None and next_masks is not None:
        next_masks = next_masks.copy()
        next_masks[lost] = rows.masks[lost]
    return replace(rows, next_states=next_states, next_masks=next_masks, weights=censoring_weights(index)), index, lost
