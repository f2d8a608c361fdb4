"""Tables of probabilities in files: one row for each state, one column for each action."""

import csv
from contextlib import suppress
from pathlib import Path

import numpy as np

from offeval.errors import PolicyError
from offeval.policies.answers import checked_probs
from offeval.policies.policy import Policy
from offeval.policies.tables import HeadedTablePolicy

STATE_HEADERS = ("", "state", "obs", "observation")


def read_npy(path: Path) -> Policy:
    return Policy.from_table(np.load(path, allow_pickle=False))


def read_csv(path: Path) -> Policy:
    """With or without a header; under one, a first column may name the states."""
    text = path.read_text(encoding="utf-8-sig")
    separator = next((mark for mark in "\t;," if mark in text), " ")
    lines = csv.reader((line.strip(" ") for line in text.splitlines()), delimiter=separator, skipinitialspace=True)
    rows = [row for row in lines if any(row)]
    if len({len(row) for row in rows}) != 1:
        raise PolicyError("A table needs at least one row, and the same number of cells in each.")
    if not _is_header(rows[0]):
        return Policy.from_table(_numbers(rows))
    header, body = tuple(cell.strip() for cell in rows[0]), rows[1:]
    if header[0].lower() not in STATE_HEADERS:
        return HeadedTablePolicy(checked_probs(_numbers(body)), header)
    states = np.array([row[0].strip() for row in body])
    with suppress(ValueError):
        states = _numbers([row[:1] for row in body])[:, 0]
    if len(set(states.tolist())) < len(states):
        raise PolicyError("Its first column must hold each state once.")
    is_row_count = not header[0] and np.array_equal(states, np.arange(len(states)))  # as pandas writes it
    probs = checked_probs(_numbers([row[1:] for row in body]))
    return HeadedTablePolicy(probs, header[1:], None if is_row_count else states)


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
