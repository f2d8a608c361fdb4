"""A value with each episode's share of its error: enough for its interval, and for paired differences."""

import math
import numbers
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from offeval.arrays import Floats
from offeval.errors import SettingError


@dataclass(frozen=True, eq=False)
class Scores:
    value: float
    influence: Floats
    """One entry for each independent unit of the log. The squares sum to the variance."""
    fitting: Floats = field(default_factory=lambda: np.zeros(0))
    """Doubt about the fitted functions, as components that policies share. The squares sum to a variance."""
    doubt: tuple[float, float] = (0.0, 0.0)
    """How far below and above the value the truth may lie for reasons other than noise, such as unseen pairs."""
    unshared: float = 0.0
    """A further standard error that no other policy shares, such as that of a simulation."""

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.influence @ self.influence + self.fitting @ self.fitting + self.unshared**2))

    def interval(self, level: float) -> tuple[float, float]:
        reach = self.standard_error * float(special.stdtrit(self._degrees_of_freedom(), (1 + level) / 2))
        return self.value - reach - self.doubt[0], self.value + reach + self.doubt[1]

    def with_doubt(self, below_and_above: Floats) -> "Scores":
        """These scores, with that much more doubt on each side."""
        below, above = below_and_above.tolist()
        return replace(self, doubt=(self.doubt[0] + below, self.doubt[1] + above))

    def __sub__(self, other: "Scores") -> "Scores":
        size = max(len(self.fitting), len(other.fitting))
        own, others = (np.pad(part, (0, size - len(part))) for part in (self.fitting, other.fitting))
        influence, fitting = self.influence - other.influence, own - others
        is_same = self.value == other.value and self.doubt == other.doubt and not (influence.any() or fitting.any())
        if is_same:
            return Scores(0.0, influence)
        doubt = (self.doubt[0] + other.doubt[1], self.doubt[1] + other.doubt[0])
        return Scores(self.value - other.value, influence, fitting, doubt, math.hypot(self.unshared, other.unshared))

    def _degrees_of_freedom(self) -> float:
        """Satterthwaite's: few where a handful of units carry the variance, which is then itself uncertain."""
        if not self.influence.any():
            return np.inf
        shares = (self.influence / self.standard_error) ** 2
        units, spread = len(shares), shares @ shares - shares.sum() ** 2 / len(shares)
        most = (units - 1) / max(shares.sum() ** 2, 1e-300)
        return float(max(1, min(most, 2 / max(spread, 1e-300))))


def check_level(level: float) -> None:
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise SettingError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")


def centred(contributions: Floats) -> Floats:
    """Independent units' contributions to a sum, as influences: centred, and scaled for the lost degree of freedom."""
    units = len(contributions)
    return (contributions - contributions.mean()) * np.sqrt(units / max(units - 1, 1))
