"""Episodes, endings and rewards as tables give them."""

import numpy as np
import pytest

import offeval as oe


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (path := tmp_path / "log.csv").write_text(text.replace(" ", "\n") + "\n")
        return oe.load(path, **options)

    return load


def pairs(data):
    return list(zip(data.observations.tolist(), data.next_observations.tolist(), strict=True))


def notes(data):
    return " ".join(data.origin.assumptions)


def test_ids_without_flags_give_cut_episodes(load):
    data = load("episode,obs,action,reward 1,0,0,1 1,1,0,1 1,2,0,1 2,10,0,1 2,11,0,1")
    assert pairs(data) == [(0, 1), (1, 2), (10, 11)]
    assert data.episodes.terminated.tolist() == [False, False]
    assert data.origin.skipped[0].rows.tolist() == [4, 6]


def test_neither_ids_nor_flags_says_what_to_supply(load):
    with pytest.raises(oe.DataError, match=r"log\.csv.*episode column.*flags.*one_step"):
        load("step,obs,action,reward 0,0,0,1 1,1,0,1")


def test_flags_alone_part_episodes_and_an_unflagged_tail_is_cut(load):
    data = load("obs,action,reward,next_obs,terminal 0,0,1,1,no 1,0,1,2,yes 10,0,1,11,no")
    assert pairs(data) == [(0, 1), (1, 2), (10, 11)]
    assert data.episodes.terminated.tolist() == [True, False]


def test_steps_that_start_anew_part_episodes_without_ids(load):
    data = load("step,obs,action,reward,terminated 0,0,0,1,0 1,1,0,1,0 0,10,0,1,0 1,11,0,1,1 0,20,0,1,1")
    assert data.episodes.lengths.tolist() == [2, 2, 1]


def test_shuffled_rows_without_ids_are_refused(load):
    with pytest.raises(oe.DataError, match="id of its own"):
        load("step,obs,action,reward,terminated 0,0,0,1,0 2,2,0,1,0 1,1,0,1,0 3,3,0,1,1 0,0,0,1,1")


ARRIVAL = "episode,step,obs,action,reward,terminated 0,0,0,0,,0 0,1,1,0,1,0 0,2,2,{},10,1"


@pytest.mark.parametrize("last_action", ["", "0"])
def test_rewards_on_the_arrival_row(load, last_action):
    data = load(ARRIVAL.format(last_action), rewards_on_arrival=True)
    assert data.episode_returns(0.5).tolist() == [6]
    assert pairs(data) == [(0, 1), (1, 2)]
    assert data.terminated.tolist() == [False, True]
    assert oe.evaluate(data, oe.Policy.from_table([[1]] * 3), gamma=0.5).value == pytest.approx(6, rel=0.01)


def test_arrival_rewards_that_are_not_declared_are_not_shifted_in_silence(load):
    with pytest.raises(oe.DataError, match=r"row 4, column reward.*rewards_on_arrival"):
        load(ARRIVAL.format(""))


def test_a_reward_before_the_first_step_is_reported(load):
    data = load(ARRIVAL.format("").replace("0,0,0,0,,0", "0,0,0,0,5,0"), rewards_on_arrival=True)
    assert data.origin.skipped[0].rows.tolist() == [2]


@pytest.mark.parametrize("flags", [("1", ""), ("0", "1"), ("1", "1")])
@pytest.mark.parametrize("has_ids", [True, False])
def test_an_extra_last_row_holds_the_final_observation(load, flags, has_ids):
    text = "episode,obs,action,reward,terminated 0,0,0,1,0 0,1,1,1,{} 0,2,,,{} 1,10,0,1,1".format(*flags)
    data = load(text, columns=None if has_ids else {"episode": None})
    assert pairs(data)[:2] == [(0, 1), (1, 2)]
    assert data.episodes.lengths.tolist() == [2, 1]
    assert data.terminated.tolist() == [False, True, True]


