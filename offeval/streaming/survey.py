"""The first pass over a log's shards, which finds its spaces and its episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from offeval.data.formats.reading import Declared
from offeval.data.origin import Origin
from offeval.data.rows import EpisodeIndex
from offeval.errors import DataError
from offeval.streaming.agreement import joint_space
from offeval.streaming.shards import Reading, Source
from offeval.tasks import Runner


@dataclass(frozen=True)
class Contents:
    """What a shard, or the whole log, turns out to hold."""

    spaces: Declared
    is_action_space_inferred: bool
    has_masks: bool
    has_probs: bool


def survey(
    run: Runner, sources: Sequence[Source], reading: Reading, name: str
) -> tuple[Contents, list[EpisodeIndex], list[Origin]]:
    surveys = run(partial(_survey_one, reading), sources)
    joint, index, origin = next(surveys)
    indices, origins = [index], [origin]
    for found, index, origin in surveys:
        if (found.has_masks, found.has_probs) != (joint.has_masks, joint.has_probs):
            raise DataError(f"{name}: only some of its shards have action masks or probabilities. Fill them in.")
        pairs = zip(joint.spaces, found.spaces, ("observation", "action"), strict=True)
        joint = replace(joint, spaces=Declared(*(joint_space(*pair, name) for pair in pairs)))
        indices.append(index)
        origins.append(origin)
    return joint, indices, origins


def _survey_one(reading: Reading, source: Source) -> tuple[Contents, EpisodeIndex | None, Origin]:
    data = reading.dataset(source)
    spaces, rows = Declared(data.observation_space, data.action_space), data.logged
    found = Contents(spaces, data.is_action_space_inferred, rows.masks is not None, rows.action_probs is not None)
    # What this shard alone says of the spaces does not hold for the log.
    said = tuple(sentence for sentence in data.origin.assumptions if "space was given" not in sentence)
    return found, data.episodes, replace(data.origin, rows=None, assumptions=said)
