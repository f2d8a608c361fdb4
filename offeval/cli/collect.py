"""`offeval collect`: make a log by running a policy in a Gymnasium env."""

import json
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import gymnasium
import typer

from offeval import data
from offeval.cli.evaluate import Seed, TrustCode
from offeval.cli.outputs import Overwrite, announce, check_outputs
from offeval.cli.policy_option import load_policies
from offeval.cli.user_modules import find_modules_in
from offeval.data.tables.export import FORMATS
from offeval.errors import SettingError
from offeval.evaluation.progress import Progress, showing_progress


def collect(
    env: Annotated[str, typer.Argument(metavar="ENV", help="A Gymnasium id, such as CartPole-v1 or module:Name-v0.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help=f"The log to write: {', '.join(FORMATS)}.")
    ],
    policy: Annotated[
        str, typer.Option(metavar="SOURCE", help="The policy that acts, in any form that evaluate takes.")
    ] = "uniform",
    episodes: Annotated[int, typer.Option(metavar="N", help="How many episodes to log.")] = 100,
    max_steps: Annotated[int | None, typer.Option(metavar="N", help="Cut each episode at this length.")] = None,
    env_arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An argument of the env, as size=5. Repeatable.")
    ] = None,
    obey_masks: Annotated[bool, typer.Option("--obey-masks", help="Keep to the env's action masks.")] = False,
    seed: Seed = 0,
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Log episodes of a policy in a Gymnasium env.

    \b
    Examples:
      offeval collect CartPole-v1 --episodes 500 --output log.parquet
      offeval collect offeval/Gridwalk-v0 --env-arg size=5 --policy policies:old --output log.csv
    """
    check_outputs(output, overwrite=overwrite)
    if not output.name.lower().endswith(tuple(FORMATS)):
        raise SettingError(f"--output {output}: the name must end in one of {', '.join(FORMATS)}.")
    with redirect_stdout(sys.stderr), closing(_make(env, env_arg or [])) as made:
        [behavior] = load_policies([policy], None, trust_code).values()
        with showing_progress(True, "Collecting") as advance:
            counted = _CountingEpisodes(made, advance, episodes)
            log = data.collect(
                counted, behavior, episodes=episodes, seed=seed, max_steps=max_steps, obey_masks=obey_masks
            )
            log.to_table(output, overwrite=True)
    typer.echo(f"{episodes:,} episodes, {len(log):,} steps, mean return {log.episode_returns().mean():.4g}")
    announce(output)


def _make(env_id: str, settings: list[str]) -> gymnasium.Env[Any, Any]:
    import offeval_envs  # noqa: F401  (registers its envs)

    arguments = dict(map(_argument, settings))
    find_modules_in(Path.cwd())  # module:Name-v0 may name a file of the user's
    try:
        return gymnasium.make(env_id, **arguments)
    except Exception as error:  # an env's own code can raise anything
        raise SettingError(f"The env {env_id} could not be made: {error}") from error


def _argument(setting: str) -> tuple[str, Any]:
    """A value is JSON, or else text. Python's True, False and None are read too: as text, "False" would be true."""
    name, equals, text = setting.partition("=")
    if not equals:
        raise SettingError(f"--env-arg {setting}: write it as NAME=VALUE, such as size=5.")
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return name, text


class _CountingEpisodes(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any], advance: Progress, episodes: int) -> None:
        super().__init__(env)
        self._advance, self._episodes, self._begun = advance, episodes, 0

    def reset(self, **options: Any) -> Any:
        self._advance(self._begun, self._episodes)
        self._begun += 1
        return self.env.reset(**options)
