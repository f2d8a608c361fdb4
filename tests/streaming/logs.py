"""Small logs, written as folders of Parquet parts."""

import duckdb
import numpy as np

import offeval as oe
import offeval_envs

ENV = offeval_envs.RandomMDP(states=12, actions=3, termination=0.08)
POLICIES = {"target": oe.Policy.from_table(ENV.target_policy), "uniform": oe.Policy.uniform()}


def tabular_columns(episodes=300, seed=0):
    log = oe.MDP.from_env(ENV).sample_log(ENV.behavior_policy, episodes=episodes, max_steps=15, seed=seed)
    return log.to_table()


def write_parts(folder, columns, parts=4, order=None):
    """Cut by rows, so that episodes span parts."""
    folder.mkdir(exist_ok=True)
    rows = np.arange(len(columns["reward"])) if order is None else order
    with duckdb.connect() as database:
        for number, part in enumerate(np.array_split(rows, parts)):
            database.register("part", {name: cells[part] for name, cells in columns.items()})
            database.table("part").write_parquet(str(folder / f"part-{number}.parquet"))
    return folder


def figures(estimate):
    return [estimate.value, *estimate.interval, *(figure for _, figure in sorted(estimate.diagnostics.items()))]
