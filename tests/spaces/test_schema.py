import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from offeval import DataError, Labels
from offeval.spaces import CellError, Schema, UnknownLabelError, as_batch, infer_space, leaves, take

shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
sizes, offsets = st.integers(1, 4), st.integers(-3, 3)
gymnasium_finite = st.one_of(
    st.builds(spaces.Discrete, sizes, start=offsets),
    st.builds(spaces.MultiBinary, sizes | st.tuples(sizes, sizes)),
    st.lists(st.tuples(sizes, offsets), min_size=1, max_size=3).map(
        lambda parts: spaces.MultiDiscrete([n for n, _ in parts], start=[start for _, start in parts])
    ),
)
labels = st.one_of(
    st.lists(values, min_size=1, max_size=4).map(dict.fromkeys).map(Labels)
    for values in (st.integers(-9, 9), st.text("ab é1", max_size=3), st.sampled_from([0.1, 20.0, 22.5]), st.booleans())
)
boxes = st.builds(
    spaces.Box, st.just(0), st.just(200), shapes, st.sampled_from([np.float32, np.float64, np.uint8, np.int64])
)


def nested(leaf_spaces):
    def containers(parts):
        tuples = st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        items = st.lists(st.tuples(st.sampled_from("zyx"), parts), min_size=1, unique_by=lambda item: item[0])
        return tuples | items.map(spaces.Dict)

    return st.recursive(leaf_spaces, containers, max_leaves=5)


any_space = nested(gymnasium_finite | labels | boxes)


def samples(space, rows):
    space.seed(0)
    return [space.sample() for _ in range(rows)]


def assert_same(actual, expected):
    if isinstance(expected, dict | tuple):
        assert type(actual) is type(expected)
        assert len(actual) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(actual[key], expected[key])
    else:
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_array_equal(actual, expected)


@settings(max_examples=150)
@given(any_space, st.integers(1, 4))
def test_rows_survive_encoding_and_decoding(space, rows):
    schema, values = Schema(space), samples(space, rows)
    matrix = schema.encode(values)
    assert matrix.shape == (rows, schema.width)
    assert len(set(schema.column_names)) == schema.width
    batch = schema.decode(matrix)
    for row, value in enumerate(values):
        assert_same(take(batch, row), value)
    np.testing.assert_array_equal(schema.encode(batch), matrix)


@given(nested(gymnasium_finite | boxes), st.integers(1, 4))
def test_batches_are_those_of_gymnasiums_vector_envs(space, rows):
    schema, values = Schema(space), samples(space, rows)
    expected = concatenate(space, values, create_empty_array(space, rows))
    decoded = schema.decode(schema.encode(expected))
    assert_same(decoded, expected)
    assert [leaf.dtype for leaf in leaves(decoded)] == [leaf.dtype for leaf in leaves(expected)]


@given(any_space)
def test_a_batch_with_no_rows_survives_too(space):
    schema = Schema(space)
    empty = schema.encode(samples(space, 1))[:0]
    assert schema.encode(schema.decode(empty)).shape == (0, schema.width)


@given(nested(gymnasium_finite | labels))
def test_members_list_a_finite_space_once_each_in_the_order_of_their_indices(space):
    schema = Schema(space)
    assume(schema.size <= 2000)
    members = schema.members()
    np.testing.assert_array_equal(schema.indices(members), np.arange(schema.size))
    np.testing.assert_array_equal(schema.encode(schema.decode(members)), members)
    assert all(row in members.tolist() for row in schema.encode(samples(space, 3)).tolist())


@given(any_space)
def test_an_inferred_space_keeps_every_value(space):
    batch = as_batch(samples(space, 4), space)
    schema = Schema(infer_space(batch))
    for actual, expected in zip(leaves(schema.decode(schema.encode(batch))), leaves(batch), strict=True):
        np.testing.assert_array_equal(actual.ravel(), expected.ravel())


