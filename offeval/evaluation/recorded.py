"""`RecordedEstimate`: an `Estimate` as `evaluate` and `compare` hand it over."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from offeval.evaluation import exports
from offeval.evaluation.files import PathLike
from offeval.evaluation.saving import save_result, saveable
from offeval.inference import Estimate
from offeval.report import Run


@saveable("recorded-estimate")
@dataclass(frozen=True, eq=False, repr=False)
class RecordedEstimate(Estimate):
    """An estimate that knows how it came about, so that it can be saved and exported by itself."""

    run: Run = field(kw_only=True)

    @staticmethod
    def of(estimate: Estimate, run: Run) -> "RecordedEstimate":
        return RecordedEstimate(**{part.name: getattr(estimate, part.name) for part in fields(Estimate)}, run=run)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one file that `load_result` reads. It replaces an earlier result; any other file needs `overwrite`."""
        save_result(self, path, overwrite=overwrite)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "run": asdict(self.run)}

    def to_json(self) -> str:
        return exports.json_text(self.to_dict())

    def to_frame(self) -> Any:
        """A pandas data frame of one row."""
        return exports.data_frame([exports.figures(self)])
