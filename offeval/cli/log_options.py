"""The command-line form of `load`'s arguments, declared once for every command that reads a log.

Put `@reads_log` on a command whose first parameter is `log: LogSource`. Typer then sees the LOG argument and the
options of `_log_source` in its place:

    @reads_log
    def evaluate(log: LogSource, gamma: float) -> None:
        data = log.load()
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from offeval.cli.options import option
from offeval.data import Dataset, load
from offeval.data.tables.values import as_labels
from offeval.errors import SettingError
from offeval.spaces import Labels
from offeval.streaming import Stream, stream


@dataclass(frozen=True)
class LogSource:
    path: str
    options: dict[str, Any]

    def load(self, keep: Sequence[str] = ()) -> Dataset:
        """`keep` names further columns of a table that the command needs."""
        return load(self.path, keep=keep, **self.options)

    def stream(self, keep: Sequence[str], client: Any) -> Stream:
        return stream(self.path, keep=keep, client=client, **self.options)


def reads_log(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's first parameter by the arguments that describe a log."""
    shared = inspect.signature(_log_source).parameters
    _, *own = inspect.signature(command, eval_str=True).parameters.values()
    log, *options = shared.values()
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (log, *own, *options)]

    @functools.wraps(command)
    def with_log(**arguments: Any) -> None:
        command(_log_source(**{name: arguments.pop(name) for name in shared}), **arguments)

    with_log.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_log.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_log


def _log_source(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A log file, a folder of parts, or a Minari id.")],
    column: Annotated[
        list[str] | None,
        option("--column", "The columns of a role, as reward=click or 'obs=age,lab_*'. Repeatable.", "ROLE=NAMES"),
    ] = None,
    categorical: Annotated[list[str] | None, option("--categorical", "Columns that hold labels.", "NAMES")] = None,
    continuous: Annotated[list[str] | None, option("--continuous", "Columns that hold quantities.", "NAMES")] = None,
    actions: Annotated[str | None, option("--actions", "Every action in order, as none,low,high.", "LABELS")] = None,
    one_step: Annotated[bool, option("--one-step", "Each row is a whole episode.")] = False,
    rewards_on_arrival: Annotated[
        bool, option("--rewards-on-arrival", "A step's reward stands on the following row.")
    ] = False,
    time_limit: Annotated[
        int | None, option("--time-limit", "Done after this many steps is a cut; with 0 it never is.", "STEPS")
    ] = None,
    decimal: Annotated[str | None, option("--decimal", "The decimal mark: a point or a comma.", "MARK")] = None,
    date_format: Annotated[str | None, option("--date-format", "Such as '%d/%m/%Y %H:%M'.", "FORMAT")] = None,
    encoding: Annotated[str | None, option("--encoding", "Of text that is not UTF-8, as cp1252.", "NAME")] = None,
) -> LogSource:
    options = {
        "columns": _columns(column or []),
        "categorical": _split(categorical or []),
        "continuous": _split(continuous or []),
        "action_space": None if actions is None else Labels(as_labels(_split([actions]))),
        "one_step": one_step,
        "rewards_on_arrival": rewards_on_arrival,
        "time_limit": time_limit,
        "decimal": decimal,
        "date_format": date_format,
        "encoding": encoding,
    }
    return LogSource(log, options)


def _columns(specs: list[str]) -> dict[str, list[str] | None]:
    """A role may be repeated. With no names, as in `step=`, it stays empty."""
    columns: dict[str, list[str]] = {}
    for spec in specs:
        role, equals, names = spec.partition("=")
        if not equals:
            raise SettingError(f"--column {spec}: write it as ROLE=NAMES, such as reward=click.")
        columns.setdefault(role, []).extend(_split([names]))
    return {role: names or None for role, names in columns.items()}


def _split(lists: list[str]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]
