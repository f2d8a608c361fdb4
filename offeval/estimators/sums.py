"""Passes over the rows: sums of a term for each block, kept by fold so that any fold can be left out."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import add
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from offeval.arrays import Floats, add_up
from offeval.errors import SettingError
from offeval.functions.features import Matrix
from offeval.problem import Block
from offeval.problem.target import Scope, over_shards, problem_of

Term: TypeAlias = tuple[Callable[..., Matrix], tuple[Any, ...]]

MOST_SPARSE_ENTRIES = 2**27


@dataclass(frozen=True, eq=False)
class FoldSums:
    """An expectation under the log, as one sum for each fold."""

    sums: Sequence[Matrix]
    shares: Floats

    def mean(self, without: int | None = None) -> Matrix:
        if without is None:
            return self._total
        others = (part for fold, part in enumerate(self.sums) if fold != without)
        return add_up(others) / (1 - self.shares[without])

    @cached_property
    def _total(self) -> Matrix:
        return add_up(self.sums)


@dataclass(frozen=True, eq=False)
class RowSum:
    """The sum of term(scope, block, *arguments) over the whole log. The scope keeps it, once it is made.

    The term may run on a shard in another process, so it must take all that it needs as arguments.
    """

    scope: Scope
    width: int
    """Cells of memory that the term takes for one row."""
    term: Callable[..., Matrix]
    arguments: tuple[Hashable, ...]
    finish: Callable[[Matrix], Matrix] = lambda total: total
    """A linear step that is cheaper after the sum than before it."""

    @property
    def key(self) -> Hashable:
        return self.term, self.arguments

    def mean(self, without: int | None = None) -> Matrix:
        """On all folds but `without`."""
        sum_together([self])
        return self.scope.shared[self.key].mean(without)


def sum_together(wanted: Iterable[RowSum]) -> None:
    """Make the sums that are not yet made, all on one problem. Those of one width share a pass, and so its features."""
    missing = {(each.scope, each.key): each for each in wanted if each.key not in each.scope.shared}.values()
    for width in dict.fromkeys(each.width for each in missing):
        group = [each for each in missing if each.width == width]
        scopes, terms = [each.scope for each in group], [(each.term, each.arguments) for each in group]
        totals = add_up(over_shards(scopes, _sums_by_fold, width, terms))
        for each, by_fold in zip(group, totals.parts, strict=True):
            sums = [each.finish(part) for part in by_fold.parts]
            each.scope.shared[each.key] = FoldSums(sums, problem_of(each.scope).tally.fold_shares)


@dataclass(frozen=True, eq=False)
class _Several:
    """Sums that grow side by side."""

    parts: Sequence[Any]

    def __add__(self, other: "_Several") -> "_Several":
        return _Several(list(map(add, self.parts, other.parts)))

    def __post_init__(self) -> None:
        if sum(part.size for part in self.parts if sparse.issparse(part)) > MOST_SPARSE_ENTRIES:
            raise SettingError(
                f"The table's equations have over {MOST_SPARSE_ENTRIES:,} terms: one for each logged transition and "
                "each action that may follow it. Give the policy as Policy.from_sampler or Policy.from_function, "
                "or use MinimaxQ(Kernel())."
            )

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


def _sums_by_fold(scopes: Sequence[Scope], width: int, terms: Sequence[Term]) -> _Several:
    """For each term, a sum for each fold. Blocks may work in single precision; their sums are added up in double."""
    problem = problem_of(scopes[0])

    def terms_on(block: Block) -> _Several:
        parts = (term(scope, block, *arguments) for scope, (term, arguments) in zip(scopes, terms, strict=True))
        return _Several([part.astype(np.float64, copy=False) for part in parts])

    by_fold = groupby(problem.blocks(width), key=lambda block: block.fold)
    totals = {fold: add_up(map(terms_on, blocks)).parts for fold, blocks in by_fold}
    some = totals[min(totals)]
    folds = [totals.get(fold) or [0 * part for part in some] for fold in range(problem.folds)]
    return _Several([_Several(parts) for parts in zip(*folds, strict=True)])
