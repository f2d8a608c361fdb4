"""The settings of a problem, and the values that they may take."""

import numbers
from typing import Literal, TypeAlias, get_args

from offeval.devices import check_device
from offeval.errors import SettingError

Effort: TypeAlias = Literal["quick", "default", "thorough"]

LONGEST_HORIZON = 100_000


def check_settings(gamma: float, horizon: int | None, seed: int, effort: Effort, device: str) -> None:
    if not isinstance(gamma, numbers.Real) or not 0 <= gamma <= 1:
        raise SettingError(f"gamma must be a number from 0 to 1, not {gamma!r}.")
    if horizon is not None and not (_is_whole(horizon) and 1 <= horizon <= LONGEST_HORIZON):
        raise SettingError(f"horizon must be a whole number from 1 to {LONGEST_HORIZON:,}, not {horizon!r}.")
    if not _is_whole(seed) or seed < 0:
        raise SettingError(f"seed must be a whole number, 0 or more, not {seed!r}.")
    if effort not in get_args(Effort):
        raise SettingError(f"effort must be one of {get_args(Effort)}, not {effort!r}.")
    check_device(device)


def _is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
