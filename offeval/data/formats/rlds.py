"""RLDS-style episodes or steps, from any iterable, so that TensorFlow is not needed."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from offeval.data.episodes import Episode, Episodes
from offeval.data.formats.reading import Declared, as_probabilities, probability_key
from offeval.data.origin import Origin, SkippedRows
from offeval.errors import DataError
from offeval.spaces import batch_length, take

Step = Mapping[str, Any]


def is_episode_or_step(item: Any) -> bool:
    return isinstance(item, Mapping) and ("steps" in item or {"is_first", "is_last"} <= item.keys())


def read(items: Iterable[Any], name: str, declared: Declared) -> Episodes:
    episodes: list[Episode] = []
    rows: list[int] = []
    skipped: dict[str, list[int]] = {}
    assumptions: set[str] = set()
    first_row = 0
    for steps, is_invalid in _runs(items):
        # Steps past the first terminal one only pad the episode.
        end = next((place + 1 for place, step in enumerate(steps) if step.get("is_terminal")), len(steps))
        has_final = bool(steps[end - 1]["is_last"] or steps[end - 1].get("is_terminal"))
        length, numbers = end - has_final, range(first_row, first_row + len(steps))
        if is_invalid or not length:
            reason = "the episode is flagged as invalid" if is_invalid else "the episode ends before its first action"
            skipped.setdefault(reason, []).extend(numbers)
        else:
            if end < len(steps):
                skipped.setdefault("the episode had already terminated", []).extend(numbers[end:])
            if "is_terminal" not in steps[end - 1]:
                assumptions.add("Steps have no is_terminal, so an episode terminates only where its discount is 0.")
            episodes.append(_episode(steps[:end], length))
            rows.extend(numbers[:length])
        first_row += len(steps)
    unused = tuple(SkippedRows(reason, np.array(numbers)) for reason, numbers in skipped.items())
    origin = Origin(name, np.array(rows), assumptions=tuple(assumptions), skipped=unused)
    return Episodes.from_list(episodes, origin=origin, **declared._asdict())


def _runs(items: Iterable[Any]) -> Iterator[tuple[list[Step], bool]]:
    """The steps of each episode, and whether it is flagged as invalid."""
    iterator = iter(items)
    first = next(iterator)
    for episode in chain([first], iterator) if "steps" in first else [{"steps": chain([first], iterator)}]:
        steps, is_invalid, run = episode["steps"], bool(episode.get("invalid")), list[Step]()
        if isinstance(steps, Mapping):  # one array for each field
            steps = [take(steps, row) for row in range(batch_length(steps))]
        for step in steps:
            if run and (step["is_first"] or run[-1]["is_last"]):
                yield run, is_invalid
                run = []
            run.append(step)
        if run:
            yield run, is_invalid


def _episode(steps: list[Step], length: int) -> Episode:
    """Only the first `length` steps hold an action and a reward; those of a last step are invalid."""

    def column(key: str, count: int = length) -> list[Any]:
        if any(key not in step for step in steps[:count]):
            raise DataError(
                f"a step has no {key!r}. Each needs an observation, and all but the last an action and a reward."
            )
        return [step[key] for step in steps[:count]]

    def nested(values: list[Any]) -> Any:
        return tuple(map(list, zip(*values, strict=True))) if isinstance(values[0], tuple) else values

    key = probability_key(steps[0])
    return Episode(
        observations=nested(column("observation", len(steps))),
        actions=nested(column("action")),
        rewards=np.array(column("reward")),
        terminated=bool(steps[-1].get("is_terminal", steps[length - 1].get("discount", 1) == 0)),
        action_probs=None if key is None else as_probabilities(key, column(key)),
        action_masks=column("action_mask") if "action_mask" in steps[0] else None,
        is_from_start=bool(steps[0]["is_first"]),
    )
