"""The settings of a problem, and the values that they may take."""

from typing import Literal, TypeAlias, get_args

from offeval.devices import check_device
from offeval.errors import SettingError, check_count, check_gamma

Effort: TypeAlias = Literal["quick", "default", "thorough"]

LONGEST_HORIZON = 100_000


def check_settings(gamma: float, horizon: int | None, seed: int, effort: Effort, device: str) -> None:
    check_gamma(gamma)
    if horizon is not None:
        check_count(horizon, "horizon", most=LONGEST_HORIZON)
    check_count(seed, "seed", least=0)
    if effort not in get_args(Effort):
        raise SettingError(f"effort must be one of {get_args(Effort)}, not {effort!r}.")
    check_device(device)
