"""`offeval report`: show a saved result again, with no need of its log."""

from pathlib import Path
from typing import Annotated

import typer

from offeval.cli.outputs import AsJson, Outputs, Overwrite, TablePath
from offeval.errors import SettingError
from offeval.evaluation import Comparison, load_result


def report(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A comparison that --save or save() wrote.")],
    output: Annotated[
        Path | None, typer.Option("--output", "--report", "-o", metavar="FILE", help="Write the HTML report.")
    ] = None,
    as_json: AsJson = False,
    table: TablePath = None,
    overwrite: Overwrite = False,
) -> None:
    """Print a saved result, or make its report.

    \b
    Examples:
      offeval report result.offeval
      offeval report result.offeval --output report.html
    """
    outputs = Outputs(as_json, report=output, table=table, overwrite=overwrite)
    outputs.check(result)
    loaded = load_result(result)
    if not isinstance(loaded, Comparison):
        raise SettingError(f"{result} holds no comparison, which a report needs. Read it with offeval.load_result.")
    outputs.deliver(loaded)
