"""Large problems stay within their budgets with the same answers, or are refused at once."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import offeval as oe
from offeval.arrays import add_up
from offeval.errors import SettingError
from offeval.estimators import Model
from offeval.evaluation.schedule import MOST_IN_A_PASS
from offeval.functions.kernel import KernelFeatures
from offeval.model.values import LazyValues
from offeval.problem import Problem
from offeval.problem.memory import CACHE_BYTES, Allowance
from offeval.problem.target import Target
from offeval.problem.widening import targets_on

TABLE = oe.MinimaxQ(oe.Tabular())


def ring(states, actions=1):
    """Each state pays 1 and leads to the next."""
    every = np.arange(states)
    return oe.Dataset.from_transitions(
        observations=every,
        actions=every % actions,
        rewards=np.ones(states),
        next_observations=(every + 1) % states,
        terminated=np.zeros(states, bool),
        initial_observations=[0],
        action_space=spaces.Discrete(actions),
    )


def random_log(observations):
    rows = np.arange(len(observations))
    return oe.Dataset.from_arrays(
        observations=observations, actions=rows % 2, rewards=np.sin(rows), terminated=rows % 10 == 9
    )


@pytest.mark.parametrize("estimator", [TABLE, None])
def test_a_hundred_thousand_states_need_no_dense_matrix(estimator):
    data = ring(100_000)
    tracemalloc.start()
    value = oe.evaluate(data, oe.Policy.uniform(), gamma=0.5, estimator=estimator).value
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert value == pytest.approx(2)
    assert peak < 2000 * len(data)


def test_tabular_evaluation_imports_neither_torch_nor_dask():
    script = """
import sys, offeval as oe, offeval_envs
env = offeval_envs.RandomMDP(states=6)
data = oe.MDP.from_env(env).sample_log(env.behavior_policy, episodes=120, max_steps=10, seed=0)
oe.compare(data, {"uniform": oe.Policy.uniform()}, gamma=0.9, estimator=[None, oe.MinimaxQ(oe.Tabular())])
print(sorted({"offeval", "torch", "dask"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "['offeval']\n"


def test_too_many_probabilities_are_refused_after_a_few_hundred_states():
    asked = []

    def probs(observations):
        asked.append(len(observations))
        return np.full((len(observations), 2**16), 2.0**-16)

    with pytest.raises(SettingError, match=r"65,536 actions in each of 20,000 states.*from_sampler"):
        oe.evaluate(ring(20_000, 2**16), oe.Policy.from_probs(probs), gamma=0.9)
    assert sum(asked) < 300


def test_too_many_steps_terms_or_columns_are_refused(monkeypatch):
    uniform = oe.Policy.uniform()
    with pytest.raises(SettingError, match="Shorten the horizon"):
        oe.evaluate(ring(2000), uniform, gamma=1, horizon=100_000)
    with pytest.raises(SettingError, match="Scale them down"):
        oe.evaluate(random_log(np.eye(20, 40_000)), uniform, gamma=0.9)
    monkeypatch.setattr("offeval.estimators.sums.MOST_SPARSE_ENTRIES", 50)
    with pytest.raises(SettingError, match="terms"):
        oe.evaluate(ring(100), uniform, gamma=0.9)


def test_policies_past_the_budget_are_asked_again_and_draw_the_same_actions(monkeypatch):
    problem = Problem(ring(20_000, 3), 0.9)
    sampler = oe.Policy.from_sampler(lambda seen, rng: rng.integers(3, size=len(seen)))
    monkeypatch.setattr("offeval.problem.widening.KEPT_BYTES", 1_500_000)
    first, *_, last = targets = list(targets_on(problem, dict.fromkeys("abcd", sampler)).values())
    assert ["next_actions" in vars(target) for target in targets] == [True, True, False, False]
    assert (first.next_actions.actions == last.next_actions.actions).all()


def test_traces_past_the_budget_give_way_to_their_fitted_q():
    data = random_log(np.random.default_rng(0).normal(size=(400, 1)))
    problem = Problem(data, 0.5, effort="quick")
    lazy = Model().fit(Target.of(problem, oe.Policy.uniform())).q
    problem.shared("traces", Allowance).remaining = 0
    eager = Model().fit(Target.of(problem, oe.Policy.uniform())).q
    assert [isinstance(q, LazyValues) for q in (lazy, eager)] == [True, False]
    assert (eager.at(data.logged.states, data.logged.actions) == lazy.at(data.logged.states, data.logged.actions)).all()


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_parts_of_any_sizes_add_up(densities):
    parts = [sparse.random_array((6, 6), density=density, format="csr", random_state=0) for density in densities]
    assert add_up(iter(parts)).toarray() == pytest.approx(sum(part.toarray() for part in parts))


def drifting(rows=3000):
    return random_log(np.random.default_rng(0).normal(size=(rows, 2)).cumsum(axis=0) % 3)


def leaning(count):
    chances = np.linspace(0.2, 0.8, count)
    return {
        f"{chance:.2f}": oe.Policy.from_probs(lambda seen, p=chance: [[p, 1 - p]] * len(seen)) for chance in chances
    }


def test_policies_that_share_a_pass_get_the_answers_that_they_get_alone():
    options, policies = {"gamma": 0.9, "estimator": oe.MinimaxQ(oe.Kernel(40))}, leaning(MOST_IN_A_PASS + 2)
    together = oe.compare(drifting(), policies, **options)
    assert all(
        together[name].interval == oe.evaluate(drifting(), policies[name], **options).interval for name in policies
    )


def test_features_past_the_budget_give_the_same_answers_and_change_basis_once_for_all_policies(monkeypatch):
    options, changed = {"gamma": 0.9, "estimator": oe.MinimaxQ(oe.Kernel(40), measure="log")}, []
    kept, in_basis = oe.compare(drifting(), leaning(5), **options), KernelFeatures.in_basis

    def counted(features, raw):
        changed.append(len(raw) * (features.size == 41 and raw.dtype == np.float32))
        return in_basis(features, raw)

    monkeypatch.setattr(KernelFeatures, "in_basis", counted)
    monkeypatch.setattr("offeval.functions.features.MOST_KEPT_CELLS", 0)
    monkeypatch.setattr(Allowance, "grants", lambda allowance, _: allowance.remaining != CACHE_BYTES)
    for name, answer in oe.compare(drifting(), leaning(5), **options).items():
        assert answer.interval == pytest.approx(kept[name].interval, abs=1e-5)
    assert sum(changed) == len(drifting())
