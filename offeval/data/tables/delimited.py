"""CSV and its kin. Every cell is read as text, so that one rule decides what is a number."""

import csv
import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from offeval.arrays import Ints
from offeval.data import limits
from offeval.data.tables.formulas import unguarded
from offeval.data.tables.options import TableOptions
from offeval.data.tables.roles import count_known, listed, plain
from offeval.data.tables.table import literal_path
from offeval.data.tables.text_files import copy_as_utf8
from offeval.errors import DataError

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 100


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [unguarded(cell.strip()) or f"(column {place})" for place, cell in enumerate(self.cells, 1)]


def read_delimited(database: Any, files: list[Path], scratch: Path, options: TableOptions) -> tuple[Header, list[Ints]]:
    """Fill the table `cells`. Gives the first file's header, and for each file the line of each row."""
    import duckdb

    first = None
    lines_of_rows: list[Ints] = []
    copy = scratch / "part.csv"
    for file in files:
        line_count = copy_as_utf8(file, copy, options.encoding)
        header = _find_header(copy, file, options)
        if first is None:
            first, columns = header, (f"c{place} VARCHAR" for place in range(len(header.cells)))
            database.execute(f"CREATE TABLE cells ({', '.join(columns)})")
        places = _places(header.names, first.names, file, files[0])
        lines: Ints = np.arange(header.line + 1, line_count + 1)
        database.begin()
        try:
            is_tidy = _insert(database, copy, header.separator, header.line, places) == len(lines)
            is_tidy = is_tidy and not _repeats_header(copy, header)
        except duckdb.InvalidInputException:
            is_tidy = False
        if is_tidy:
            database.commit()
        else:
            database.rollback()
            lines = _tidy(copy, scratch / "tidy.csv", header, file)
            _insert(database, scratch / "tidy.csv", ",", 0, places)
        lines_of_rows.append(lines)
    return first or header, lines_of_rows


def columns_differ(file: Path, first_file: Path, odd: set[str]) -> DataError:
    problem = f"it and {first_file.name} differ in the columns {listed(sorted(odd))}."
    return DataError(f"{file}: {problem} Give all parts of a log the same columns, and keep other tables apart.")


def _find_header(copy: Path, file: Path, options: TableOptions) -> Header:
    """The line and the separator that give the most names of roles, or else the most words."""
    with copy.open(encoding="utf-8") as text:
        lines = list(islice(text, HEADER_SEARCH_LINES))
    best, best_score = None, (0, 0)
    for number, line in enumerate(lines, 1):
        for separator in (mark for mark in SEPARATORS if mark in line):
            cells = [cell.strip().strip('"') for cell in line.split(separator, limits.COLUMNS.most)]
            words = [cell for cell in cells if cell[:1].isalpha() and len(cell) <= limits.LABEL_LENGTH.most]
            if (score := (count_known(words, options), len(words))) > best_score:
                best, best_score = (number, separator, line), score
        if best_score[0] >= 3:
            break
    if best is None:
        raise DataError(
            f"{file}: no header was found. Start it with column names, parted by commas, semicolons or tabs."
        )
    number, separator, line = best
    limits.COLUMNS.check(line.count(separator) + 1, str(file))
    _, cells = next(_records([line], separator, file))
    return Header(number, separator, cells)


def _places(names: list[str], first_names: list[str], file: Path, first_file: Path) -> list[int]:
    """Where each column of a part stands in the first part."""
    if names == first_names:
        return list(range(len(names)))
    places = {plain(name): place for place, name in enumerate(first_names)}
    if sorted(map(plain, names)) != sorted(places):
        raise columns_differ(file, first_file, set(names) ^ set(first_names))
    return [places[plain(name)] for name in names]


def _insert(database: Any, path: Path, separator: str, skip: int, places: list[int]) -> int:
    query = """
        INSERT INTO cells BY NAME FROM read_csv(
            ?, delim = ?, skip = ?, columns = ?, quote = '"', escape = '"', new_line = '\\n',
            header = false, auto_detect = false, hive_partitioning = false)"""
    columns = {f"c{place}": "VARCHAR" for place in places}
    return database.execute(query, [literal_path(path), separator, skip, columns]).fetchall()[0][0]


def _repeats_header(copy: Path, header: Header) -> bool:
    """Joining parts with `cat` leaves their headers among the rows."""
    with copy.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        *_, line = (text.readline() for _ in range(header.line))
        return text.find(line) >= 0


def _tidy(copy: Path, tidy: Path, header: Header, file: Path) -> Ints:
    """The slow way, for a file whose rows are not simply its lines: rewrite it, and note where each row began."""
    width, lines = len(header.names), []
    with copy.open(encoding="utf-8") as text, tidy.open("w", encoding="utf-8", newline="") as target:
        writer = csv.writer(target, lineterminator="\n")
        for line, cells in _records(islice(text, header.line, None), header.separator, file, header.line):
            if not "".join(cells).strip() or cells == header.cells:
                continue
            if len(cells) < width or "".join(cells[width:]).strip():
                raise DataError(
                    f"{file}, row {line}: it has {len(cells)} cells, but the header has {width}. "
                    f"Complete or remove the row, and put quotes around cells that hold {header.separator!r}."
                )
            writer.writerow(cells[:width])
            lines.append(line)
    return np.array(lines, int)


def _records(lines: Any, separator: str, file: Path, lines_before: int = 0) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = lines_before + 1
    try:
        for cells in reader:
            yield line, cells
            line = lines_before + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{file}, row {line}: {error}. Is a quote left open, or the file cut short?") from None
