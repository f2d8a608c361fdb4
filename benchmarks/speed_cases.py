"""What `benchmarks.speed` times: each case gives our seconds on a log, and its peer's."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import gymnasium
import numpy as np

import offeval as oe
from benchmarks import d3rlpy_peer
from benchmarks.speed_logs import policy_for
from benchmarks.task_folder import read_task
from offeval.data.summary import summarize
from offeval.estimators.equations import BellmanMoments
from offeval.problem import Problem, Target

GAMMA = 0.95

Times = tuple[float, float | Callable[[], float] | None]
"""Our seconds, and the peer's. A peer that is given as a function is timed later, and so adds nothing to our peak."""


@dataclass(frozen=True)
class Log:
    folder: Path
    rows: int
    states: int | None

    def policies(self, count: int) -> dict[str, oe.Policy]:
        return {str(seed): policy_for(self.states, seed) for seed in range(count)}


@dataclass(frozen=True)
class Case:
    part: str
    name: str
    measure: Callable[[Log], Times]
    peer: str = ""
    states: int | None = None
    small_rows: int = 10_000
    suffix: str = "parquet"


def seconds(job: Callable[..., Any], *arguments: Any, clock: Callable[[], float] = time.process_time, **options: Any):
    start = clock()
    job(*arguments, **options)
    return clock() - start


def reader(suffix: str, log: Log) -> Times:
    bare = seconds(lambda: getattr(duckdb, f"read_{suffix}")(str(log.folder / "*")).fetchnumpy())
    return seconds(oe.load, log.folder), bare


