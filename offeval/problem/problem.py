"""`Problem`: a log and a definition of value, with the work that all policies share."""

import numbers
import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np

from offeval.arrays import BLOCK_CELLS, Floats, Ints
from offeval.data import Dataset
from offeval.data.rows import Starts, Transitions
from offeval.errors import SettingError
from offeval.problem.blocks import Allowance, Block, States

Effort: TypeAlias = Literal["quick", "default", "thorough"]
T = TypeVar("T")

FOLDS = 4
EPISODES_FOR_FOLDS = 100
FEWEST_UNITS = 20
SAMPLE_ROWS = 4096
LONGEST_HORIZON = 100_000


@dataclass(frozen=True, eq=False)
class Problem:
    data: Dataset
    gamma: float
    horizon: int | None = None
    seed: int = 0
    effort: Effort = "default"
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.gamma, numbers.Real) or not 0 <= self.gamma <= 1:
            raise SettingError(f"gamma must be a number from 0 to 1, not {self.gamma!r}.")
        if self.horizon is not None and not (_is_whole(self.horizon) and 1 <= self.horizon <= LONGEST_HORIZON):
            raise SettingError(f"horizon must be a whole number from 1 to {LONGEST_HORIZON:,}, not {self.horizon!r}.")
        if not _is_whole(self.seed) or self.seed < 0:
            raise SettingError(f"seed must be a whole number, 0 or more, not {self.seed!r}.")
        if self.effort not in get_args(Effort):
            raise SettingError(f"effort must be one of {get_args(Effort)}, not {self.effort!r}.")
        if not self.data.transitions.weights.any():
            raise self.data.origin.error(
                "no row has a known successor. Store the final observations, or mark real endings as terminated."
            )
        if self.gamma == 1 and self.horizon is None and not self.rows.terminated.any():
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

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work that does not depend on the policy is done once."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    @cached_property
    def folds(self) -> int:
        """More than 1 only with enough episodes to spare some."""
        return FOLDS if self.data.episodes is not None and len(self.data.episodes) >= EPISODES_FOR_FOLDS else 1

    @cached_property
    def episode_folds(self) -> Ints:
        episodes = int(self.data.logged.episodes[-1]) + 1
        return (self.rng("folds").permutation(episodes) % self.folds).astype(np.int8)

    @cached_property
    def row_places(self) -> Ints:
        """Where each of `rows` stands in `data.transitions`."""
        usable = np.flatnonzero(self.data.transitions.weights)
        return usable[np.argsort(self.episode_folds[self.data.transitions.episodes[usable]], kind="stable")]

    @cached_property
    def rows(self) -> Transitions:
        """The rows that count, fold by fold, with weights that sum to 1."""
        rows = self.data.transitions[self.row_places]
        return replace(rows, weights=rows.weights / rows.weights.sum())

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

    def blocks(self, width: int) -> list[Block]:
        """All rows, in blocks that suit work of `width` cells a row."""
        size = self._block_size(width)
        return self.shared(("blocks", size), lambda: self._cut_into_blocks(size))

    def start_blocks(self, width: int) -> list[tuple[slice, States]]:
        """The start states, in blocks likewise."""
        size = self._block_size(width)
        spans = [slice(start, start + size) for start in range(0, len(self.starts), size)]
        return self.shared(
            ("start blocks", size),
            lambda: [(span, States(self.starts.states[span], self._allowance)) for span in spans],
        )

    @cached_property
    def sample(self) -> Block:
        """A random sample of the rows, for checks and scales that need no more."""
        count = min(SAMPLE_ROWS, len(self.rows))
        return self._block(np.sort(self.rng("sample").choice(len(self.rows), count, replace=False)), 0)

    @cached_property
    def _allowance(self) -> Allowance:
        return Allowance()

    def _block_size(self, width: int) -> int:
        """A power of two, so that work of similar widths meets in the same blocks and their caches."""
        return 1 << max(0, (BLOCK_CELLS // (width + self.steps)).bit_length() - 1)

    def _cut_into_blocks(self, size: int) -> list[Block]:
        edges = np.searchsorted(self.row_folds, np.arange(self.folds + 1)).tolist()
        return [
            self._block(slice(start, min(start + size, edges[fold + 1])), fold)
            for fold in range(self.folds)
            for start in range(edges[fold], edges[fold + 1], size)
        ]

    def _block(self, span: slice | Ints, fold: int) -> Block:
        rows = self.rows[span]
        states, next_states = States(rows.states, self._allowance), States(rows.next_states, self._allowance)
        return Block(span, fold, rows, states, next_states, self.discounts[span])


def _is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
