"""Results for other programs: JSON, data frames and CSV."""

import csv
import io
import json
import math
from typing import Any

from offeval.data.tables.formulas import guarded
from offeval.errors import import_extra
from offeval.evaluation.files import PathLike, writing
from offeval.inference import Difference, Estimate
from offeval.text import printable


def figures(estimate: Estimate) -> dict[str, Any]:
    low, high = estimate.interval
    return {
        "estimator": estimate.estimator,
        "value": estimate.value,
        "low": low,
        "high": high,
        "trusted": estimate.trusted,
        "unsupported_share": estimate.diagnostics.get("unsupported_share"),
        "effective_rows": estimate.diagnostics.get("effective_rows"),
        "findings": " ".join(dict.fromkeys(finding.code for finding in estimate.findings)),
    }


def row(name: str, estimate: Estimate, gain: Difference | None) -> dict[str, Any]:
    """`gain` is over the logging policy, which itself has none."""
    against = (gain.value, *gain.interval, gain.verdict) if gain else (None,) * 4
    columns = ("difference", "difference_low", "difference_high", "verdict")
    return {"policy": name, **figures(estimate), **dict(zip(columns, against, strict=True))}


def data_frame(rows: list[dict[str, Any]]) -> Any:
    return import_extra("pandas", "pandas").DataFrame(rows)


def write_csv(rows: list[dict[str, Any]], path: PathLike, overwrite: bool) -> None:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(rows[0])
    for cells in rows:
        writer.writerow(guarded(printable(cell)) if isinstance(cell, str) else cell for cell in cells.values())
    with writing(path, overwrite, signature=",".join(rows[0]).encode()) as file:
        file.write(text.getvalue().encode())


def json_text(values: dict[str, Any]) -> str:
    """Strict JSON, which has no infinity: an interval's unbounded end is null."""
    return json.dumps(_finite(values), indent=2, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(part) for part in value]
    if hasattr(value, "item"):
        return _finite(value.item())
    return None if isinstance(value, float) and not math.isfinite(value) else value