def test_one_episode_with_a_final_row_does_not_shift_the_next(load):
    data = load("episode,obs,action,reward 0,0,0,1 0,1,, 1,10,0,2 1,11,0,3 2,20,0,4 2,21,,")
    assert pairs(data) == [(0, 1), (10, 11), (20, 21)]
    assert data.rewards.tolist() == [1, 2, 4]


def test_a_blank_action_within_an_episode_is_an_error(load):
    with pytest.raises(oe.DataError, match="row 3, column action: the cell is blank"):
        load("episode,obs,action,reward 0,0,0,1 0,1,,1 0,2,0,1")


def test_the_same_step_twice_names_both_rows(load):
    with pytest.raises(oe.DataError, match=r"row 5, column step: it and row 3"):
        load("episode,step,obs,action,reward 0,0,0,0,1 0,1,1,0,1 1,1,1,0,1 0,1,2,0,1")


def test_a_jump_without_an_ending_names_the_row(load):
    with pytest.raises(oe.DataError, match=r"row 2, column next_obs.*from_transitions"):
        load("episode,obs,action,reward,next_obs 0,1,0,1,2 0,50,0,1,51")


def test_rows_after_an_ending_are_refused(load):
    with pytest.raises(oe.DataError, match=r"row 2.*more of its rows follow"):
        load("episode,obs,action,reward,terminated 0,0,0,1,1 0,1,0,1,1")


def test_no_transition_spans_missing_steps(load):
    data = load("episode,step,obs,action,reward 0,0,0,0,1 0,1,1,0,1 0,5,5,0,1 0,6,6,0,1")
    assert pairs(data) == [(0, 1), (5, 6)]
    assert data.initial_observations.tolist() == [0]
    assert "first before row 4" in notes(data)


def test_an_episode_joined_midway_gives_no_start(load):
    data = load("episode,step,obs,action,reward 0,1,0,0,1 0,2,1,0,1 1,7,7,0,1 1,8,8,0,1")
    assert data.initial_observations.tolist() == [0]
    assert len(data) == 2


def test_a_counter_through_the_whole_log_keeps_every_start(load):
    data = load("episode,step,obs,action,reward,terminated 0,0,0,0,1,0 0,1,1,0,1,1 1,2,5,0,1,0 1,3,6,0,1,1")
    assert data.initial_observations.tolist() == [0, 5]


def test_steps_at_an_even_stride_follow_each_other(load):
    assert pairs(load("episode,step,obs,action,reward 0,0,0,0,1 0,4,1,0,1 0,8,2,0,1")) == [(0, 1), (1, 2)]
    uneven = "episode,t,obs,action,reward 0,0,0,0,1 0,70,2,0,1 0,13,1,0,1"
    with pytest.raises(oe.DataError, match="--column time="):
        load(uneven)
    assert pairs(load(uneven, columns={"time": "t"})) == [(0, 1), (1, 2)]


def test_ids_that_are_equal_as_numbers_stay_apart(load):
    data = load("episode,obs,action,reward 1.1,0,0,1 1.10,5,0,1 1.1,1,0,1 1.10,6,0,1")
    assert pairs(data) == [(0, 1), (5, 6)]


def test_an_id_may_span_columns(load):
    data = load("user,day,obs,action,reward a,1,0,0,1 a,2,5,0,1 a,1,1,0,1", columns={"episode": ["user", "day"]})
    assert data.episodes.lengths.tolist() == [2, 1]


DONE = "episode,obs,action,reward,done 0,0,0,1,0 0,1,0,1,1 1,0,0,1,1 2,0,0,1,0 2,1,0,1,1"


