"""A real local cluster gives the answer of one process."""

import json
import os
import socket
import threading
from importlib import import_module

import numpy as np
import pytest
from typer.testing import CliRunner

import offeval as oe
from offeval.cli.app import app
from offeval.errors import PolicyError, SettingError
from tests.streaming.logs import ENV, POLICIES, figures, tabular_columns, write_parts

distributed = pytest.importorskip("distributed")

TABLE = oe.MinimaxQ(oe.Tabular())


@pytest.fixture(scope="module")
def client():
    addresses = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    # Even without a dashboard the scheduler serves a health page, by default on a fixed port.
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **addresses, **quiet) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("log"), tabular_columns(120))


def noting_its_process(folder, fatal=None):
    """The target. Given a file, the first worker that is asked after another worker dies of it."""
    table, home = ENV.target_policy, os.getpid()

    def probs(observations):
        if os.getpid() != home:
            (folder / str(os.getpid())).touch()
            if fatal and len(list(folder.iterdir())) == 2 and not fatal.exists():
                fatal.touch()
                os._exit(1)
        return table[observations]

    folder.mkdir()
    return oe.Policy.from_probs(probs)


@pytest.mark.parametrize("loses_a_worker", [False, True])
@pytest.mark.parametrize("tasks", ["shards", "policies"])
def test_two_workers_give_the_answer_of_one_process(client, folder, tmp_path, tasks, loses_a_worker):
    client.wait_for_workers(2)
    fatal = tmp_path / "died" if loses_a_worker else None
    policy = noting_its_process(tmp_path / "processes", fatal)
    if tasks == "shards":
        log, policies, estimator = oe.stream(folder, shard_rows=400, client=client), {"target": policy}, TABLE
    else:
        log, estimator = oe.load(folder), oe.MinimaxQ(oe.Kernel())
        policies = {str(share): policy.epsilon_greedy(share) for share in np.linspace(0, 0.5, 6)}
    for name, shared in oe.compare(log, policies, gamma=0.9, estimator=estimator, client=client).items():
        alone = oe.evaluate(log, policies[name], gamma=0.9, estimator=estimator)
        assert figures(shared) == pytest.approx(figures(alone), rel=1e-5)
        assert shared.q([0, 1], [1, 2]) == pytest.approx(alone.q([0, 1], [1, 2]), rel=1e-5)
    assert len(list((tmp_path / "processes").iterdir())) >= 2
    assert fatal is None or fatal.exists()


def test_faults_keep_their_kind_and_their_words(client, folder, tmp_path, monkeypatch):
    log, home = oe.load(folder), os.getpid()
    only_at_home = oe.Policy.from_probs(lambda seen: np.full((len(seen), 3), 1 / 3 if os.getpid() == home else 1))
    with pytest.raises(PolicyError, match="sum to 1"):
        oe.evaluate(log, only_at_home, gamma=0.9, client=client)
    (tmp_path / "only_here.py").write_text("def act(seen):\n    return 0 * seen\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SettingError, match="cannot import only_here"):
        oe.evaluate(log, oe.Policy.from_function(import_module("only_here").act), gamma=0.9, client=client)
    lock = threading.Lock()
    with pytest.raises(SettingError, match="cannot be sent"):
        oe.evaluate(log, oe.Policy.from_function(lambda seen: 0 * seen * lock.locked()), gamma=0.9, client=client)
    with pytest.raises(SettingError, match="Client"):
        oe.evaluate(log, POLICIES["target"], gamma=0.9, client="a name")


def test_command_line(client, folder, tmp_path, monkeypatch):
    np.savetxt(tmp_path / "target.csv", ENV.target_policy, delimiter=",")
    arguments = ["evaluate", str(folder), "--gamma", "0.9", "--policy", str(tmp_path / "target.csv"), "--json"]
    with distributed.get_task_stream(client) as tasks:
        shared = CliRunner().invoke(app, [*arguments, "--scheduler", client.scheduler.address])
    assert tasks.data
    assert json.loads(shared.stdout)["policies"] == json.loads(CliRunner().invoke(app, arguments).stdout)["policies"]
    monkeypatch.setattr("offeval.tasks.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        failed = CliRunner().invoke(app, [*arguments, "--scheduler", f"127.0.0.1:{deaf.getsockname()[1]}"])
    assert failed.exit_code
    assert "No Dask scheduler" in f"{failed.output} {failed.exception}"
