"""A problem on a streamed log: a sample to fit on, and shards that are read one at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from offeval.arrays import Ints
from offeval.data import Dataset
from offeval.data.rows import EpisodeIndex
from offeval.devices import check_device
from offeval.problem.blocks import Block
from offeval.problem.memory import Allowance, Workspace
from offeval.problem.problem import Problem
from offeval.streaming import Shard, Stream
from offeval.tasks import Runner

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamedProblem(Problem):
    """Its `data` is the stream's sample, which has the starts and the episode numbers of the whole log."""

    stream: Stream
    run: Runner = field(default=map)
    changes: tuple[Callable[[Dataset], Dataset], ...] = ()
    """What `recast` did to the sample, and so must be done to each shard."""

    is_streamed: ClassVar[bool] = True

    @property
    def episode_index(self) -> EpisodeIndex:
        return self.stream.episodes

    @property
    def log_rows(self) -> int:
        return self.stream.summary.steps

    @cached_property
    def most_rows_at_once(self) -> int:
        return max(int(self.stream.episodes.lengths[shard.episodes].sum()) for shard in self.stream.shards)

    def recast(self, change: Callable[[Dataset], Dataset]) -> Problem:
        return replace(self, data=change(self.data), changes=(*self.changes, change))

    def over_shards(self, work: Callable[..., T], *arguments: Any) -> Iterator[T]:
        question = partial(
            ShardProblem,
            gamma=self.gamma,
            horizon=self.horizon,
            seed=self.seed,
            effort=self.effort,
            device=self.device,
            log_folds=self.folds,
            log_size=self.log_rows,
            log_weight=self.stream.weight,
        )
        places = ((shard, self.episode_folds[shard.episodes]) for shard in self.stream.shards)
        return self.run(partial(_work_on, question, self.changes, work, arguments), places)


@dataclass(frozen=True, eq=False, kw_only=True)
class ShardProblem(Problem):
    """One shard, whose weights sum to its share of the log. It lives for one piece of work."""

    first_episode: int
    own_folds: Ints
    log_folds: int
    log_size: int
    log_weight: float

    def __post_init__(self) -> None:
        """The question was checked against the whole log, but this may be another machine."""
        check_device(self.device)

    @property
    def log_rows(self) -> int:
        return self.log_size

    @cached_property
    def folds(self) -> int:
        return self.log_folds

    @cached_property
    def episode_folds(self) -> Ints:
        return self.own_folds

    @cached_property
    def row_units(self) -> Ints:
        return self.rows.episodes

    def rng(self, purpose: str) -> np.random.Generator:
        return super().rng(f"{purpose} from episode {self.first_episode}")

    def blocks(self, width: int) -> Iterable[Block]:
        """Each is dropped, with all that it has kept, before the next is made."""
        return self._cut_into_blocks(self._block_size(width))

    @property
    def _total_weight(self) -> float:
        return self.log_weight

    @cached_property
    def _workspace(self) -> Workspace:
        return Workspace(self.device, Allowance(2**62))


def _work_on(
    question: Callable[..., Problem],
    changes: tuple[Callable[[Dataset], Dataset], ...],
    work: Callable[..., T],
    arguments: tuple[Any, ...],
    place: tuple[Shard, Ints],
) -> T:
    shard, folds = place
    data = shard.read()
    for change in changes:
        data = change(data)
    return work(question(data, first_episode=shard.episodes.start, own_folds=folds), *arguments)