@pytest.mark.parametrize(
    "text", [DONE.replace(" 1,0,0,1,1", ""), DONE.replace("0,1,0,1,1", "0,1,0,9,1")], ids=["all alike", "final pay"]
)
def test_done_at_a_fixed_length_is_refused_where_the_task_may_end_there(load, text):
    with pytest.raises(oe.DataError, match=r"column done: it is ambiguous.*time_limit=2"):
        load(text)
    assert load(text, time_limit=0).episodes.terminated.all()
    assert not load(text, time_limit=2).episodes.terminated[0]


def test_done_at_a_length_that_real_endings_precede_is_a_time_limit(load):
    assert load(DONE).episodes.terminated.tolist() == [False, True, False]
    assert "'done' is ambiguous" in notes(load(DONE))
    assert load(DONE, time_limit=2).episodes.terminated.tolist() == [False, True, False]
    assert load(DONE, columns={"terminated": "done"}).episodes.terminated.all()
    assert not load(DONE, columns={"truncated": "done"}).episodes.terminated.any()
    with pytest.raises(oe.OffevalError, match="has 2 steps"):
        load(DONE, time_limit=1)


def test_done_at_varied_lengths_is_an_ending(load):
    data = load(DONE.rsplit(" ", 2)[0])
    assert data.episodes.terminated.all()
    assert "'done' was taken to mean terminated" in notes(data)


def test_done_beside_a_timeout(load):
    data = load("obs,action,reward,done,timeout 0,0,1,1,1 0,0,1,1,0")
    assert data.episodes.terminated.tolist() == [False, True]


def test_one_step_logs_need_no_episodes_or_observations(load):
    data = load("action,reward,logp a,1,-0.5 b,0,-1", one_step=True)
    assert data.terminated.tolist() == [True, True]
    np.testing.assert_allclose(data.logged.action_probs, np.exp([-0.5, -1]))


def test_kept_columns_follow_their_rows(load):
    text = "episode,step,obs,action,reward,pi_10,pi_2,note 0,1,1,0,1,0.3,0.7,b 0,2,2,,,,, 0,0,0,0,1,0.1,0.9,a"
    kept = load(text, keep=["pi_*", "note"]).origin.kept
    assert [(name, cells.tolist()) for name, cells in kept.items()] == [
        ("pi_2", [0.9, 0.7]),
        ("pi_10", [0.1, 0.3]),
        ("note", ["a", "b"]),
    ]


def test_actions_that_count_in_decimals_are_labels(load):
    assert load("action,reward 0.0,1 1.0,1", one_step=True).actions.tolist() == [0, 1]
    assert not load("action,reward 0.0,1 1.0,1", one_step=True, continuous="action").action_schema.is_finite
    assert not load("action,reward -1.0,1 1.0,1", one_step=True).action_schema.is_finite


def test_a_label_with_a_stray_full_stop_is_refused(load):
    with pytest.raises(oe.DataError, match=r"row 3, column action: 'run\.' is spelt 'run'"):
        load("action,reward run,1 run.,1", one_step=True)


def test_a_column_that_opens_with_a_word_may_still_be_numbers(load):
    with pytest.raises(oe.DataError, match="row 2, column obs: 'low' is not a number"):
        load("obs,action,reward low,0,1 1.5,0,1", one_step=True)


@pytest.mark.parametrize(
    ("cell", "problem"), [(5.0, "row 1, column next_obs_0: the next"), (np.nan, "row 1, column next_obs_1: the cell")]
)
def test_every_cell_of_a_next_observation_is_checked(cell, problem):
    table = {"episode": [0] * 3, "action": [0] * 3, "reward": [1] * 3, "obs_0": [0.1, 0.2, 0.3], "obs_1": [0.0] * 3}
    table["next_obs_0"] = [0.2 + 1e-9, 0.3, 0.4]  # rounding is no jump
    assert oe.load(table | {"next_obs_1": [0.0, 0.0, 7.0]}).next_observations[-1].tolist() == [0.4, 7]
    with pytest.raises(oe.DataError, match=problem):
        oe.load(table | {"next_obs_1": [0.0, cell, 7.0]})
