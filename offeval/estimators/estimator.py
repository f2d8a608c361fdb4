"""What an estimator is, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from offeval.arrays import Encoded
from offeval.estimators.visits import Visits
from offeval.functions import FunctionClass, PairFunction
from offeval.inference import Finding, Scores
from offeval.problem import Target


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
    def can_stream(self) -> bool:
        """Whether it reads the rows through `over_shards`, and so can serve a log that is not in memory."""
        return False

    @property
    def name(self) -> str:
        """The method with its classes, such as "MinimaxQ(Kernel)"."""
        parts = [
            part.name if isinstance(part, Estimator) else type(part).__name__
            for part in vars(self).values()
            if isinstance(part, Estimator | FunctionClass)
        ]
        return type(self).__name__ + (f"({', '.join(parts)})" if parts else "")
