"""`offeval improve`: a better policy from a log."""

import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from offeval import improvement
from offeval.cli.evaluate import Device, Effort, Gamma, Seed, TrustCode
from offeval.cli.log_options import LogSource, reads_log
from offeval.cli.outputs import AsJson, Overwrite, announce, check_outputs
from offeval.cli.policy_option import SAVED_SUFFIX, columns_needed, load_policies
from offeval.errors import SettingError
from offeval.text import printable

SAVE_HELP = f"Save the result, for --policy or load_result. The name ends in {SAVED_SUFFIX}."


@reads_log
def improve(
    log: LogSource,
    policy: Annotated[str, typer.Option(metavar="SOURCE", help="The starting policy, as evaluate takes it.")],
    gamma: Gamma,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help=SAVE_HELP)] = None,
    held_out: Annotated[float, typer.Option(metavar="SHARE", help="Of the episodes, to measure the gain.")] = 0.25,
    iterations: Annotated[int, typer.Option(metavar="N", help="The most steps to take.")] = 10,
    level: Annotated[float, typer.Option(metavar="P", help="The intervals' confidence level.")] = 0.95,
    seed: Seed = 0,
    effort: Annotated[Effort, typer.Option(help="How much time to spend on accuracy.")] = Effort.default,
    device: Device = "cpu",
    trust_code: TrustCode = False,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
) -> None:
    """Improve a policy from the log alone, or keep it if no gain can be shown.

    \b
    Examples:
      offeval improve log.csv --gamma 0.99 --policy policies:old --save better.offeval
      offeval evaluate next.csv --gamma 0.99 --policy better.offeval,start=policies:old
    """
    if save and save.suffix.lower() != SAVED_SUFFIX:
        raise SettingError(f"--save {save}: the name must end in {SAVED_SUFFIX}, so that --policy can tell what it is.")
    check_outputs(save, overwrite=overwrite, source=log.path)
    # Whatever a policy's code prints must not get into the text or the JSON.
    with redirect_stdout(sys.stderr):
        data = log.load(keep=columns_needed([policy]))
        [start] = load_policies([policy], data, trust_code).values()
        settings = {"held_out": held_out, "iterations": iterations, "level": level, "seed": seed, "device": device}
        result = improvement.improve(data, start, gamma=gamma, effort=effort.value, **settings)  # type: ignore[arg-type]
    if save:
        result.save(save, overwrite=overwrite)
        announce(save)
    typer.echo(json.dumps(_figures(result), indent=2) if as_json else "\n".join(map(printable, _lines(result, level))))


def _figures(result: improvement.Improvement) -> dict[str, object]:
    return {
        "improved": result.improved,
        "gain": asdict(result.gain),
        "history": [asdict(step) for step in result.history],
        "findings": [asdict(finding) for finding in result.findings],
    }


def _lines(result: improvement.Improvement, level: float) -> Iterator[str]:
    if result.improved:
        low, high = result.gain.interval
        yield f"The new policy gains {result.gain.value:.4g} ({100 * level:g}% interval {low:.4g} to {high:.4g})."
    else:
        yield "The log shows no gain, so the starting policy is kept."
    for number, step in enumerate(result.history, 1):
        yield f"Step {number}: share {step.share:.3g}, value {step.value:.4g} on the episodes that chose it"
    yield from map(str, result.findings)
