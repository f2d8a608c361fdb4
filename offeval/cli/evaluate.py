"""`offeval evaluate`: rank policies on a log."""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from typing import Annotated, Any

import typer

from offeval.cli.estimator_option import ESTIMATOR_HELP, check_names, named_estimators
from offeval.cli.failures import Exit
from offeval.cli.log_options import LogSource, reads_log
from offeval.cli.outputs import AsJson, Outputs, Overwrite, ReportPath, SavePath, TablePath
from offeval.cli.policy_option import POLICY_HELP, TRUST_CODE_HELP, columns_needed, load_policies
from offeval.evaluation import compare
from offeval.evaluation.evaluate import problem_on
from offeval.evaluation.progress import showing_progress
from offeval.streaming import Stream
from offeval.tasks import connected


class Effort(StrEnum):
    quick = "quick"
    default = "default"
    thorough = "thorough"


class Requirement(StrEnum):
    trusted = "trusted"
    better = "better"


Gamma = Annotated[float, typer.Option("--gamma", metavar="G", help="The discount, from 0 to 1.", show_default=False)]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="The same seed gives the same result.")]
Device = Annotated[str, typer.Option("--device", metavar="NAME", help="For the heavy arithmetic, such as cuda.")]
TrustCode = Annotated[bool, typer.Option("--trust-code", help=TRUST_CODE_HELP)]


@reads_log
def evaluate(
    log: LogSource,
    policy: Annotated[list[str], typer.Option(metavar="SOURCE", help=POLICY_HELP, show_default=False)],
    gamma: Gamma,
    horizon: Annotated[int | None, typer.Option(metavar="H", help="Count only the first H steps.")] = None,
    level: Annotated[float, typer.Option(metavar="P", help="The intervals' confidence level.")] = 0.95,
    seed: Seed = 0,
    effort: Annotated[Effort, typer.Option(help="How much time to spend on accuracy.")] = Effort.default,
    device: Device = "cpu",
    estimator: Annotated[list[str] | None, typer.Option(metavar="NAME", help=ESTIMATOR_HELP)] = None,
    trust_code: TrustCode = False,
    require: Annotated[
        Requirement | None,
        typer.Option(help="Exit with 10 unless every answer is trusted, or some policy beats the logging policy."),
    ] = None,
    stream: Annotated[bool, typer.Option("--stream", help="Read a Parquet or Minari log shard by shard.")] = False,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Share out the work through Dask.")] = None,
    as_json: AsJson = False,
    report: ReportPath = None,
    save: SavePath = None,
    table: TablePath = None,
    overwrite: Overwrite = False,
) -> None:
    """Rank policies by their value, with intervals and a verdict.

    \b
    Examples:
      offeval evaluate log.csv --gamma 0.99 --policy policies:new --policy policies:old
      offeval evaluate log.csv --gamma 1 --horizon 50 --policy policies:new --report report.html
      offeval evaluate log.h5 --gamma 0.99 --policy policies:new --estimator default --estimator minimax-w
    """
    outputs, names = Outputs(as_json, report, save, table, overwrite), estimator or ["default"]
    outputs.check(log.path)
    check_names(names)
    # Whatever a policy's code prints must not get into the table or the JSON.
    with redirect_stdout(sys.stderr), connected(scheduler) as client:
        with showing_progress(True, "Reading the log and the policies"):
            keep = columns_needed(policy)
            data = log.stream(keep, client) if stream else log.load(keep)
            policies = load_policies(policy, data.sample if isinstance(data, Stream) else data, trust_code)
        settings: dict[str, Any] = {"gamma": gamma, "horizon": horizon, "seed": seed, "effort": effort.value}
        estimators = named_estimators(names, problem_on(data, **settings))
        comparison = compare(
            data, policies, estimator=estimators, level=level, device=device, client=client, **settings
        )
    outputs.deliver(comparison)
    is_met = {
        "trusted": all(answer.trusted for answer in comparison.values()),
        "better": comparison.verdict == "better",
    }
    if require and not is_met[require]:
        raise typer.Exit(Exit.NOT_MET)
