"""Which columns play which role, and the spaces that come of them."""

import json

import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe


def one_step(rows=2, **columns):
    return {"action": [0] * rows, "reward": [1.0] * rows, "terminated": [True] * rows, **columns}


def read(table, **options):
    return oe.Dataset.from_table(table, **options)


def read_json(tmp_path, rows, **options):
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return oe.load(path, **options)


def uniform(size):
    return oe.Policy.from_probs(lambda observations: np.full((len(observations), size), 1 / size))


@pytest.mark.parametrize("labels", [[0, 2, 3], ["none", "low", "high"], ["none", "low", "1"]])
def test_action_labels_are_kept(labels):
    data = read(one_step(3, obs=[0, 0, 0], action=labels, reward=[1, 2, 6]))
    assert data.actions.tolist() == labels
    assert oe.evaluate(data, uniform(3), gamma=0.9).value == pytest.approx(3, rel=0.01)


@pytest.mark.parametrize(
    ("actions", "options"),
    [([20.0, 22.0], {}), ([20, 22], {"continuous": "action"}), ([20, 22], {"action_space": spaces.Box(0, 30, (1,))})],
)
def test_set_points_are_one_real_dimension(actions, options):
    data = read(one_step(obs=[0, 0], action=actions), **options)
    assert isinstance(data.action_space, spaces.Box)
    assert data.actions.tolist() == [[20], [22]]


def test_numbers_declared_categorical_are_labels():
    data = read(one_step(obs_dose=[0.5, 1.5], obs_age=[30, 40], action=[1.0, 3.0]), categorical=["*dose", "action"])
    assert data.observation_space["dose"] == oe.Labels([0.5, 1.5])
    assert isinstance(data.observation_space["age"], spaces.Box)
    assert data.action_space == oe.Labels([1, 3])


def test_numbered_columns_go_by_number_and_named_ones_by_place():
    assert read(one_step(obs_10=[10, 10], obs_2=[2, 2])).observations[0].tolist() == [2, 10]
    assert read(one_step(obs_x=[1, 1], obs_angle=[2, 2])).observations[0].tolist() == [1, 2]


def test_next_observations_are_paired_by_name():
    data = read(one_step(obs_x=[1, 1], obs_y=[2, 2], next_obs_y=[4, 4], next_obs_x=[3, 3]))
    assert data.next_observations[0].tolist() == [3, 4]


def test_text_features_give_a_dict_with_labels_from_final_observations_too():
    data = read(one_step(obs_hue=["red", "blue"], obs_x=[1, 2], next_obs_hue=["grey", "red"], next_obs_x=[2, 3]))
    assert data.observation_space["hue"] == oe.Labels(["blue", "grey", "red"])
    assert data.observations["hue"].tolist() == ["red", "blue"]
    assert data.next_observations["x"].tolist() == [2, 3]


def test_other_spellings_and_unused_columns():
    table = {"Episode ID": [1, 1], "State": [0, 1], "ACTION": [0, 1], "Reward": [1, 2], "actionProb": [0.5, 0.25]}
    data = read({**table, "Terminal": [0, 1], "comment": ["a", "b"]})
    assert data.logged.action_probs.tolist() == [0.5, 0.25]
    assert data.terminated.tolist() == [False, True]
    assert "These columns were not used: 'comment'." in data.origin.assumptions


def test_facts_about_actions_are_no_part_of_them():
    table = {"action_0": [0.1], "action_1": [0.2], "action_prob": [2.0], "action_dist_inputs": [7.0], "reward": [1]}
    assert read(table, one_step=True).actions.tolist() == [[0.1, 0.2]]


def test_names_are_never_sql():
    name = "x\"); DROP TABLE log; --'"
    data = read(one_step(**{name: [3, 4], "o[1]": [5, 6]}), columns={"obs": [name, "O[1]"]})
    assert data.observations.tolist() == [[3, 5], [4, 6]]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {}, r"no column holds the obs.*--column obs=NAME.*'action'"),
        ({"obs": [0, 1]}, {"columns": {"reward": "click"}}, "no column matches 'click'"),
        ({"obs": [0, 1]}, {"columns": {"click": "reward"}}, "'click' is no role"),
        ({"obs": [0, 1], "Reward": [0, 0]}, {}, "could each be the reward"),
        ({"obs_0": [0, 1], "obs_1": [0, 1], "next_obs_0": [0, 1]}, {}, "does not match the observation"),
        ({"obs": [0, 1]}, {"observation_space": spaces.Box(0, 1, (2,))}, "hold 1 values a row"),
        ({"obs": [0, 7]}, {"observation_space": spaces.Discrete(2)}, "row 1, column obs: 7 is not in the space"),
        ({"obs": [0, 1], "terminated": ["yes", "maybe"]}, {}, "row 1, column terminated: 'maybe' is neither"),
        ({"obs": [0, 1], "action_prob": [0.5, 50]}, {}, "row 1, column action_prob"),
        ({"obs": ["a", "b"]}, {"continuous": "obs"}, "row 0, column obs: 'a' is not a number"),
    ],
)
def test_faults_name_their_cause(columns, options, message):
    with pytest.raises(oe.OffevalError, match=message):
        read(one_step(**columns), **options)