@pytest.mark.parametrize(
    ("values", "space"),
    [
        ([3, 1, 2], spaces.Discrete(3, start=1)),
        ([3, 0, 2], Labels([0, 2, 3])),
        (["low", "high", "low"], Labels(["high", "low"])),
        ([True, False], spaces.Discrete(2)),
        ([20.0, 22.0], spaces.Box(-np.inf, np.inf, (), np.float64)),
        ([[1, 2], [3, 4]], spaces.Box(-np.inf, np.inf, (2,), np.float64)),
    ],
)
def test_only_a_lone_column_of_integers_or_text_is_read_as_discrete(values, space):
    assert infer_space(as_batch(values)) == space


def test_labels_are_coded_in_their_own_order():
    assert Schema(Labels(["none", "low", "high"])).encode(["high", "none"]).tolist() == [[2], [0]]


def test_decoding_gives_a_copy():
    schema, matrix = Schema(spaces.Box(0, 1, (2,), np.float64)), np.zeros((1, 2))
    schema.decode(matrix)[:] = 1
    assert not matrix.any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("leaf", "good", "bad"),
    [
        *[(spaces.Box(0, 1, ()), 0.5, bad) for bad in (np.nan, -np.inf, 1e300, None, "n/a", 10**400)],
        *[(spaces.Discrete(2, start=1), 1, bad) for bad in (0, 3, 1.5, np.nan, None, 1e25, 2**70, "one")],
        *[(Labels(["a", "b"]), "a", bad) for bad in ("c", "ab", "", None, np.nan)],
        (Labels([0, 2]), 0, 1),
    ],
    ids=lambda value: f"{value!r:.20}",
)
def test_a_bad_cell_is_named_by_row_and_column(leaf, good, bad):
    schema = Schema(spaces.Dict(a=spaces.Box(0, 1, (2,)), b=leaf))
    with pytest.raises(CellError) as caught:
        schema.encode({"a": np.zeros((3, 2)), "b": [good, bad, good]})
    assert (caught.value.row, schema.column_names[caught.value.column]) == (1, "['b']")


def test_a_missing_cell_is_not_taken_for_a_label():
    for missing in (None, np.nan):
        for values in (["a", missing], np.array(["a", missing], object)):
            batch = as_batch(values)
            with pytest.raises(CellError):
                Schema(infer_space(batch)).encode(batch)


def test_all_unknown_labels_are_reported():
    with pytest.raises(UnknownLabelError) as caught:
        Schema(spaces.Discrete(2)).encode([0, 7, 5, 7])
    assert caught.value.labels.tolist() == [5, 7]


PAIR = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)])


@pytest.mark.parametrize(
    ("space", "values", "message"),
    [
        (spaces.Box(0, 1, (2,)), np.zeros((4, 3)), r"shape \(3,\)"),
        (spaces.Box(0, 1, (2, 3)), np.zeros((4, 3, 2)), r"shape \(3, 2\)"),
        (spaces.Box(0, 1, (2,)), [[0, 1], [0]], "differ in shape"),
        (spaces.Discrete(2), 1, "one row for each"),
        (spaces.Discrete(2), {"a": [0]}, "nested more deeply"),
        (PAIR, [(0, 1, 0)], "3 parts"),
        (PAIR, [0, 1], "tuple of arrays"),
        (PAIR, {"a": [0], "b": [1]}, "tuple of arrays"),
        (PAIR, ([0, 1], [0]), "same number of rows"),
        (spaces.Dict(a=spaces.Discrete(2)), {"b": [0]}, r"keys \['a'\]"),
        (spaces.Dict(a=spaces.Discrete(2)), [{"a": 0}, {"b": 0}], "same keys"),
        (spaces.Text(3), ["a"], "unsupported"),
    ],
)
def test_values_of_the_wrong_form_are_refused(space, values, message):
    with pytest.raises(DataError, match=message):
        Schema(space).encode(values)


def test_endless_nesting_is_refused():
    values = {}
    values["inner"] = values
    with pytest.raises(DataError, match="levels deep"):
        as_batch(values)


@pytest.mark.parametrize("values", [[], ["a", "a"], [[1, 2]]])
def test_labels_must_be_a_flat_list_without_repeats(values):
    with pytest.raises(DataError, match="no repeats"):
        Labels(values)
