"""`Comparison`: several policies' estimates from one log."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from offeval.inference import Difference, Estimate


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[str, Estimate]):
    """A mapping from each policy's name to its `Estimate`."""

    estimates: Mapping[str, Estimate]
    logging_policy: Estimate
    """The value of the policy that made the log."""
    gamma: float
    horizon: int | None
    seed: int
    others: Mapping[str, Mapping[str, Estimate]] = field(default_factory=dict)
    """Where several estimators were asked for, the answers of all but the first: by estimator, then by policy."""

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.estimates:
            raise KeyError(f"No policy is named {name!r}. The names are {list(self.estimates)}.")
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    @property
    def ranking(self) -> list[str]:
        """Names from best to worst. A value that the log cannot support ranks below all that it can."""

        def standing(name: str) -> tuple[bool, bool, float]:
            estimate = self[name]
            is_unsupported = any(f.code == "unsupported" and f.blocks_trust for f in estimate.findings)
            return not estimate.trusted, is_unsupported, -estimate.value

        return sorted(self, key=standing)

    def difference(self, first: str, second: str | None = None) -> Difference:
        """`first` less `second`, or less the logging policy. The verdict allows for the number of policies."""
        if second is None:
            return Difference.between(self[first], self.logging_policy, len(self))
        return Difference.between(self[first], self[second], max(1, len(self) * (len(self) - 1) // 2))