@pytest.mark.parametrize("cell", ["NaN", "1e300", "inf", "", "N/A", "1.2.3"])
@pytest.mark.parametrize("column", ["obs_1", "reward"])
def test_a_bad_cell_names_row_and_column(tmp_path, cell, column):
    cells = {"obs_1": 0.5, "reward": 1, column: cell}
    rows = "0,1,0.5,{obs_1},0,{reward}\n0,0,0.5,0.5,0,1\n0,2,0.5,0.5,0,1\n".format(**cells)
    (path := tmp_path / "log.csv").write_text("episode,step,obs_0,obs_1,action,reward\n" + rows)
    with pytest.raises(oe.DataError, match=rf"log\.csv, row 2, column {column}: "):
        oe.load(path)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["North", "NORTH"], "is spelt 'NORTH' elsewhere"),
        ([f"{share}%" for share in range(30)], "a number with a unit"),
        (["0.5", "?", "?"], "is not a number"),
        (["1", "2", "none"], "is not a number"),
    ],
)
def test_doubtful_labels_must_be_declared(cells, message):
    table = one_step(len(cells), obs=cells)
    with pytest.raises(oe.DataError, match=f"{message}.*categorical"):
        read(table)
    assert read(table, categorical="obs").observations.tolist() == cells


def test_one_label_in_two_unicode_forms():
    assert read(one_step(obs=["caf\u00e9", "cafe\u0301"])).observation_space == oe.Labels(["caf\u00e9"])


def test_a_dict_space_finds_its_columns_by_name():
    space = spaces.Dict({"a": spaces.Box(0, 9, (2,)), "z": oe.Labels(["1", "x"])})
    data = read(one_step(obs_z=["1", "1"], obs_a_0=[1, 2], obs_a_1=[3, 4]), observation_space=space)
    assert data.observations["a"].tolist() == [[1, 3], [2, 4]]
    assert data.observations["z"].tolist() == ["1", "1"]


TUPLE = spaces.Tuple([spaces.Box(0, 9, (2,)), spaces.Box(0, 9, (5,))])


@pytest.mark.parametrize("space", [None, TUPLE])
def test_observations_of_two_parts(tmp_path, space):
    row = {"obs": {"near": [1, 2], "far": [3, 4, 5, 6, 7]}, "action": 0, "reward": 3, "terminated": True}
    data = read_json(tmp_path, [row], observation_space=space)
    assert data.observations[1 if space else "far"].tolist() == [[3, 4, 5, 6, 7]]
    policy = oe.Policy.from_function(lambda observations: np.zeros(len(observations[1 if space else "far"]), int))
    assert oe.evaluate(data, policy, gamma=0.9).value == pytest.approx(3, rel=0.01)


def test_nested_columns_by_name(tmp_path):
    rows = [{"user": {"age": 30, "home": {"x": 1.5}}, "shown": {item: 1}, "out": {"click": 1}} for item in "ba"]
    data = read_json(tmp_path, rows, columns={"obs": "user", "action": "shown", "reward": "out.click"}, one_step=True)
    assert data.observations.tolist() == [[30, 1.5]] * 2
    assert data.actions.tolist() == ["b", "a"]


def test_nested_lists_keep_their_shape_and_must_agree(tmp_path):
    rows = [{"obs": [[1, 2, 3], [4, 5, 6]], "action": 0, "reward": 1} for _ in range(3)]
    assert read_json(tmp_path, rows, one_step=True).observations.tolist() == [row["obs"] for row in rows]
    rows[1]["obs"] = [[1, 2], [3, 4, 5, 6]]
    with pytest.raises(oe.DataError, match=r"row 2, column obs: .* differs in length"):
        read_json(tmp_path, rows, one_step=True)


def test_lists_written_into_csv_cells(tmp_path):
    (path := tmp_path / "log.csv").write_text('obs,action,reward\n"[1, 2e-1]",0,1\n[ 3.  -4.],0,1\n')
    assert oe.load(path, one_step=True).observations.tolist() == [[1, 0.2], [3, -4]]


def test_masks_go_by_label_and_name_actions_never_taken():
    table = one_step(obs=[0, 1], action=["low", "none"], mask_none=[0, 1], mask_low=[1, 1], mask_high=[1, 0])
    assert read(table).action_space == oe.Labels(["high", "low", "none"])
    assert read(table).logged.masks.tolist() == [[1, 1, 0], [0, 1, 1]]
    declared = read(table, action_space=oe.Labels(["low", "none", "high"]))
    assert declared.logged.masks.tolist() == [[1, 0, 1], [1, 1, 0]]


def test_masks_as_lists(tmp_path):
    row = {"action": 2, "reward": 1, "action_mask": [True, False, True]}
    assert read_json(tmp_path, [row], one_step=True).action_space == spaces.Discrete(3)
    with pytest.raises(oe.DataError, match="which action each entry"):
        read_json(tmp_path, [{**row, "action": "low"}], one_step=True)
    with pytest.raises(oe.DataError, match="row 1, column action_mask: the mask forbids"):
        read_json(tmp_path, [{**row, "action": 1}], one_step=True)
