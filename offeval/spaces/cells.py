"""Checks on single values, with errors that keep the row and the column."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Bools
from offeval.errors import DataError

LARGEST_MAGNITUDE = 1e30
"""Larger numbers are sentinels or overflows, not measurements."""


class CellError(DataError):
    """One value does not fit its space. Callers that know the file turn `row` and `column` into its own terms."""

    def __init__(self, problem: str, row: int, column: int) -> None:
        super().__init__(f"row {row}, column {column}: {problem}")
        self.problem, self.row, self.column = problem, row, column


class UnknownLabelError(CellError):
    """Values are not among the labels of a finite space; `labels` holds all of them."""

    def __init__(self, problem: str, row: int, column: int, labels: NDArray[Any]) -> None:
        super().__init__(problem, row, column)
        self.labels = labels


def check_numbers(matrix: NDArray[Any], first_column: int = 0) -> NDArray[Any]:
    """The matrix as numbers, all of them finite and of a plausible size."""
    if matrix.dtype.kind not in "biuf":
        # One word in a column turns its numbers into text too, so look for the word first.
        for is_number in (_reads_as_number, lambda cell: isinstance(cell, Real | np.bool_)):
            is_bad = ~np.vectorize(is_number, otypes=[bool])(matrix.astype(object))
            refuse_first(is_bad, matrix, first_column, "is not a number. Mend it, or declare a space of labels.")
        matrix = matrix.astype(np.float64)
    if matrix.dtype.kind == "f" and matrix.size and not float(max(matrix.max(), -matrix.min())) <= LARGEST_MAGNITUDE:
        mend = f"is not a finite number of size {LARGEST_MAGNITUDE:g} or less. Mend it, or remove its episode."
        refuse_first(~(np.abs(matrix) <= np.float64(LARGEST_MAGNITUDE)), matrix, first_column, mend)
    return matrix


def _reads_as_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def refuse_first(is_bad: Bools, matrix: NDArray[Any], first_column: int, problem: str) -> None:
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0].tolist()
        raise CellError(f"{matrix.item(row, column)!r:.60} {problem}", row, first_column + column)
