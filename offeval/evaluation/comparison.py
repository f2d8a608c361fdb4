"""`Comparison`: several policies' estimates from one log."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from offeval.evaluation import exports
from offeval.evaluation.files import PathLike, writing
from offeval.evaluation.recorded import RecordedEstimate
from offeval.evaluation.saving import save_result, saveable
from offeval.inference import Difference, Estimate
from offeval.report import Run, page
from offeval.report.records import by_estimator
from offeval.report.wording import LOGGING_POLICY, conclusion, unit


@saveable("comparison")
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[str, RecordedEstimate]):
    """A mapping from each policy's name to its `Estimate`."""

    estimates: Mapping[str, RecordedEstimate]
    logging_policy: RecordedEstimate
    """The value of the policy that made the log."""
    run: Run
    """The settings, a summary of the log, and the versions of the libraries."""
    others: Mapping[str, Mapping[str, RecordedEstimate]] = field(default_factory=dict)
    """Where several estimators were asked for, the answers of all but the first: by estimator, then by policy."""

    def __getitem__(self, name: str) -> RecordedEstimate:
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

    @property
    def winner(self) -> str | None:
        """The highest-ranked policy that is shown to beat the logging policy, if there is one."""
        return next((name for name in self.ranking if self.difference(name).verdict == "better"), None)

    @property
    def verdict(self) -> Literal["better", "worse", "cannot tell"]:
        """Against the logging policy: "better" if some policy is shown to be, and "worse" if all are."""
        verdicts = {self.difference(name).verdict for name in self}
        return "better" if "better" in verdicts else "worse" if verdicts == {"worse"} else "cannot tell"

    @property
    def conclusion(self) -> str:
        """The verdict in plain words, with units."""
        return " ".join(conclusion(self))

    def report(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one HTML file that works offline. It replaces an earlier report; any other file needs `overwrite`."""
        with writing(path, overwrite, page.SIGNATURE) as file:
            file.write(page.page(self).encode())

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one file that `load_result` reads. It replaces an earlier result; any other file needs `overwrite`."""
        save_result(self, path, overwrite=overwrite)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the scores and the fitted functions, as plain values. Policies run from best to worst."""
        policies = [
            {"name": name, **Estimate.to_dict(self[name]), "difference": asdict(self.difference(name))}
            for name in self.ranking
        ]
        return {
            "verdict": self.verdict,
            "winner": self.winner,
            "conclusion": self.conclusion,
            "unit": unit(self.run),
            "policies": policies,
            "logging_policy": Estimate.to_dict(self.logging_policy),
            "others": {
                estimator: {name: Estimate.to_dict(estimate) for name, estimate in estimates.items()}
                for estimator, estimates in self.others.items()
            },
            "run": asdict(self.run),
        }

    def to_json(self) -> str:
        return exports.json_text(self.to_dict())

    def to_frame(self) -> Any:
        """A pandas data frame: a row for each policy and estimator, then one for the logging policy."""
        return exports.data_frame(self._rows())

    def to_csv(self, path: PathLike, *, overwrite: bool = False) -> None:
        """The rows of `to_frame`. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
        exports.write_csv(self._rows(), path, overwrite)

    def __repr__(self) -> str:
        from offeval.report.terminal import plain_text

        return plain_text(self)

    def _repr_html_(self) -> str:
        return page.notebook_html(self)

    def _rows(self) -> list[dict[str, Any]]:
        logging_policy = self.logging_policy
        rows = [
            exports.row(name, estimates[name], Difference.between(estimates[name], logging_policy, len(self)))
            for estimates in by_estimator(self).values()
            for name in self.ranking
        ]
        return [*rows, exports.row(LOGGING_POLICY, logging_policy, None)]
