"""How often a policy meets each logged row, as a weight function has it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from offeval.arrays import Floats
from offeval.functions.bellman import by_step
from offeval.functions.pair_functions import RowFunction
from offeval.problem import Block, Problem, Target

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class RowVisits:
    """For each of a problem's rows, the target's discounted visits over the log's distribution."""

    total: Floats
    onward: Floats
    """The visits after which another step counts: all of them, unless there is a horizon."""

    @staticmethod
    def blank(problem: Problem) -> "RowVisits":
        total = np.empty(len(problem.rows))
        return RowVisits(total, total if problem.horizon is None else np.empty(len(total)))

    def fill(self, problem: Problem, ws: Sequence[RowFunction], block: Block) -> Floats:
        """Enter a block's visits, and give them by step. Given one w for every fold, a row meets that of its fold."""
        visits = by_step(problem, ws[block.fold % len(ws)].logged(block)) / problem.weight_scale
        self.total[block.span] = visits.sum(axis=1)
        self.onward[block.span] = problem.one_step_earlier(visits).sum(axis=1)
        return visits


@dataclass(frozen=True, eq=False)
class Visits(RowVisits):
    """With the weight functions that gave them, and their sums over the whole log."""

    ws: Sequence[RowFunction]
    mass: float
    """E total."""
    onward_mass: float
    """E γ onward, with γ as 0 where a row terminates."""
    effective_rows: float
    """The number of equally weighted rows that would give the same variance."""

    def over_shards(self, target: Target, work: Callable[..., T], *arguments: Any) -> Iterator[T]:
        """work(target, visits, *arguments) on each shard of the log."""
        if target.problem.is_streamed:
            return target.over_shards(_on_shard, self.ws, work, *arguments)
        return target.over_shards(work, self, *arguments)


def row_visits(problem: Problem, ws: Sequence[RowFunction]) -> RowVisits:
    visits = RowVisits.blank(problem)
    for block in problem.blocks(ws[0].width):
        visits.fill(problem, ws, block)
    return visits


def _on_shard(shard: Target, ws: Sequence[RowFunction], work: Callable[..., T], *arguments: Any) -> T:
    return work(shard, row_visits(shard.problem, ws), *arguments)
