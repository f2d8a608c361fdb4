"""What an estimator is, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from offeval.estimators.sums import RowSum
from offeval.estimators.support import Outside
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
    outside: Outside | None = None
    """The share of the policy's runs that leaves the log, where the estimator simulates them."""


class Estimator(ABC):
    """The settings of a method. Subclasses are frozen dataclasses; fitting changes nothing in them."""

    @abstractmethod
    def fit(self, target: Target) -> Fit: ...

    def fit_once(self, target: Target) -> Fit:
        """`fit`, for an estimator that may serve as a part of several others."""
        return target.shared((self, "fit"), lambda: self.fit(target))

    def early_sums(self, target: Target) -> list[RowSum]:
        """Sums that `fit` will need, on costly features that all policies share. One pass can serve several."""
        return []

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
