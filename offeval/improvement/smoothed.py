"""The kernel solve for choosing among policies, which needs q at single pairs as well as the return."""

from dataclasses import dataclass, replace

from offeval.estimators import Fit, MinimaxQ
from offeval.problem import Target


@dataclass(frozen=True, eq=False)
class SmoothedQ(MinimaxQ):
    """`MinimaxQ`'s return, with a q from the same moments under the whole ridge that the evidence favours.

    Noise averages out in a return, but a greedy step seeks it out.
    """

    def fit(self, target: Target) -> Fit:
        return replace(super().fit(target), q=replace(self, undersmooth=False).solve(target).q)
