"""What a user can say about a table that the table does not say itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TypeAlias

from offeval.errors import SettingError

Names: TypeAlias = str | Sequence[str]
"""Names of columns, or patterns with `*`, in any letter case. The name of a nested column stands for its parts."""


@dataclass(frozen=True)
class TableOptions:
    columns: Mapping[str, Names | None] | None = None
    """For a role such as "obs" or "reward", the columns that play it. None leaves the role empty."""
    keep: Names = ()
    """Further columns to carry along in `origin.kept`."""
    categorical: Names = ()
    """Columns whose numbers are labels."""
    continuous: Names = ()
    """Columns whose whole numbers are quantities."""
    one_step: bool = False
    """Each row is a whole episode, as in a bandit log."""
    rewards_on_arrival: bool = False
    """A step's reward and end flags stand on the following row, beside the observation that it led to."""
    decimal: str | None = None
    """The decimal mark, "." or ",", where the cells leave it open."""
    date_format: str | None = None
    """The form of timestamps, such as "%d/%m/%Y %H:%M", where the cells leave it open."""
    encoding: str | None = None
    """Of a text file that is not UTF-8."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise SettingError(f'decimal must be "." or ",", not {self.decimal!r}.')
        if not isinstance(self.columns, Mapping | None):
            raise SettingError('columns must map roles to columns, as in columns={"reward": "click"}.')

    @property
    def given(self) -> list[str]:
        """The names of the options that were set."""
        return [option.name for option in fields(self) if getattr(self, option.name)]
