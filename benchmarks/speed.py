"""CPU time and peak memory of every part, at three sizes, beside its peer. Run: python -m benchmarks.speed --help

Set OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1. Each line is measured in a process of its own, on a fresh log.
"""

import argparse
import contextlib
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import gymnasium
import numpy as np

import offeval as oe
from benchmarks.speed_logs import policy_for, write_log
from offeval.estimators import D3rlpyFQE
from offeval.estimators.equations import BellmanMoments
from offeval.problem import Problem, Target

GAMMA = 0.95
D3RLPY_STEPS, D3RLPY_STEPS_TIMED = 50_000, 400
SIZES = {"small": 1, "medium": 10, "large": 100}
SCRIPTS = {"libraries": "loaders.py", "solver": "solver_speed.py"}
"""Benchmarks that set their own sizes."""

Times = tuple[float, float | None]
"""Our seconds, and the peer's."""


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
    env = gymnasium.make("CartPole-v1")
    return seconds(oe.collect, env, oe.Policy.uniform(), episodes=log.rows // 22), None


def table(estimator: Any, log: Log) -> Times:
    start, data = time.process_time(), oe.load(log.folder)
    loading = time.process_time() - start
    return seconds(oe.evaluate, data, policy_for(log.states), gamma=GAMMA, estimator=estimator), loading


def estimate(estimator: Any, policies: int, log: Log) -> Times:
    data, targets = oe.load(log.folder), log.policies(policies)
    if policies == 1:
        return seconds(oe.evaluate, data, targets["0"], gamma=GAMMA, estimator=estimator), None
    own = seconds(oe.compare, data, targets, gamma=GAMMA, estimator=estimator)
    with contextlib.redirect_stdout(sys.stderr):
        _, setup, timed = (
            seconds(D3rlpyFQE(steps).fit, Target.of(Problem(data.subset(np.arange(20)), GAMMA), targets["0"]))
            for steps in (1, 1, 1 + D3RLPY_STEPS_TIMED)
        )
    return own, policies * (timed - setup) * D3RLPY_STEPS / D3RLPY_STEPS_TIMED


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
            client.run(lambda: __import__("offeval").__name__)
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
D3RLPY = f"d3rlpy's FQE, {D3RLPY_STEPS_TIMED} steps scaled to {D3RLPY_STEPS:,}"
ON_TABLES = {"MinimaxQ(Tabular)": TABLE, "default": None}
CASES = [
    *(Case("readers", kind, partial(reader, kind), "bare DuckDB", suffix=kind) for kind in ("parquet", "csv")),
    Case("collect", "CartPole", collector, small_rows=2_000),
    *(
        Case("tabular", f"{name}, {states:,} states", partial(table, estimator), "load", states, 100_000)
        for states in (1_000, 100_000)
        for name, estimator in ON_TABLES.items()
    ),
    Case("moments", "Kernel", moment_pass, "bare float32 product"),
    *(Case("estimators", estimator.name, partial(estimate, estimator, 1)) for estimator in ESTIMATORS),
    *(Case("networks", estimator.name, partial(estimate, estimator, 1)) for estimator in NETWORKS),
    Case("compare", "MinimaxQ(Kernel), 6 policies", partial(estimate, KERNEL, 6), D3RLPY),
    Case("compare", "default, 6 policies", partial(estimate, None, 6), D3RLPY),
    Case("oracle", "continuous states", oracle),
    Case("improve", "100 states", improvement, states=100),
    Case("improve", "continuous states", improvement, small_rows=2_000),
    Case("report", "6 policies", report, states=100),
    Case("stream", "default, 1,000 states", partial(streamed, None), states=1_000, small_rows=500_000),
    Case("dask", "24 policies", partial(on_cluster, False), "one worker"),
    Case("dask", "8 shards", partial(on_cluster, True), "one worker"),
]


def measured(case: Case, log: Log) -> tuple[Times, float]:
    """With the peak of the whole process in GiB: the libraries, the log and the peer count too."""
    times = case.measure(log)
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


def run(case: Case, rows: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as apart:
        log = Log(Path(scratch, "log"), rows, case.states)
        apart.submit(write_log, log.folder, rows, case.states, case.suffix).result()
        (own, peer), peak = apart.submit(measured, case, log).result()
    beside = "| |" if peer is None else f"{case.peer} | {peer:.3g} | {own / peer:.3g}"
    print(f"| {case.part} | {case.name} | {rows:,} | {own:.3g} | {peak:.2f} | {beside} |", flush=True)


def main() -> None:
    parts = [*dict.fromkeys(case.part for case in CASES), *SCRIPTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="may repeat; by default all")
    parser.add_argument("--case", default="", help="only the cases with this text in their name")
    parser.add_argument("--size", action="append", choices=SIZES, help="may repeat; each has ten times the rows")
    options = parser.parse_args()
    print("| part | case | rows | seconds | peak GiB | peer | its seconds | ours over its |\n" + "|---" * 8 + "|")
    for part in options.part or parts:
        if part in SCRIPTS:
            sys.stdout.flush()
            subprocess.run([sys.executable, Path(__file__).with_name(SCRIPTS[part])], check=False)
        for case in (case for case in CASES if case.part == part and options.case in case.name):
            for size in options.size or SIZES:
                run(case, case.small_rows * SIZES[size])


if __name__ == "__main__":
    main()
