"""Logs from arrays: episodes in order, and loose tuples."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import offeval as oe
from tests.data.known_episodes import as_rows, assert_holds, make_episodes

ROWS = {"observations": [0, 1, 2], "actions": [0, 1, 0], "rewards": [1.0, 2.0, 3.0], "terminated": [0, 0, 1]}
TUPLES = {**ROWS, "next_observations": [2, 0, 1], "initial_observations": [0]}


@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=8), st.booleans(), st.sampled_from(["truncated", "episode_ids"])
)
def test_rows_fall_into_their_episodes(lengths, has_finals, marker):
    episodes = make_episodes(lengths)
    rows = as_rows(episodes)._asdict()
    fields = [*ROWS, marker, *["next_observations"] * has_finals]
    assert_holds(oe.Dataset.from_arrays(**{name: rows[name] for name in fields}), episodes, has_finals)


def test_a_row_with_both_flags_terminates():
    assert oe.Dataset.from_arrays(**ROWS, truncated=[0, 0, 1]).terminated.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [1, np.nan, 3]}, r"row 1.*rewards"),
        ({"rewards": [1, 2, 1e300]}, r"row 2.*rewards"),
        ({"observations": [0.5, np.inf, 2]}, r"row 1.*observations"),
        ({"actions": [0, 1]}, r"actions.*2 rows where 3"),
        ({"terminated": [0, 2, 1]}, r"row 1.*terminated"),
        ({"action_probs": [0.5, 0.5, 50]}, r"row 2.*action_probs"),
        ({"action_space": spaces.Discrete(1)}, r"row 1.*actions"),
        ({"action_masks": [[1, 1], [1, 0], [1, 1]]}, r"row 1.*forbids"),
        ({"initial_observations": np.zeros(0, int)}, "initial_observations"),
        ({name: [] for name in ROWS}, "no rows"),
    ],
    ids=str,
)
@pytest.mark.parametrize(("build", "fields"), [(oe.Dataset.from_arrays, ROWS), (oe.Dataset.from_transitions, TUPLES)])
def test_bad_input_is_named_by_row_and_column(build, fields, change, message):
    with pytest.raises(oe.DataError, match=message):
        build(**{**fields, **change})


def test_rows_without_endings_are_refused():
    with pytest.raises(oe.DataError, match="episode ids"):
        oe.Dataset.from_arrays(**{**ROWS, "terminated": None})


@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 0], [1, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(oe.DataError, match="weights"):
        oe.Dataset.from_transitions(**TUPLES, weights=weights)


def test_a_weight_counts_as_that_many_copies_in_the_value():
    tuples = {"observations": [0] * 3, "actions": [0] * 3, "rewards": [1, 2, 9], "next_observations": [0] * 3}
    tuples["terminated"], counts = [0, 1, 1], [3, 2, 0]
    weighted = oe.Dataset.from_transitions(**tuples, weights=counts, initial_observations=[0])
    copies = {name: np.repeat(column, counts) for name, column in tuples.items()}
    for data in (weighted, oe.Dataset.from_transitions(**copies, initial_observations=[0])):
        estimate = oe.evaluate(data, oe.Policy.uniform(), gamma=0.5, estimator=oe.MinimaxQ(oe.Tabular()))
        assert estimate.value == pytest.approx(1.4 / (1 - 0.5 * 0.6))


def test_loose_tuples_have_no_returns():
    with pytest.raises(oe.DataError, match="no episodes"):
        oe.Dataset.from_transitions(**TUPLES).episode_returns()


def test_observations_may_include_each_episodes_final_one():
    data = oe.Dataset.from_arrays(
        observations=[0, 1, 2, 10, 11], actions=[0, 0, 0], rewards=[1, 1, 1], truncated=[False, True, True]
    )
    assert (data.observations.tolist(), data.next_observations.tolist()) == ([0, 1, 10], [1, 2, 11])


def test_rows_of_tuples_and_frames_with_text_keep_their_parts():
    pandas = pytest.importorskip("pandas")
    step = {"actions": [0], "rewards": [3], "terminated": [True]}
    parts = oe.Dataset.from_arrays(observations=[(np.zeros(2), np.ones(5))], **step).observations
    assert [part.shape for part in parts] == [(1, 2), (1, 5)]
    parts = oe.Dataset.from_arrays(observations=pandas.DataFrame({"age": [3.5], "sex": ["F"]}), **step).observations
    assert {name: part.tolist() for name, part in parts.items()} == {"age": [3.5], "sex": ["F"]}
