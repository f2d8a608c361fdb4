"""What commands print and write, declared once."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from offeval.cli.options import option
from offeval.errors import SettingError
from offeval.evaluation import Comparison
from offeval.evaluation.files import check_destination
from offeval.evaluation.progress import showing_progress
from offeval.report.terminal import PLAIN_WIDTH, rendering
from offeval.text import printable

AsJson = Annotated[bool, option("--json", "Print JSON in place of the table.")]
ReportPath = Annotated[Path | None, option("--report", "Write the report, as one HTML file.", "FILE")]
SavePath = Annotated[Path | None, option("--save", "Save the result, for offeval report or load_result.", "FILE")]
TablePath = Annotated[Path | None, option("--csv", "Write the table as CSV.", "FILE")]
Overwrite = Annotated[bool, option("--overwrite", "Replace output files that exist.")]


def check_outputs(*paths: Path | None, overwrite: bool, source: str | Path | None = None) -> None:
    """Call this before the work starts. Even `overwrite` spares `source`, the file that the command reads."""
    taken = {Path(source).expanduser().resolve(): "the input"} if source else {}
    for path in filter(None, paths):
        if (place := path.expanduser().resolve()) in taken:
            raise SettingError(f"{path} is also {taken[place]}. Give each file its own name.")
        taken[check_destination(path, overwrite)] = "another output"


def console() -> Console:
    """Standard output. A file or a pipe has no width to fit, so its rows are not folded at 80 columns."""
    return Console(width=None if sys.stdout.isatty() else PLAIN_WIDTH, highlight=False)


def announce(path: Path) -> None:
    typer.echo(f"Wrote {printable(str(path))}", err=True)


@dataclass(frozen=True)
class Outputs:
    as_json: bool = False
    report: Path | None = None
    save: Path | None = None
    table: Path | None = None
    overwrite: bool = False

    def check(self, source: str | Path | None = None) -> None:
        check_outputs(self.report, self.save, self.table, overwrite=self.overwrite, source=source)
        if self.table and self.table.suffix.lower() != ".csv":
            raise SettingError(f"--csv {self.table}: the name must end in .csv.")

    def deliver(self, comparison: Comparison, truth: Mapping[str, float] | None = None) -> None:
        """The files are written even if printing fails, as it does into a closed pipe."""
        try:
            if self.as_json:
                typer.echo(comparison.to_json())
            else:
                console().print(rendering(comparison, truth))
        finally:
            for path, method in ((self.save, "save"), (self.report, "report"), (self.table, "to_csv")):
                if path:
                    with showing_progress(True, "Writing"):  # saving fits any function that was put off
                        getattr(comparison, method)(path, overwrite=self.overwrite)
                    announce(path)
