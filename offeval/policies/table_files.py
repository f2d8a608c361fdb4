"""Tables of probabilities in files: one row for each state, one column for each action."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from offeval.arrays import Batch
from offeval.errors import PolicyError
from offeval.policies.answers import checked_probs
from offeval.policies.columns import outputs_of_columns
from offeval.policies.policy import Policy, TablePolicy

STATE_HEADERS = ("", "state", "obs", "observation")


@dataclass(frozen=True, eq=False)
class HeadedTablePolicy(TablePolicy):
    """A table whose header says which action each column stands for."""

    header: tuple[str, ...]

    def raw_probs(self, observations: Batch) -> ArrayLike:
        probs = np.asarray(super().raw_probs(observations))
        if self.action_schema is None or not self.action_schema.is_finite:
            return probs
        return outputs_of_columns(self.header, len(self.header), self.action_schema).spread(probs, self.action_schema)


def read_npy(path: Path) -> Policy:
    return Policy.from_table(np.load(path, allow_pickle=False))


def read_csv(path: Path) -> Policy:
    """With or without a header; under one, a first column may number the states."""
    text = path.read_text(encoding="utf-8-sig")
    separator = next((mark for mark in "\t;," if mark in text), " ")
    lines = csv.reader((line.strip(" ") for line in text.splitlines()), delimiter=separator, skipinitialspace=True)
    rows = [row for row in lines if any(row)]
    if len({len(row) for row in rows}) != 1:
        raise PolicyError("A table needs at least one row, and the same number of cells in each.")
    if not _is_header(rows[0]):
        return Policy.from_table(_numbers(rows))
    header, values = [cell.strip() for cell in rows[0]], _numbers(rows[1:])
    if header[0].lower() in STATE_HEADERS:
        order = values[:, 0].argsort()
        if not np.array_equal(values[order, 0], np.arange(len(values))):
            raise PolicyError(f"Its first column must hold each state from 0 to {len(values) - 1} once.")
        header, values = header[1:], values[order, 1:]
    return HeadedTablePolicy(checked_probs(values), tuple(header))


def _numbers(rows: list[list[str]]) -> np.ndarray:
    return np.array([[float(cell.replace(",", ".")) for cell in row] for row in rows])


def _is_header(row: list[str]) -> bool:
    if row == ["0", "1"]:
        raise PolicyError(
            "Its first line, 0 and 1, could be a header or the first state's probabilities. "
            "Write a header as p0,p1 and probabilities as 0.0,1.0."
        )
    if all(cell.isdigit() for cell in row):
        return len(set(row)) == len(row) and sum(map(int, row)) > 1
    return any(cell.lstrip("-+")[:1] not in tuple("0123456789.,") for cell in row[1:])
