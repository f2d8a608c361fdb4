import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import offeval as oe
from offeval.spaces.description import describe_space, space_from_description

LEAVES = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.Box(-np.inf, np.inf, (2, 2), np.float64),
        spaces.Box(np.float32([-np.inf, 0.1]), np.float32([1 / 3, np.inf])),
        spaces.Box(0, 255, (4, 4, 3), np.uint8),
        spaces.Box(-(2**62) - 1, 2**62 + 1, (2,), np.int64),
        spaces.Box(0, 1, ()),
        spaces.MultiDiscrete([[2, 3], [4, 5]], np.int32, start=[[0, 1], [-1, 0]]),
        spaces.MultiBinary(3),
        spaces.MultiBinary([2, 2]),
        oe.Labels(["none", "löw", "high"]),
        oe.Labels([b"a", b"\xff"]),
        oe.Labels(np.int16([3, 0, 2])),
        oe.Labels([20.5, 22.0]),
        oe.Labels([True, False]),
    ]
)


def nested(parts):
    pairs = st.lists(st.tuples(st.text(max_size=2), parts), min_size=1, max_size=3, unique_by=lambda pair: pair[0])
    return pairs.map(spaces.Dict) | st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)


def outline(space):
    """What equality of spaces overlooks: the order of keys, dtypes, and the last digits of bounds."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return [(key, outline(part)) for key, part in parts]
    return space.dtype, space.shape, [getattr(space, name).tolist() for name in ("low", "high") if hasattr(space, name)]


@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.recursive(LEAVES, nested, max_leaves=6))
def test_a_space_survives_strict_json(space):
    restored = space_from_description(json.loads(json.dumps(describe_space(space), allow_nan=False)))
    assert restored == space
    assert outline(restored) == outline(space)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"type": "Box", "dtype": "float32", "shape": [10**6, 10**6], "low": 0, "high": 1}, "limit"),
        ({"type": "Discrete", "n": -1, "start": 0}, "damaged"),
        ({"type": "Graph"}, "unsupported"),
        ([], "damaged"),
        (json.loads('{"type": "Tuple", "subspaces": [' * 30 + "]}" * 30), "nested"),
    ],
)
def test_bad_descriptions_are_refused(description, message):
    with pytest.raises(oe.DataError, match=message):
        space_from_description(description)
