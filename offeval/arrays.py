"""Names for the kinds of array that pass between the parts, and the few helpers that all of them use."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Batch: TypeAlias = Any
"""Observations or actions as users see them: an array with one row each, or a tuple or dict of batches."""

Encoded: TypeAlias = NDArray[Any]
"""A batch as estimators see it: one matrix, with a code in each categorical column. See `Schema`."""

BLOCK_CELLS = 2**21
"""Cells in one block of work: small enough for the cache, large enough for fast matrix products."""


def slices(rows: int, width: int) -> Iterator[slice]:
    """Cut `rows` into blocks of about `BLOCK_CELLS` cells, where working on a row takes `width` cells."""
    size = max(1, BLOCK_CELLS // max(1, width))
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def add_up(parts: Iterable[Any]) -> Any:
    """The sum of one or more parts. Only those of like `size` meet, so that a growing sparse total is seldom copied."""
    stack: list[Any] = []
    for part in parts:
        stack.append(part)
        while len(stack) > 1 and getattr(stack[-2], "size", 0) <= 1.5 * getattr(stack[-1], "size", 0):
            stack[-2:] = [stack[-2] + stack[-1]]
    return sum(stack[-2::-1], start=stack[-1])


def draw_columns(probs: Floats, rng: np.random.Generator) -> Ints:
    """One column of each row, drawn in proportion to the row's entries."""
    cumulative = probs.cumsum(axis=1)
    return (cumulative[:, :-1] <= rng.random((len(probs), 1)) * cumulative[:, -1:]).sum(axis=1)


def draw_places(chances: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Independent draws in proportion to `chances`. For many, this is several times as quick as `rng.choice`."""
    counts = rng.multinomial(count, chances / chances.sum(dtype=float))
    return rng.permutation(np.arange(len(chances)).repeat(counts))
