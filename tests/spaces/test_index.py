import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from offeval.spaces import RowIndex


@given(st.data(), st.integers(1, 3), st.sampled_from([np.int64, np.float32, np.float64]))
def test_rows_are_found_as_a_set_would_find_them(data, width, dtype):
    cells = st.sampled_from([0, 1, -1, 2] if dtype is np.int64 else [0.0, -0.0, 1.0, -1.0, 0.5])
    known, asked = (data.draw(arrays(dtype, (data.draw(st.integers(1, 12)), width), elements=cells)) for _ in range(2))
    index, distinct = RowIndex.of(known), set(map(tuple, known.tolist()))
    places = index.find(asked.astype(np.float64))
    assert len(index) == len(distinct)
    assert (places >= 0).tolist() == [tuple(row) in distinct for row in asked.tolist()]
    np.testing.assert_array_equal(index.rows[places[places >= 0]], asked[places >= 0])


@pytest.mark.parametrize("shape", [(300, 300), (2,) * 16, (7,) * 6])
def test_no_two_cells_of_a_grid_share_a_number(shape):
    grid = np.indices(shape).reshape(len(shape), -1).T
    assert len(RowIndex.of(grid - 1)) == len(grid)


@given(st.lists(st.integers(-3, 2000), min_size=1), st.lists(st.integers(-3, 3000), min_size=1))
def test_codes_are_found_alike_by_lookup_and_by_search(known, asked):
    ordered = sorted(set(known))
    expected = [ordered.index(code) if code in ordered else -1 for code in asked + known]
    for kind in (int, float):
        index = RowIndex.of(np.array(known, kind)[:, None])
        assert index.find(np.array(asked + known, kind)[:, None]).tolist() == expected
