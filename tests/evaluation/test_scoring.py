import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offeval as oe
import offeval_envs
from benchmarks.simulators import LinearSystem
from benchmarks.task_folder import find_tasks, read_task
from offeval.errors import SettingError
from offeval.evaluation.scoring import Task, rank_correlation, regret, score, score_estimator
from offeval.inference import Finding, Scores

TRUTHS = {"a": 0.0, "b": 4.0, "c": 10.0}


def answer(value, half_width, trusted=True):
    findings = () if trusted else (Finding("doubt", "A doubt.", blocks_trust=True),)
    return oe.Estimate(Scores(value, np.zeros(2), doubt=(half_width, half_width)), 0.95, "by hand", findings)


ANSWERS = {"a": answer(1, 2), "b": answer(9, 1), "c": answer(7, 0.5, trusted=False)}


def test_every_figure_of_a_worked_example():
    expected = {"error": 0.3, "rank_correlation": 0.5, "regret": 0.6, "coverage": 1 / 3, "trusted": 2 / 3}
    expected |= {"misled": 1 / 3, "half_width": 0.1, "cpu_seconds": 0}
    assert vars(score(ANSWERS, TRUTHS)) == pytest.approx(expected)
    assert score(ANSWERS, TRUTHS, top=2).regret == 0


def test_a_simulated_truth_is_allowed_two_standard_errors():
    assert score(ANSWERS, TRUTHS, {"b": 2.01}).misled == 0
    assert score(ANSWERS, TRUTHS, {"b": 1.99}).misled == pytest.approx(1 / 3)


def test_equal_guesses_earn_nothing_from_the_order_of_the_policies():
    for truths in (np.array([0.0, 1, 3]), np.array([3.0, 1, 0])):
        assert rank_correlation(np.ones(3), truths) == 0
        assert [regret(np.ones(3), truths, top) for top in (1, 2, 3)] == [3, 2, 0]


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=8, unique=True))
def test_only_the_order_counts_for_rank_and_regret(values):
    truths = np.array(values, float)
    assert (rank_correlation(truths**3, truths), regret(truths**3, truths)) == pytest.approx((1, 0))
    assert (rank_correlation(-truths, truths), regret(-truths, truths)) == pytest.approx((-1, np.ptp(truths)))


@pytest.mark.parametrize(
    ("values", "top", "message"),
    [
        ({"a": 0, "b": 1}, 1, r"No true value is given for \['c'\]"),
        (dict.fromkeys(TRUTHS, 1), 1, "spread"),
        (TRUTHS | {"a": np.nan}, 1, "finite"),
        (TRUTHS, 0, "top must be"),
    ],
)
def test_truths_that_cannot_be_scored_are_refused(values, top, message):
    with pytest.raises(SettingError, match=message):
        score(ANSWERS, values, top=top)


def test_an_exact_estimator_scores_no_error_unless_the_truths_are_wrong():
    mdp = oe.MDP.from_env(offeval_envs.RandomMDP())
    tables = {str(share): np.tile([share, 1 - share], (5, 1)) for share in (0, 0.4, 1)}
    policies = {name: oe.Policy.from_table(table) for name, table in tables.items()}
    values = {name: mdp.value(table, 0.9, horizon=4) for name, table in tables.items()}
    data, estimator = mdp.exact_log(np.full(mdp.shape, 0.1)), oe.MinimaxQ(oe.Tabular())
    result = score_estimator(Task(data, policies, values, 0.9, horizon=4), estimator)
    assert (result.error, result.rank_correlation, result.coverage) == pytest.approx((0, 1, 1), abs=1e-9)
    assert result.cpu_seconds > 0
    assert score_estimator(Task(data, policies, values, 0.9), estimator).error > 1


def test_a_stored_task_is_read_as_the_docs_lay_it_out(tmp_path):
    folder = tmp_path / "tasks" / "walk"
    folder.mkdir(parents=True)
    (tmp_path / "agents").mkdir()
    target = {"name": "new", "agent": "sign", "noise": 0.2, "value": 3.0, "stderr": 0.1}
    (folder / "task.json").write_text(json.dumps({"gamma": 0.9, "targets": [target]}))
    log = {"observations": np.arange(5.0)[:, None], "actions": [0, 1, 0], "rewards": [1.0, 2, 3]}
    np.savez(folder / "log.npz", **log, lengths=[2, 1], terminated=[True, False])
    scaling = {"obs_mean": [2.5], "obs_std": [1.0], "obs_clip": np.inf}
    np.savez(tmp_path / "agents" / "sign.npz", w0=[[-1.0, 1]], b0=[0.0, 0], output="argmax", **scaling)
    [task] = map(read_task, find_tasks(tmp_path))
    assert task.data.observations.ravel().tolist() == [0, 1, 3]
    assert task.data.next_observations.ravel().tolist() == [1, 2, 4]
    assert task.data.terminated.tolist() == [False, True, False]
    policy = task.policies["new"].on(task.data.observation_space, task.data.action_space)
    assert policy.probs(np.array([[2.0], [3.0]])) == pytest.approx(np.array([[0.9, 0.1], [0.1, 0.9]]))
    assert (task.values, task.standard_errors, task.gamma) == ({"new": 3}, {"new": 0.1}, 0.9)


def test_the_linear_systems_exact_value_agrees_with_its_simulation():
    policy = oe.Policy.from_sampler(lambda states, rng: rng.normal(-0.5 * states @ LinearSystem.B, 0.2))
    returns = oe.collect(LinearSystem(500), policy, episodes=500, max_steps=50).episode_returns(0.8)
    exact = LinearSystem.value(-0.5 * LinearSystem.B.T, 0.2, 0.8)
    assert returns.mean() == pytest.approx(exact, abs=3 * returns.std() / 500**0.5)
