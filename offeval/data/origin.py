"""Where rows came from, so that an error can name the file, the row and the column."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offeval.arrays import Ints
from offeval.errors import DataError
from offeval.spaces import CellError, Schema, column_names


@dataclass(frozen=True, eq=False)
class SkippedRows:
    """Rows of the source that estimators cannot use, and why."""

    reason: str
    rows: Ints


@dataclass(frozen=True, eq=False)
class Origin:
    """What a reader knows about its source, beyond the values."""

    name: str = ""
    rows: Ints | None = None
    """For each step its row number in the source; by default its place, from 0."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a field such as "observations", the source's name for each of its encoded columns."""
    assumptions: tuple[str, ...] = ()
    """Sentences that say what the reader had to assume."""
    skipped: tuple[SkippedRows, ...] = ()
    kept: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Further columns of the source, by its own names, with one entry for each logged step."""
    parts: tuple[tuple[str, int], ...] = ()
    """For a folder: each file, and the number that its row 0 has in `rows`."""

    @staticmethod
    def of_arrays(observations: Any) -> "Origin":
        """Observations that come as a data frame keep its names."""
        names = column_names(observations)
        return Origin(columns={"observations": names} if names else {})

    @staticmethod
    def of_files(path: Path, files: Sequence[Path], first_rows: Sequence[int]) -> "Origin":
        """Of one file, or of a folder whose rows are numbered through."""
        names = (str(file.relative_to(path)) for file in files)
        return Origin(str(path), parts=tuple(zip(names, first_rows, strict=True)) if path.is_dir() else ())

    def row_numbers(self, steps: Any) -> Ints:
        return np.asarray(steps) if self.rows is None else self.rows[steps]

    def of_steps(self, steps: Any) -> "Origin":
        """The origin of a log that holds only these steps, in this order."""
        kept = {name: column[steps] for name, column in self.kept.items()}
        return replace(self, rows=self.row_numbers(steps), kept=kept)

    def skipping(self, steps: Any, reason: str) -> "Origin":
        """With a note that these steps, if there are any, could not be used."""
        numbers = self.row_numbers(steps)
        return replace(self, skipped=(*self.skipped, SkippedRows(reason, numbers))) if len(numbers) else self

    def row_name(self, number: int) -> str:
        """A row number as the user would look it up: "row 7", or "part-2.csv row 7"."""
        if not self.parts:
            return f"row {number}"
        file, first = self.parts[bisect_right(self.parts, number, key=lambda part: part[1]) - 1]
        return f"{file} row {number - first}"

    def error(self, problem: str, step: int | None = None, column: str | None = None) -> DataError:
        place = [
            self.name,
            "" if step is None else self.row_name(int(self.row_numbers(step))),
            "" if column is None else f"column {column}",
        ]
        prefix = ", ".join(filter(None, place))
        return DataError(f"{prefix}: {problem}" if prefix else problem)

    def column_name(self, name: str, column: int = 0, schema: Schema | None = None) -> str:
        if name in self.columns:
            return self.columns[name][min(column, len(self.columns[name]) - 1)]
        return name + (schema.column_names[column] if schema else "")

    @contextmanager
    def naming(self, name: str, schema: Schema | None = None, steps: Ints | None = None) -> Iterator[None]:
        """Restate errors about the field `name` in the source's terms. `steps` maps the batch's rows to steps."""
        try:
            yield
        except CellError as error:
            step = error.row if steps is None else int(steps[error.row])
            raise self.error(error.problem, step, self.column_name(name, error.column, schema)) from None
        except DataError as error:
            raise self.error(str(error), column=self.column_name(name)) from None
