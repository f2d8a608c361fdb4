"""`device=` gives the CPU's answers, and does the heavy arithmetic there."""

import pickle
from functools import cache, partial

import numpy as np
import pytest
import torch

import offeval as oe
from offeval.devices import on_device
from offeval.errors import SettingError
from offeval.estimators import Model
from offeval.model.fitting import Plan
from offeval.model.world import STEPS_BY_EFFORT
from tests.accelerator import NAME, Accelerator

KERNEL, NEURAL = oe.Kernel(centres=40), oe.Neural(width=16, steps=40)
LINEAR = oe.Linear(lambda seen, taken: np.column_stack([np.ones(len(seen)), seen, taken]))
POLICIES = {
    "discrete": oe.Policy.from_probs(lambda seen: np.where(seen[:, :1] > 0, [0.7, 0.3], [0.4, 0.6])),
    "continuous": oe.Policy.from_sampler(lambda seen, rng: rng.uniform(0.2, 0.8, (len(seen), 1))),
}


@cache
def log(kind):
    """Two quantities drift with the action. An episode ends where the first strays far, or is cut after ten steps."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=1200) if kind == "discrete" else rng.random((1200, 1))
    states, following, cuts = np.zeros((1200, 2)), np.zeros((1200, 2)), np.arange(1200) % 10 == 9
    for row in range(1200):
        is_start = not row or cuts[row - 1] or following[row - 1, 0] > 1.2
        states[row] = rng.normal(0, 0.5, 2) if is_start else following[row - 1]
        following[row] = 0.7 * states[row] + actions[row] - 0.5 + rng.normal(0, 0.2, 2)
    ends = following[:, 0] > 1.2
    return oe.Dataset.from_arrays(
        observations=states,
        actions=actions,
        rewards=1 + states[:, 0],
        next_observations=following,
        terminated=ends,
        truncated=cuts & ~ends,
    )


@pytest.mark.parametrize(
    ("kind", "estimator", "horizon"),
    [
        ("discrete", oe.MinimaxQ(KERNEL), None),
        ("discrete", oe.MinimaxQ(KERNEL), 3),
        ("continuous", oe.FQE(KERNEL), None),
        ("continuous", oe.MinimaxQ(LINEAR, discriminators=KERNEL), None),
        ("discrete", oe.MinimaxQ(KERNEL, discriminators=oe.Tabular()), None),
        ("discrete", oe.DoublyRobust(oe.MinimaxQ(KERNEL), oe.MinimaxW(KERNEL, prior=1, fix_mass=True)), None),
        ("continuous", oe.MinimaxW(NEURAL), None),
    ],
)
def test_a_solve_on_a_device_gives_the_answer_of_the_cpu(kind, estimator, horizon):
    data, options = log(kind), {"gamma": 0.8, "estimator": estimator, "horizon": horizon}
    expected = oe.evaluate(data, POLICIES[kind], **options)
    pairs = data.observations[:20], data.actions[:20]
    with Accelerator(rounds_factors="Neural" not in estimator.name) as accelerator:
        answer = oe.evaluate(data, POLICIES[kind], device=NAME, **options)
        assert answer.q(*pairs) == pytest.approx(expected.q(*pairs), rel=0.02)
    assert accelerator.calls["mm"] > 10
    assert answer.interval == pytest.approx(expected.interval, rel=2e-3)


def test_rounded_factors_would_ruin_a_kernel_solve(monkeypatch):
    monkeypatch.setattr("offeval.devices.SINGLE_PRECISION_ONLY", ("cpu",))
    evaluate = partial(oe.evaluate, log("discrete"), POLICIES["discrete"], gamma=0.8, estimator=oe.MinimaxQ(KERNEL))
    with Accelerator(rounds_factors=True):
        assert evaluate(device=NAME).interval != pytest.approx(evaluate(device=torch.device("cpu")).interval, rel=2e-3)


def test_a_network_leaves_a_worker_without_its_copy_on_the_device():
    data = log("continuous")
    with Accelerator():
        q = oe.evaluate(data, POLICIES["continuous"], gamma=0.8, estimator=oe.FQE(NEURAL), device=NAME).q_function
        assert b"Remote" not in pickle.dumps(q)


def test_the_model_is_trained_and_run_on_the_device(tmp_path, monkeypatch):
    monkeypatch.setattr("offeval.model.values.STEPS", 80)
    monkeypatch.setattr("offeval.model.endings.COMMITTEE", 1)
    monkeypatch.setattr("offeval.model.world.ENDING_PLAN", Plan((16,), (60,), 512))
    monkeypatch.setitem(STEPS_BY_EFFORT, "quick", 0.1)
    data = log("discrete")
    compare = partial(oe.compare, data, {"it": POLICIES["discrete"]}, gamma=0.8, estimator=Model(), effort="quick")
    expected, reseeded = (compare(seed=seed)["it"] for seed in range(2))
    monkeypatch.setattr("offeval.devices.SINGLE_PRECISION_ONLY", ("cpu",))
    with Accelerator(has_double=False) as accelerator:
        compare(device=NAME).save(tmp_path / "result.offeval")
    assert accelerator.calls["tanh"] > 1000
    answer, pairs = oe.load_result(tmp_path / "result.offeval")["it"], (data.observations, data.actions)
    assert answer.value == pytest.approx(expected.value, rel=0.05)
    # Training magnifies rounding, but not beyond what another seed does.
    gap, seed_gap = (np.abs(each.q(*pairs) - expected.q(*pairs)).mean() for each in (answer, reseeded))
    assert gap < seed_gap


def test_the_stand_in_is_as_strict_as_a_gpu():
    with Accelerator():
        there = on_device(np.ones(2), NAME)
        with pytest.raises(RuntimeError, match="numpy"):
            np.asarray(there)
        with pytest.raises(RuntimeError, match="two devices"):
            there + there.cpu()


@pytest.mark.parametrize("device", ["abacus", "cuda:99", "meta", 0, None])
def test_a_device_that_is_not_there_is_refused(device):
    with pytest.raises(SettingError, match="cannot be used here"):
        oe.evaluate(log("discrete"), POLICIES["discrete"], gamma=0.8, device=device)
