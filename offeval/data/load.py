"""`load`: one way in for every kind of log."""

from typing import Any

from gymnasium import spaces

from offeval.data.dataset import Dataset
from offeval.data.formats import read_known_format
from offeval.data.tables import TableOptions, read_table
from offeval.errors import SettingError


def load(
    source: Any,
    *,
    observation_space: spaces.Space[Any] | None = None,
    action_space: spaces.Space[Any] | None = None,
    initial_observations: Any = None,
    time_limit: int | None = None,
    **table_options: Any,
) -> Dataset:
    """Read a log from a file, a folder, a data frame or another library's dataset.

    Spaces that are not given are read off the log, and `origin.assumptions` on the result says how.
    `initial_observations` replaces the episodes' own first observations as the start states.
    `time_limit` is the number of steps after which a lone `done` flag is a cut; with 0 it never is.

    Tables take further options, which `TableOptions` describes: `columns`, `keep`, `categorical`, `continuous`,
    `one_step`, `rewards_on_arrival`, `decimal`, `date_format` and `encoding`.
    """
    options = TableOptions(**table_options)
    episodes = read_known_format(source, observation_space=observation_space, action_space=action_space)
    if episodes is None:
        episodes = read_table(source, options, observation_space, action_space)
    elif options.given:
        raise SettingError(
            f"{episodes.origin.name or 'This log'} is in a library's own format, which says what each part holds. "
            f"Leave out the options for tables: {', '.join(options.given)}."
        )
    return Dataset.from_episodes(episodes, initial_observations, time_limit)
