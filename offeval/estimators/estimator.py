"""What an estimator is, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from offeval.arrays import Encoded, Floats
from offeval.functions import FunctionClass, PairFunction
from offeval.inference import Finding, Scores
from offeval.problem import Target


@dataclass(frozen=True, eq=False)
class Visits:
    """For each of a problem's rows, the target's discounted visits over the log's distribution."""

    total: Floats
    onward: Floats
    """The visits after which another step counts: all of them, unless there is a horizon."""


@dataclass(frozen=True, eq=False)
class Fit:
    """An estimator's own answer. The checks that all estimators share turn it into an `Estimate`."""

    scores: Scores
    q: PairFunction | None = None
    w: PairFunction | None = None
    visits: Visits | None = None
    is_tabular: bool = False
    """Whether nothing is learned about a pair from other pairs, so that only logged pairs count as supported."""
    findings: tuple[Finding, ...] = ()
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    discriminator: PairFunction | None = None
    occupancy: tuple[Encoded, Encoded] | None = None
    """States and actions drawn from the policy's occupancy, where the estimator can simulate it."""


class Estimator(ABC):
    """The settings of a method. Subclasses are frozen dataclasses; fitting changes nothing in them."""

    @abstractmethod
    def fit(self, target: Target) -> Fit: ...

    def fit_once(self, target: Target) -> Fit:
        """`fit`, for an estimator that may serve as a part of several others."""
        return target.shared((self, "fit"), lambda: self.fit(target))

    @property
    def name(self) -> str:
        """The method with its classes, such as "MinimaxQ(Kernel)"."""
        parts = [
            part.name if isinstance(part, Estimator) else type(part).__name__
            for part in vars(self).values()
            if isinstance(part, Estimator | FunctionClass)
        ]
        return type(self).__name__ + (f"({', '.join(parts)})" if parts else "")
