"""Names in frames and files decide which value goes where, whatever their order."""

import numpy as np
import pytest
from gymnasium import spaces

import offeval as oe
from offeval.errors import PolicyError

pd = pytest.importorskip("pandas")
DOSES = ["none", "low", "high"]
RNG = np.random.default_rng(0)


def value(policy, actions=DOSES):
    data = oe.load(pd.DataFrame({"obs": 0, "action": actions, "reward": [1, 2, 6]}), one_step=True)
    return oe.evaluate(data, policy, gamma=0.9).value


def test_a_frames_headers_name_the_actions():
    table = pd.DataFrame({"none": [1.0], "low": 0.0, "high": 0.0})
    assert value(oe.Policy.from_table(table)) == value(table) == pytest.approx(1)
    assert value(oe.Policy.from_probs(lambda states: table.loc[states])) == pytest.approx(1)
    assert value(oe.Policy.from_table(table.to_numpy())) == pytest.approx(6)  # bare values follow the sorted labels


def test_a_frames_categories_order_the_actions():
    assert value(oe.Policy.from_table([[1, 0, 0]]), pd.Categorical(DOSES, DOSES)) == pytest.approx(1)


@pytest.mark.parametrize("states", [["well", "ill"], [2, 1]])
def test_a_tables_first_column_or_index_names_the_states(states, tmp_path):
    table = pd.DataFrame({"p0": [0.9, 0.2], "p1": [0.1, 0.8]}, pd.Index(states, name="state"))
    table.to_csv(tmp_path / "table.csv")
    for source in table, tmp_path / "table.csv":
        policy = oe.as_policy(source).on(oe.Labels(sorted(states)), spaces.Discrete(2))
        np.testing.assert_allclose(policy.probs(states), table)


def test_an_npy_table_is_read_without_unpickling(tmp_path):
    np.save(path := tmp_path / "table.npy", [[0.25, 0.25, 0.5]])
    assert value(path, [0, 1, 2]) == pytest.approx(3.75)
    np.save(path, np.array([[{}]], object))
    with pytest.raises(PolicyError, match="allow_pickle"):
        oe.as_policy(path)


def test_bare_values_are_refused_once_the_rows_were_sorted():
    frame = pd.DataFrame({"episode": [1, 0], "obs": [0, 1], "action": [0, 1], "reward": 1, "terminated": True})
    with pytest.raises(PolicyError, match="put in order"):
        oe.Policy.from_columns(oe.load(frame), frame["action"])


@pytest.mark.parametrize(
    ("logged", "fitted"),
    [
        (["obs_age", "obs_lab"], ["obs_lab", "obs_age"]),
        (["obs_lab", "obs_age"], ["obs_age"]),
        (["obs_age", "obs_sex", "obs_lab"], ["obs_sex", "obs_age"]),
    ],
)
def test_a_pipeline_finds_its_columns_by_name(logged, fitted):
    pytest.importorskip("sklearn")
    from sklearn import compose, linear_model, pipeline, preprocessing

    frame = pd.DataFrame({"obs_age": RNG.normal(size=60), "obs_lab": RNG.normal(size=60), "obs_sex": ["F", "M"] * 30})
    frame = frame.assign(action=np.where(frame.obs_age > 0, "low", "high"), reward=1)
    text = (preprocessing.OneHotEncoder(), [name for name in fitted if name == "obs_sex"])
    steps = compose.make_column_transformer(text, remainder="passthrough"), linear_model.LogisticRegression()
    model = pipeline.make_pipeline(*steps).fit(frame[fitted], frame.action)
    data = oe.load(frame, columns={"obs": logged}, one_step=True)
    policy = oe.as_policy(model, greedy=False).on(data.observation_space, data.action_space)
    np.testing.assert_allclose(policy.probs(data.observations), model.predict_proba(frame[fitted]))
    other = oe.load(frame.rename(columns={"obs_age": "obs_years"}), one_step=True)
    with pytest.raises(PolicyError, match="fitted on the columns"):
        oe.evaluate(other, model, gamma=0.9)
