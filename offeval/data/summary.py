"""What was understood of a log, as one plain record for the terminal, JSON and the report."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Floats
from offeval.data.dataset import Dataset
from offeval.data.rows import EpisodeIndex
from offeval.spaces import RowIndex, leaves
from offeval.spaces.index import distinct

MOST_ACTIONS_LISTED = 1_000


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float
    low: float
    median: float
    high: float

    @staticmethod
    def of(values: ArrayLike) -> "Spread":
        values = np.asarray(values, np.float64)
        return Spread(*(float(statistic(values)) for statistic in (np.mean, np.std, np.min, np.median, np.max)))


@dataclass(frozen=True)
class EpisodeSummary:
    count: int
    terminated: int
    cut: int
    """Cut short, with a final observation."""
    cut_without_final: int
    lengths: Spread
    returns: Spread
    """Undiscounted."""


@dataclass(frozen=True)
class ActionCount:
    action: str
    count: int
    share: float


@dataclass(frozen=True)
class ActionCoverage:
    counts: tuple[ActionCount, ...]
    """For discrete actions, in the space's order. Of a very large space, only the most common."""
    never_taken: int | None
    """None for continuous actions."""
    ranges: dict[str, Spread]
    """For each continuous part of the action."""
    pairs_seen: int | None
    """Where states and actions are both discrete: the (state, action) pairs in the log."""
    pairs_possible: int | None
    """The logged states times the actions."""


@dataclass(frozen=True)
class UnusableRows:
    reason: str
    rows: tuple[str, ...]
    """As the user would look them up, such as "row 7"."""


@dataclass(frozen=True)
class Summary:
    source: str
    observation_space: str
    action_space: str
    steps: int
    transitions: int
    """The steps whose successor is known."""
    starts: int
    episodes: EpisodeSummary | None
    """None for loose tuples."""
    rewards: Spread
    actions: ActionCoverage
    action_probs: Spread | None
    has_action_masks: bool
    assumptions: tuple[str, ...]
    unusable: tuple[UnusableRows, ...]


def summarize(data: Dataset) -> Summary:
    origin, rows = data.origin, data.logged
    return Summary(
        source=origin.name,
        observation_space=str(data.observation_space),
        action_space=str(data.action_space),
        steps=len(rows),
        transitions=len(data),
        starts=len(data.starts),
        episodes=None if data.episodes is None else summarize_episodes(data.episodes, data.episode_returns()),
        rewards=Spread.of(rows.rewards),
        actions=_coverage(data),
        action_probs=None if rows.action_probs is None else Spread.of(rows.action_probs),
        has_action_masks=rows.masks is not None,
        assumptions=origin.assumptions,
        unusable=tuple(
            UnusableRows(skipped.reason, tuple(map(origin.row_name, np.sort(skipped.rows).tolist())))
            for skipped in origin.skipped
        ),
    )


def summarize_episodes(index: EpisodeIndex, returns: Floats) -> EpisodeSummary:
    terminated, without_final = int(index.terminated.sum()), int(index.lacks_successor.sum())
    cut = len(index) - terminated - without_final
    return EpisodeSummary(len(index), terminated, cut, without_final, Spread.of(index.lengths), Spread.of(returns))


def _coverage(data: Dataset) -> ActionCoverage:
    schema, actions = data.action_schema, data.logged.actions
    if not schema.is_finite:
        parts = np.flatnonzero(schema.levels == 0).tolist()
        ranges = {data.origin.column_name("actions", part, schema): Spread.of(actions[:, part]) for part in parts}
        return ActionCoverage((), None, ranges, None, None)
    if schema.size <= MOST_ACTIONS_LISTED:
        members, codes = schema.members(), schema.indices(actions)
    else:
        index = RowIndex.of(actions)
        members, codes = index.rows, index.find(actions)
    counts = np.bincount(codes, minlength=len(members))
    listed = np.sort(np.argsort(-counts, kind="stable")[:MOST_ACTIONS_LISTED])
    cells = [array.reshape(len(listed), -1).astype(str) for array in leaves(schema.decode(members[listed]))]
    listing = tuple(
        ActionCount(", ".join(labels), count, count / len(actions))
        for labels, count in zip(np.hstack(cells).tolist(), counts[listed].tolist(), strict=True)
    )
    never_taken = schema.size - int(np.count_nonzero(counts))
    if not data.observation_schema.is_finite:
        return ActionCoverage(listing, never_taken, {}, None, None)
    states = RowIndex.of(data.logged.states)
    pairs = distinct(states.find(data.logged.states) * len(members) + codes)
    return ActionCoverage(listing, never_taken, {}, len(pairs), len(states) * schema.size)
