"""`offeval demo`: the whole job, on a problem whose answers are known."""

import numpy as np

from offeval.cli.evaluate import Seed
from offeval.cli.outputs import Outputs, Overwrite, ReportPath, SavePath, console
from offeval.data import collect
from offeval.evaluation import compare
from offeval.policies import Policy
from offeval.report.wording import LOGGING_POLICY
from offeval.truth import MDP

GAMMA = 0.9
SIZE = 5
EPISODES = 300
STEPS = 60


def demo(seed: Seed = 0, report: ReportPath = None, save: SavePath = None, overwrite: Overwrite = False) -> None:
    """Collect a log, rank policies from it alone, and show their true values beside the estimates.

    \b
    Example:
      offeval demo --report demo.html
    """
    from offeval_envs import Gridwalk

    outputs = Outputs(report=report, save=save, overwrite=overwrite)
    outputs.check()
    env = Gridwalk(SIZE)
    # The chances of moving right, down, left and up.
    wander, drift, retreat, climb = (
        np.tile(chances, (SIZE * SIZE, 1))
        for chances in ([0.35, 0.35, 0.3, 0], [0.5, 0.4, 0.1, 0], [0.2, 0.3, 0.5, 0], [0.5, 0, 0, 0.5])
    )
    tables = {"direct": env.target_policy, "drift": drift, "retreat": retreat, "climb": climb}
    console().print(
        f"A walker on a {SIZE} x {SIZE} grid earns more the nearer it is to the lower right corner. We log {EPISODES} "
        "episodes of wandering that never moves up, then estimate four other policies from that log alone. One of "
        "them, climb, does move up. The true values come from the grid's rules, which the estimator never sees.\n"
    )
    data = collect(env, Policy.from_table(wander), episodes=EPISODES, max_steps=STEPS, seed=seed)
    comparison = compare(
        data, {name: Policy.from_table(table) for name, table in tables.items()}, gamma=GAMMA, seed=seed
    )
    rules = MDP.from_env(env)
    truth = {name: rules.value(table, GAMMA) for name, table in {**tables, LOGGING_POLICY: wander}.items()}
    outputs.deliver(comparison, truth)
