"""`Problem`: a log and a definition of value, with the work that all policies share."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from offeval.arrays import BLOCK_CELLS, Floats, Ints, add_up
from offeval.data import Dataset
from offeval.data.rows import EpisodeIndex, Starts, Transitions
from offeval.devices import CPU
from offeval.errors import SettingError
from offeval.problem.blocks import Block, States
from offeval.problem.memory import Memo, Workspace
from offeval.problem.settings import Effort, check_settings
from offeval.problem.tally import Tally

T = TypeVar("T")

FOLDS = 4
EPISODES_FOR_FOLDS = 100
FEWEST_UNITS = 20
SAMPLE_ROWS = 4096
MOST_CHOICES_COUNTED = 512


@dataclass(frozen=True, eq=False)
class Problem:
    data: Dataset
    gamma: float
    horizon: int | None = None
    seed: int = 0
    effort: Effort = "default"
    device: str = CPU
    shared: Memo = field(default_factory=Memo, init=False, repr=False)
    """Work that does not depend on the policy is done once."""

    is_streamed: ClassVar[bool] = False
    """If so, `rows` and `blocks` are only a sample of the log, and `over_shards` is the way to all of it."""

    def __post_init__(self) -> None:
        if not isinstance(self.data, Dataset):
            raise SettingError(
                f"data must be a Dataset, not a {type(self.data).__name__}. Use load or Dataset.from_table; "
                "only evaluate and compare also take a stream."
            )
        object.__setattr__(self, "device", str(self.device))  # it may be a torch.device
        check_settings(self.gamma, self.horizon, self.seed, self.effort, self.device)
        if not self.data.transitions.weights.any():
            raise self.data.origin.error(
                "no row has a known successor. Store the final observations, or mark real endings as terminated."
            )
        if self.gamma == 1 and self.horizon is None and not self.tally.ending_share:
            raise SettingError(
                "With gamma = 1 episodes must end, but none in the log terminates: a time limit is not an ending. "
                "Lower gamma, or set horizon to the number of steps that count."
            )

    @property
    def steps(self) -> int:
        """The number of columns of q and w: one for each step of a horizon, else one for all steps."""
        return self.horizon or 1

    @property
    def weight_scale(self) -> float:
        """w is this multiple of the discounted visits over the log's distribution."""
        return 1.0 if self.gamma == 1 else 1 - self.gamma

    def one_step_later(self, values: Floats) -> Floats:
        """Each step's column moved to the step before: what a backup reads. Nothing follows a horizon."""
        return values if self.horizon is None else np.pad(values[:, 1:], ((0, 0), (0, 1)))

    def one_step_earlier(self, values: Floats) -> Floats:
        """The transpose of `one_step_later`."""
        return values if self.horizon is None else np.pad(values[:, :-1], ((0, 0), (1, 0)))

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that an answer does not depend on what else was asked."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def over_shards(self, work: Callable[..., T], *arguments: Any) -> Iterator[T]:
        """work(shard, *arguments) for each shard of the log, in order. A log in memory is its own only shard."""
        yield work(self, *arguments)

    def recast(self, change: Callable[[Dataset], Dataset]) -> "Problem":
        """The same question on the log as `change` rewrites it, row by row."""
        return replace(self, data=change(self.data))

    @cached_property
    def tally(self) -> Tally:
        return add_up(self.over_shards(_tally))

    @property
    def mean_discount(self) -> float:
        return self.gamma * max(0.0, 1 - self.tally.ending_share)

    @property
    def episode_index(self) -> EpisodeIndex | None:
        """That of the whole log; None for loose tuples."""
        return self.data.episodes

    @property
    def log_rows(self) -> int:
        return len(self.data.logged)

    @property
    def most_rows_at_once(self) -> int:
        """Of the log, or of its largest shard."""
        return len(self.rows)

    @cached_property
    def folds(self) -> int:
        """More than 1 only with enough episodes to spare some."""
        return FOLDS if self.episode_index is not None and len(self.episode_index) >= EPISODES_FOR_FOLDS else 1

    @cached_property
    def episode_folds(self) -> Ints:
        episodes = len(self.data.logged if self.episode_index is None else self.episode_index)
        return (self.rng("folds").permutation(episodes) % self.folds).astype(np.int8)

    @cached_property
    def row_places(self) -> Ints:
        """Where each of `rows` stands in `data.transitions`."""
        rows = self.data.transitions
        folds = np.where(rows.weights > 0, self.episode_folds[rows.episodes], -1)
        return np.concatenate([np.flatnonzero(folds == fold) for fold in range(self.folds)])

    @cached_property
    def rows(self) -> Transitions:
        """The rows that count, fold by fold, with weights that sum to 1."""
        rows = self.data.transitions[self.row_places]
        return replace(rows, weights=rows.weights / self._total_weight)

    @cached_property
    def row_folds(self) -> Ints:
        return self.episode_folds[self.rows.episodes]

    @cached_property
    def row_steps(self) -> Ints:
        """Each row's step within its episode; 0 for loose tuples."""
        episodes = self.rows.episodes
        firsts = np.flatnonzero(np.diff(episodes, prepend=-1))
        return np.arange(len(episodes)) - firsts.repeat(np.diff(firsts, append=len(episodes)))

    @cached_property
    def row_emphasis(self) -> Floats:
        """Where to spend a limited budget, with mean 1: half on all rows, half on the early steps that count most."""
        early = self.gamma**self.row_steps
        return (1 + early / early.mean()) / 2

    @cached_property
    def discounts(self) -> Floats:
        return np.where(self.rows.terminated, 0.0, self.gamma)

    @cached_property
    def starts(self) -> Starts:
        """The start states, with weights that sum to 1."""
        return replace(self.data.starts, weights=self.data.starts.weights / self.data.starts.weights.sum())

    @cached_property
    def row_units(self) -> Ints:
        """The independent unit of each row: its episode, or a stretch of it where episodes are too few.

        Bellman errors are uncorrelated along an episode, so stretches serve for the variance as well.
        """
        episodes = len(self.episode_folds)
        if episodes >= FEWEST_UNITS:
            return self.rows.episodes
        stretch = max(1, len(self.rows) // FEWEST_UNITS)
        opens_stretch = (self.row_steps % stretch == 0) & (self.row_steps > 0)
        return np.where(self.row_steps < stretch, self.rows.episodes, episodes - 1 + opens_stretch.cumsum())

    def blocks(self, width: int) -> Iterable[Block]:
        """All rows, in blocks that suit work of `width` cells a row."""
        size = self._block_size(width)
        return self.shared(("blocks", size), lambda: list(self._cut_into_blocks(size)))

    def start_blocks(self, width: int) -> list[tuple[slice, States]]:
        """The start states, in blocks likewise."""
        size = self._block_size(width)
        spans = [slice(start, start + size) for start in range(0, len(self.starts), size)]
        return self.shared(
            ("start blocks", size),
            lambda: [(span, States(self.starts.states[span], self._workspace)) for span in spans],
        )

    @cached_property
    def sample(self) -> Block:
        """A random sample of the rows, for checks and scales that need no more."""
        count = min(SAMPLE_ROWS, len(self.rows))
        return self._block(np.sort(self.rng("sample").choice(len(self.rows), count, replace=False)), 0)

    @property
    def _total_weight(self) -> float:
        return float(self.data.transitions.weights.sum())

    @cached_property
    def _workspace(self) -> Workspace:
        return Workspace(self.device)

    def _block_size(self, width: int) -> int:
        """A power of two, so that work of similar widths meets in the same blocks and their caches."""
        states, actions = self.data.observation_schema, self.data.action_schema
        choices = min(actions.size, MOST_CHOICES_COUNTED) if actions.is_finite else 1
        return 1 << max(0, (BLOCK_CELLS // (max(width, states.width, choices) + self.steps)).bit_length() - 1)

    def _cut_into_blocks(self, size: int) -> Iterator[Block]:
        edges = np.searchsorted(self.row_folds, np.arange(self.folds + 1)).tolist()
        for fold in range(self.folds):
            for start in range(edges[fold], edges[fold + 1], size):
                yield self._block(slice(start, min(start + size, edges[fold + 1])), fold)

    def _block(self, span: slice | Ints, fold: int) -> Block:
        rows = self.rows[span]
        next_states = States(rows.next_states, self._workspace)
        states = States(rows.states, self._workspace, next_states)
        return Block(span, fold, rows, states, next_states, self.discounts[span], self.log_rows)


def _tally(shard: Problem) -> Tally:
    rows, logged = shard.rows, shard.data.logged
    rewards = [logged.rewards[kind] for kind in (~logged.terminated, logged.terminated)]
    return Tally(
        rows=len(rows),
        fold_shares=np.bincount(shard.row_folds, rows.weights, shard.folds).astype(float),
        squared_weights=float(rows.weights @ rows.weights),
        mean_reward=float(rows.weights @ rows.rewards),
        ending_share=float(rows.weights[rows.terminated].sum()),
        least_rewards=np.array([part.min(initial=np.inf) for part in rewards]),
        most_rewards=np.array([part.max(initial=-np.inf) for part in rewards]),
    )
