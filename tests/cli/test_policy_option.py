import base64
import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import offeval as oe
from offeval.cli.policy_option import columns_needed, load_policies

DATA = oe.Dataset.from_arrays(observations=[0, 1], actions=[0, 1], rewards=[0, 1], terminated=[True, True])


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


def test_sources_labels_and_options():
    Path("own_targets.py").write_text(
        "import offeval\nfirst = offeval.Policy.from_table([[1, 0], [1, 0]])\nplain = abs"
    )
    Path("table.csv").write_text("state;p1;p0\n1;0,5;0,5\n0;0,3;0,7\n")
    policies = load_policies(
        ["own_targets:first", "soft=own_targets.py:first,epsilon=0.2", "table.csv", "uniform"], DATA
    )
    assert list(policies) == ["first", "soft", "table", "uniform"]
    probs = [policy.on(DATA.observation_space, DATA.action_space).probs([0])[0, 0] for policy in policies.values()]
    np.testing.assert_allclose(probs, [1, 0.9, 0.7, 0.5])
    with pytest.raises(oe.OffevalError, match=r"Policy\.from_function"):
        load_policies(["own_targets:plain"], DATA)
    assert columns_needed(["a=columns:p0,p1,average", "uniform"]) == ["p0", "p1"]


@pytest.mark.parametrize("name", ["model.d3", "model.pkl", "model.pt", "model.zip"])
def test_a_pickle_runs_only_with_consent(name):
    if name == "model.pt":
        torch.save(LeavesAMark(), name)
    elif name == "model.zip":
        pytest.importorskip("stable_baselines3")
        torch.save({}, weights := io.BytesIO())
        field = {":serialized:": base64.b64encode(pickle.dumps(LeavesAMark())).decode()}
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("data", json.dumps({"policy_kwargs": field}))
            archive.writestr("policy.pth", weights.getvalue())
    else:
        Path(name).write_bytes(pickle.dumps(LeavesAMark()))
    with pytest.raises(oe.OffevalError, match="--trust-code"):
        load_policies([name], DATA)
    assert not Path("mark").exists()
    if name == "model.pkl":
        pytest.importorskip("joblib")
    with pytest.raises(oe.OffevalError):
        load_policies([name], DATA, trust_code=True)
    assert Path("mark").exists()
