import random

import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval.errors import SettingError
from offeval.estimators import D3rlpyFQE

pytest.importorskip("d3rlpy")
torch = pytest.importorskip("torch")

QUICK = D3rlpyFQE(steps=250, learning_rate=1e-3, steps_per_backup=10)
RNG = np.random.default_rng(0)


def one_step(observations, actions, rewards, **options):
    return oe.Dataset.from_arrays(
        observations=observations, actions=actions, rewards=rewards, terminated=np.ones(len(rewards), bool), **options
    )


def codes(estimate):
    return {finding.code for finding in estimate.findings if finding.blocks_trust}


def test_a_random_policy_is_not_replaced_by_its_greedy_action():
    """The second step pays the action. The greedy action alone would be worth 0.9."""
    chain = oe.MDP.from_arrays([[[0, 1]] * 2] * 2, [[0, 0], [0, 1]], [1, 0], terminated=[[0, 0], [1, 1]])
    data = chain.sample_log(np.full((2, 2), 0.5), episodes=200, max_steps=2, seed=0)
    estimate = oe.evaluate(data, oe.Policy.from_table([[0.4, 0.6]] * 2), gamma=0.9, estimator=QUICK)
    assert estimate.value == pytest.approx(0.54, abs=0.08)
    assert estimate.q([1, 1], [0, 1]) == pytest.approx([0, 1], abs=0.05)


def test_the_policy_sees_raw_observations_and_continuous_actions_keep_their_units():
    states, actions = RNG.uniform(10, 12, (400, 1)), RNG.uniform(100, 120, (400, 1))
    data = one_step(states, actions, (actions[:, 0] - 100) / 10, action_space=spaces.Box(100, 120, (1,)))
    policy = oe.Policy.from_function(lambda seen: np.where(seen > 9, 115.0, 100))
    assert oe.evaluate(data, policy, gamma=0.9, estimator=QUICK).value == pytest.approx(1.5, abs=0.05)


def test_a_cut_is_not_an_ending_and_too_few_backups_are_flagged():
    data = oe.MDP.from_arrays(np.ones((1, 1, 1)), 1, [1]).sample_log([[1]], episodes=40, max_steps=3, seed=0)
    enough, too_few = (oe.evaluate(data, oe.Policy.uniform(), gamma=g, estimator=QUICK) for g in (0.5, 0.99))
    assert enough.value == pytest.approx(2, abs=0.05)
    assert "not-converged" in codes(too_few) - codes(enough)


def test_the_bias_of_hubers_loss_is_named():
    rewards, zeros = np.tile([10, 10, 10, 10, -10], 40), np.zeros(200, int)
    biased, fair = (
        oe.evaluate(one_step(zeros, zeros, paid), oe.Policy.uniform(), gamma=0, estimator=QUICK)
        for paid in (rewards, rewards / 100)
    )
    assert biased.value > 9  # the mean is 6
    assert codes(biased) - codes(fair) == {"huber-loss"}


def test_the_seed_decides_and_global_random_state_is_left_as_found():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    data, before = one_step([0, 1], [0, 1], [0, 1]), states()
    values = [oe.evaluate(data, oe.Policy.uniform(), gamma=0, estimator=D3rlpyFQE(3), seed=s).value for s in (1, 1, 2)]
    assert values[0] == values[1] != values[2]
    assert states() == before


def test_a_saved_result_keeps_its_q(tmp_path):
    estimate = oe.evaluate(one_step([0, 1], [0, 1], [0, 1]), oe.Policy.uniform(), gamma=0, estimator=D3rlpyFQE(3))
    estimate.save(tmp_path / "result.npz")
    assert oe.load_result(tmp_path / "result.npz").q([0, 1], [1, 0]).tolist() == estimate.q([0, 1], [1, 0]).tolist()


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(SettingError, match="no horizon"):
        oe.evaluate(one_step([0], [0], [1]), oe.Policy.uniform(), gamma=0.9, horizon=2, estimator=QUICK)
    for options in ({"steps": 0}, {"batch_size": 1.5}, {"learning_rate": 0}):
        with pytest.raises(SettingError, match=next(iter(options))):
            D3rlpyFQE(**options)