def collector(log: Log) -> Times:
    """The peer takes as many steps of the env, with actions that were drawn beforehand."""
    env, start = gymnasium.make("CartPole-v1"), time.process_time()
    data = oe.collect(env, oe.Policy.uniform(), episodes=log.rows // 22)
    own = time.process_time() - start

    def bare() -> None:
        env.reset(seed=0)
        for action in data.actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return own, seconds(bare)


def table(estimator: Any, log: Log) -> Times:
    start, data = time.process_time(), oe.load(log.folder)
    loading = time.process_time() - start
    return seconds(oe.evaluate, data, policy_for(log.states), gamma=GAMMA, estimator=estimator), loading


def estimate(estimator: Any, policies: int, log: Log) -> Times:
    data, targets = oe.load(log.folder), log.policies(policies)
    if policies == 1:
        return seconds(oe.evaluate, data, targets["0"], gamma=GAMMA, estimator=estimator), None
    return beside_d3rlpy(estimator, data, targets, GAMMA)


def on_stored_task(estimator: Any, folder: Path) -> Times:
    task = read_task(folder)
    return beside_d3rlpy(estimator, task.data, task.policies, task.gamma)


def beside_d3rlpy(estimator: Any, data: oe.Dataset, policies: Mapping[str, oe.Policy], gamma: float) -> Times:
    own = seconds(oe.compare, data, policies, gamma=gamma, estimator=estimator)
    return own, lambda: len(policies) * d3rlpy_peer.fqe_seconds(data, next(iter(policies.values())), gamma)


def command_line(verb: str, log: Log) -> Times:
    """The whole command, from Python's start. The peer is the same work in a Python that has already started."""
    name = "RING_POLICY" if log.states else "DRIFT_POLICY"
    options = ["--gamma", str(GAMMA), "--policy", f"benchmarks.speed_logs:{name}"] * (verb != "inspect")
    command = [sys.executable, "-m", "offeval", verb, log.folder, *options]
    own = seconds(subprocess.run, command, check=True, capture_output=True, clock=childrens_time)
    work = {
        "inspect": lambda: summarize(oe.load(log.folder)),
        "evaluate": lambda: oe.compare(oe.load(log.folder), log.policies(1), gamma=GAMMA),
        "improve": lambda: oe.improve(oe.load(log.folder), policy_for(log.states), gamma=GAMMA),
    }
    return own, partial(seconds, work[verb])


def childrens_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def moment_pass(log: Log) -> Times:
    """From raw rows to both matrices, features included. The peer does as many operations at the bare rate."""
    target = Target.of(Problem(oe.load(log.folder), GAMMA), policy_for(None))
    features, _ = oe.Kernel().feature_map(target, "q"), target.next_actions
    own, (raw, kept) = (
        seconds(BellmanMoments.of(target, features, features).for_values, None, None),
        features.basis.shape,
    )
    # The change of basis, the symmetric product, and the product with the following features.
    operations = log.rows * (2 * raw * kept + kept**2 + 2 * raw * kept)
    square = np.ones((2048, 2048), np.float32)
    return own, operations * min(seconds(np.matmul, square, square + 1) for _ in range(5)) / (2 * 2048**3)


def oracle(log: Log) -> Times:
    data, (first, second) = oe.load(log.folder), log.policies(2).values()
    return seconds(lambda: oe.advantage_oracle(data, first, gamma=GAMMA).policy_advantage(second)), None


def improvement(log: Log) -> Times:
    return seconds(oe.improve, oe.load(log.folder), policy_for(log.states), gamma=GAMMA), None


def report(log: Log) -> Times:
    comparison = oe.compare(oe.load(log.folder), log.policies(6), gamma=GAMMA)
    with tempfile.TemporaryDirectory() as folder:
        return seconds(comparison.report, Path(folder, "report.html")), None


def streamed(estimator: Any, log: Log) -> Times:
    policy = policy_for(log.states)
    return seconds(lambda: oe.evaluate(oe.stream(log.folder), policy, gamma=GAMMA, estimator=estimator)), None


def on_cluster(is_streamed: bool, log: Log) -> Times:
    """Elapsed time on two workers and on one. It means something only on an idle machine."""
    from distributed import Client, LocalCluster

    data = oe.stream(log.folder, shard_rows=log.rows // 8) if is_streamed else oe.load(log.folder)
    compare = partial(oe.compare, gamma=GAMMA, estimator=KERNEL)

    def elapsed(workers: int) -> float:
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
            client.run(lambda: __import__("offeval").compare.__name__)  # so that imports are not timed
            policies = log.policies(1 if is_streamed else 24)
            return seconds(compare, data, policies, client=client, clock=time.perf_counter)

    return elapsed(2), elapsed(1)


def affine(observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    terms = np.column_stack([np.ones(len(actions)), observations])
    return np.hstack([terms, terms * actions[:, None]])


TABLE, KERNEL = oe.MinimaxQ(oe.Tabular()), oe.MinimaxQ(oe.Kernel())
ESTIMATORS = [
    oe.ImportanceSampling(),
    oe.MinimaxQ(oe.Linear(affine)),
    KERNEL,
    oe.MinimaxW(oe.Kernel()),
    oe.DoublyRobust(KERNEL, oe.MinimaxW(oe.Kernel())),
    oe.FQE(oe.Kernel()),
]
NETWORKS = [oe.MinimaxQ(oe.Neural()), oe.MinimaxW(oe.Neural()), oe.FQE(oe.Neural())]
ON_STORED_TASKS = {"default": None, "MinimaxQ(Kernel)": KERNEL}
ON_TABLES = {"MinimaxQ(Tabular)": TABLE, "default": None}
CASES = [
    *(Case("readers", kind, partial(reader, kind), "bare DuckDB", suffix=kind) for kind in ("parquet", "csv")),
    Case("collect", "CartPole, the policy's time included", collector, "bare env", small_rows=2_000),
    *(
        Case("tabular", f"{name}, {states:,} states", partial(table, estimator), "load", states, 100_000)
        for states in (1_000, 100_000)
        for name, estimator in ON_TABLES.items()
    ),
    Case("moments", "Kernel", moment_pass, "bare float32 product"),
    *(Case("estimators", estimator.name, partial(estimate, estimator, 1)) for estimator in ESTIMATORS),
    *(Case("networks", estimator.name, partial(estimate, estimator, 1)) for estimator in NETWORKS),
    Case("compare", "MinimaxQ(Kernel), 6 policies", partial(estimate, KERNEL, 6), d3rlpy_peer.NAME),
    Case("compare", "default, 6 policies", partial(estimate, None, 6), d3rlpy_peer.NAME),
    Case("oracle", "continuous states", oracle),
    Case("improve", "100 states", improvement, states=100),
    Case("improve", "continuous states", improvement, small_rows=2_000),
    Case("report", "6 policies", report, states=100),
    Case("cli", "inspect", partial(command_line, "inspect"), "Python", 1_000),
    Case("cli", "evaluate, 1,000 states", partial(command_line, "evaluate"), "Python", 1_000),
    Case("cli", "evaluate, continuous states", partial(command_line, "evaluate"), "Python"),
    Case("cli", "improve, 1,000 states", partial(command_line, "improve"), "Python", 1_000),
    Case("stream", "MinimaxQ(Kernel)", partial(streamed, KERNEL), small_rows=20_000),
    Case("stream", "default, 1,000 states", partial(streamed, None), states=1_000, small_rows=500_000),
    Case("dask", "24 policies", partial(on_cluster, False), "one worker"),
    Case("dask", "8 shards", partial(on_cluster, True), "one worker", small_rows=50_000),
]
