"""The file that `Recorder` writes: JSON lines, with the spaces first and then one line for each reset or step."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from offeval.data.env_masks import MaskRoll, without_ignored_masks
from offeval.data.episodes import Episodes
from offeval.data.formats.reading import Declared, lines_of, parse_line, with_starts
from offeval.data.origin import Origin, SkippedRows
from offeval.errors import DataError
from offeval.spaces.description import describe_space, space_from_description

FORMAT, VERSION = "offeval-recording", 1
OPENING = json.dumps({"format": FORMAT})[:-1].encode()
"""How every recording begins."""

_STEP_KEYS = ("action", "reward", "observation", "terminated", "truncated")
_encode = json.JSONEncoder(default=lambda value: value.tolist()).encode


def header(observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> dict[str, Any]:
    described = Declared._fields, map(describe_space, (observation_space, action_space))
    return {"format": FORMAT, "version": VERSION, **dict(zip(*described, strict=True))}


def as_line(fields: dict[str, Any]) -> bytes:
    return _encode(fields).encode() + b"\n"


def read(files: list[Path], name: str, declared: Declared) -> Episodes:
    headers, pairs, numbers, torn = [], [], [], []
    for path in files:
        lines = lines_of(path)
        headers.append(parse_line(next(lines, (1, b""))[1], 1, path))
        if headers[-1].get("version") != VERSION:
            raise DataError(f"{path} is not a recording of version {VERSION}. Move it away, or upgrade offeval.")
        if headers[-1] != headers[0]:
            raise DataError(f"{path} has other spaces than {files[0]}. Load the recordings one by one.")
        previous = None
        for number, line in lines:
            try:
                event = parse_line(line, number, path)
            except DataError:
                if line.endswith(b"\n"):
                    raise
                torn.append(number)  # the writer was stopped, or is still at work
                break
            if "action" in event:
                if previous is None or not all(key in event for key in _STEP_KEYS):
                    raise DataError(f"{path}, line {number}: a step needs {list(_STEP_KEYS)}, and a reset before it.")
                pairs.append((previous, event))
                numbers.append(number)
            previous = event
    stored = Declared(*(space_from_description(headers[0][key]) for key in Declared._fields))
    return _episodes(pairs, Origin(name, np.array(numbers)), torn, declared.otherwise(*stored))


def _episodes(pairs: list[tuple[Any, Any]], origin: Origin, torn: list[int], declared: Declared) -> Episodes:
    """`pairs` holds each step with the line before it, which has the observation that the action answered."""
    is_start = np.array(["action" not in before for before, _ in pairs], bool)
    actions, rewards, following, terminated, truncated = ([step[key] for _, step in pairs] for key in _STEP_KEYS)
    probs = [step["action_prob"] for _, step in pairs if "action_prob" in step]
    masks = MaskRoll()
    for row, (before, _) in enumerate(pairs):
        if "action_mask" in before:
            masks.add(row, before["action_mask"])
    is_partial = 0 < len(probs) < len(pairs)
    assumptions = (f"Only {len(probs):,} steps have a probability, so all were left out.",) if is_partial else ()
    skipped = (SkippedRows("the recording stopped in the middle of this line", np.array(torn)),) if torn else ()
    episodes = Episodes.from_rows(
        observations=[before["observation"] for before, _ in pairs],
        actions=actions,
        rewards=rewards,
        next_observations=following,
        terminated=terminated,
        truncated=truncated,
        episode_ids=is_start.cumsum(),
        action_probs=probs if probs and not is_partial else None,
        action_masks=masks.table(len(pairs)),
        origin=Origin(origin.name, origin.rows, assumptions=assumptions, skipped=skipped),
        **declared._asdict(),
    )
    return without_ignored_masks(with_starts(episodes, is_start))
