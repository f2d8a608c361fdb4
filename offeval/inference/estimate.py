"""The records that users get: what a policy is worth, and by how much it beats another."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from offeval.arrays import Batch, Floats
from offeval.errors import SettingError
from offeval.functions import FittedFunction
from offeval.inference.findings import Finding
from offeval.inference.scores import Scores
from offeval.text import printable


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A policy's discounted return from the start distribution, in the reward's own units."""

    scores: Scores
    level: float
    estimator: str
    findings: tuple[Finding, ...] = ()
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    """Figures behind the findings, such as "unsupported_share" and "effective_rows"."""
    q_function: FittedFunction | None = None
    w_function: FittedFunction | None = None
    sampled_weights: Floats = field(default_factory=lambda: np.zeros(0))
    """ŵ on a random sample of the log's rows."""
    outside_by_action: Mapping[str, float] = field(default_factory=dict)
    """Where the policy leaves the log: the unsupported share, by the action (or action column) that causes it."""
    discriminator_function: FittedFunction | None = None

    @property
    def value(self) -> float:
        return self.scores.value

    @property
    def interval(self) -> tuple[float, float]:
        return self.scores.interval(self.level)

    @property
    def trusted(self) -> bool:
        """False when the log cannot support the answer; `findings` says why."""
        return not any(finding.blocks_trust for finding in self.findings)

    def q(self, observations: Batch, actions: Batch, step: int = 0) -> Floats:
        """The return after taking each action and then following the policy. `step` counts within a horizon."""
        return self._fitted(self.q_function, "q")(observations, actions, step)

    def w(self, observations: Batch, actions: Batch, step: int = 0) -> Floats:
        """The policy's discounted occupancy of each pair, over the log's."""
        return self._fitted(self.w_function, "w")(observations, actions, step)

    def to_dict(self) -> dict[str, Any]:
        """The figures and findings, as plain values."""
        return {
            "value": float(self.value),
            "interval": [float(end) for end in self.interval],
            "level": float(self.level),
            "standard_error": self.scores.standard_error,
            "trusted": self.trusted,
            "estimator": self.estimator,
            "findings": [asdict(finding) for finding in self.findings],
            "diagnostics": {name: float(figure) for name, figure in self.diagnostics.items()},
            "outside_by_action": {name: float(share) for name, share in self.outside_by_action.items()},
        }

    def discriminator(self, observations: Batch, actions: Batch, step: int = 0) -> Floats:
        """The other player's answer in a minimax problem: it estimates w* for `MinimaxQ`, and q* for `MinimaxW`."""
        return self._fitted(self.discriminator_function, "discriminator")(observations, actions, step)

    def __repr__(self) -> str:
        low, high = self.interval
        trust = "trusted" if self.trusted else "not trusted"
        return f"Estimate({self.value:.4g}, {self.level:.0%} interval [{low:.4g}, {high:.4g}], {trust})"

    def __str__(self) -> str:
        """With the reasons, where it is not trusted."""
        return "\n  ".join([repr(self), *(printable(str(found)) for found in self.findings if found.blocks_trust)])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _fitted(self, function: FittedFunction | None, name: str) -> FittedFunction:
        if function is None:
            raise SettingError(f"{self.estimator} fits no {name} function. MinimaxQ and MinimaxW do.")
        return function


@dataclass(frozen=True, eq=False)
class Difference:
    """The first policy's value less the second's. Noise that the two share has cancelled."""

    value: float
    interval: tuple[float, float]
    trusted: bool
    verdict: Literal["better", "worse", "cannot tell"]

    @staticmethod
    def between(first: Estimate, second: Estimate, comparisons: int = 1) -> "Difference":
        scores, rounding = first.scores - second.scores, 1e-9 * max(abs(first.value), abs(second.value))
        return Difference.of(scores, first.level, first.trusted and second.trusted, rounding, comparisons)

    @staticmethod
    def of(
        scores: Scores, level: float, trusted: bool = True, rounding: float = 1e-12, comparisons: int = 1
    ) -> "Difference":
        """From scores that are already a difference.

        The verdict allows for `comparisons` such differences being looked at; the interval is for this one.
        """
        low, high = scores.interval(1 - (1 - level) / comparisons)
        verdict: Literal["better", "worse", "cannot tell"] = "cannot tell"
        if trusted and (low > rounding or high < -rounding):
            verdict = "better" if low > 0 else "worse"
        return Difference(scores.value, scores.interval(level), trusted, verdict)
