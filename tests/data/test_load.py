"""`load` on logs that others made, and its choice of reader."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import offeval as oe

REAL = Path(__file__).parents[3] / "shared" / "real"
needs_real_logs = pytest.mark.skipif(not REAL.is_dir(), reason="the real logs are not at hand")


def open_bandit(arm):
    columns = {"obs": ["user_feature_*", "position"], "action": "item_id", "reward": "click"}
    return oe.load(REAL / f"open-bandit/men-{arm}.csv.gz", columns=columns, categorical="position", one_step=True)


@needs_real_logs
def test_reagent():
    data = oe.load(REAL / "reagent/cartpole.jsonl.gz")
    assert (len(data), len(data.episodes), data.action_space.n) == (3_925, 26, 2)
    assert data.episode_returns().mean() == pytest.approx(151.0, abs=0.05)
    assert data.episodes.terminated.tolist() == (data.episodes.lengths < 200).tolist()


@needs_real_logs
def test_open_bandit_estimate_overlaps_the_other_arm():
    measured, data = open_bandit("random"), open_bandit("bts")
    assert (len(measured.episodes), len(data.episodes), data.action_space.n) == (10_000, 10_000, 34)
    assert measured.rewards.mean() == pytest.approx(0.0046)
    assert np.mean(data.rewards / 34 / data.logged.action_probs) == pytest.approx(0.0030, abs=5e-5)
    uniform = oe.Policy.from_probs(lambda observations: np.full((len(observations["position"]), 34), 1 / 34))
    low, high = oe.evaluate(data, uniform, gamma=1).interval
    assert low <= 0.0046 + 0.0007
    assert high >= 0.0046 - 0.0007


def test_table_options_are_refused_for_other_formats():
    arrays = {"observations": np.eye(2), "actions": np.eye(2), "rewards": np.ones(2), "terminals": np.ones(2)}
    assert len(oe.load(arrays)) == 2
    with pytest.raises(oe.OffevalError, match="Leave out the options for tables: one_step"):
        oe.load(arrays, one_step=True)


def test_an_unknown_object_is_refused():
    with pytest.raises(oe.DataError, match="from_arrays"):
        oe.load(np.eye(3))


def test_duckdb_is_imported_only_when_used():
    subprocess.run([sys.executable, "-c", "import sys, offeval; assert 'duckdb' not in sys.modules"], check=True)
