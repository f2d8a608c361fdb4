"""The package imports its parts late, which must not show."""

import subprocess
import sys

import pytest

import offeval as oe


def test_every_public_name_is_listed_and_found():
    namespace = {}
    exec("from offeval import *", namespace)
    assert {"evaluate", "Policy"} <= namespace.keys() - {"__builtins__"} == set(oe.__all__) <= set(dir(oe))
    assert not hasattr(oe, "evalute")


@pytest.mark.parametrize(
    "code",
    [
        "import offeval; offeval.estimators.Default",
        "from offeval.evaluation import load_result; assert not load_result('kept.offeval').improved",
    ],
)
def test_a_part_works_when_it_is_imported_first(code, tmp_path):
    data = oe.Dataset.from_arrays(observations=[0] * 40, actions=[0, 1] * 20, rewards=[1] * 40, terminated=[1] * 40)
    oe.improve(data, oe.Policy.uniform(), gamma=0.9).save(tmp_path / "kept.offeval")
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path, timeout=120)
