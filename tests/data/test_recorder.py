import gymnasium
import numpy as np
import pytest

import offeval as oe
from offeval.errors import PolicyError, SettingError
from tests.data.known_episodes import assert_same
from tests.data.test_collect import Counter, Masked, always, assert_counts_up


def run(env, steps):
    env.reset()
    for _ in range(steps):
        if any(env.step(0)[2:4]):
            env.reset()


@pytest.mark.parametrize(
    ("make", "behavior"),
    [
        (lambda: gymnasium.make("CartPole-v1"), always(0.3, 0.7)),
        (lambda: gymnasium.make("Blackjack-v1"), oe.Policy.from_function(lambda hands: (hands[0] < 17).astype(int))),
        (Masked, oe.Policy.from_function(lambda counts: (counts[:, 0].astype(int) + 1) % 3)),
    ],
)
def test_a_recording_equals_the_collected_log(tmp_path, make, behavior):
    with oe.Recorder(make(), tmp_path / "log.jsonl", behavior) as env:
        collected = oe.collect(env, behavior, episodes=6)
    assert_same(oe.load(tmp_path / "log.jsonl"), collected)


def test_an_unfinished_episode_is_on_disk_before_close(tmp_path):
    env = oe.Recorder(Counter((3,)), tmp_path / "log.jsonl")
    run(env, 5)
    run(env, 1)  # a reset in the middle of an episode cuts it
    data = oe.load(env.path)
    env.close()
    assert data.episodes.lengths.tolist() == [3, 2, 1]
    assert data.episodes.terminated.tolist() == [True, False, False]
    assert_counts_up(data)


def test_a_crash_within_a_line_loses_only_that_line(tmp_path):
    with oe.Recorder(Counter((9,)), path := tmp_path / "log.jsonl") as env:
        run(env, 4)
    path.write_bytes(path.read_bytes()[:-20])
    data = oe.load(path)
    assert len(data) == 3
    assert data.origin.skipped[0].rows.tolist() == [6]
    path.write_bytes(path.read_bytes() + b"\n")
    with pytest.raises(oe.DataError, match=r"log\.jsonl, line 6"):
        oe.load(path)


def test_a_file_is_overwritten_only_when_asked(tmp_path):
    (path := tmp_path / "log.jsonl").write_text("precious")
    with pytest.raises(SettingError, match="overwrite=True"):
        oe.Recorder(Counter(), path)
    assert path.read_text() == "precious"
    with oe.Recorder(Counter(), path, overwrite=True) as env:
        run(env, 2)
    assert len(oe.load(path)) == 2


def test_probabilities_can_come_with_each_step(tmp_path):
    with oe.Recorder(Counter(), tmp_path / "log.jsonl") as env:
        env.reset()
        env.step(1, action_prob=np.float32(0.25))
        with pytest.raises(PolicyError, match="probability"):
            env.step(1, action_prob=-0.7)
        env.step(0, action_prob=0.5)
    assert oe.load(env.path).logged.action_probs.tolist() == [0.25, 0.5]


def test_the_files_of_a_vector_env_load_as_one_folder(tmp_path):
    makers = [lambda n=n: oe.Recorder(Counter((n,)), tmp_path / f"{n}.jsonl") for n in (2, 3)]
    env = gymnasium.vector.SyncVectorEnv(makers)
    env.reset()
    for _ in range(6):
        env.step(np.zeros(2, int))
    env.close()
    data = oe.load(tmp_path)
    assert data.episodes.lengths.tolist() == [2, 2, 3, 2]
    assert_counts_up(data)


def test_misuse_is_named(tmp_path):
    with pytest.raises(SettingError, match=r"\.jsonl"):
        oe.Recorder(Counter(), tmp_path / "log.csv")
    with oe.Recorder(Counter(), tmp_path / "log.jsonl") as env, pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    with pytest.raises(oe.DataError, match="no rows"):
        oe.load(env.path)
