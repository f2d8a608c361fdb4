import importlib
import inspect
import io
import json
import pickle
import pkgutil
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import offeval as oe
from offeval.data.limits import Limit
from offeval.errors import SettingError
from offeval.evaluation.saving import archive, save_result
from offeval.evaluation.saving.catalogue import CLASSES, USERS_POLICIES
from offeval.evaluation.saving.users_code import MissingPolicy
from offeval.functions import FeatureMap, PairFunction
from offeval.functions.pair_functions import ConstantFunction
from offeval.inference import Finding
from offeval.report.page import page

KEPT_FILE = Path(__file__).with_name("format-1.offeval")
"""What `kept_result` gave in format 1. Never write it again: users hold such files."""

TABLE = oe.MinimaxQ(oe.Tabular())
POLICIES = {"pay": oe.Policy.from_table([[0, 1]]), "half": oe.Policy.from_table([[0.5, 0.5]])}
PAIRS = [0, 0], [0, 1]


def indicators(observations, actions):
    return np.eye(2)[actions]


def level(observations, actions):
    return np.full(len(actions), 3.0)


def loop():
    """One state; action 1 pays 1. At gamma = 0.9, always taking it is worth 10, with q = (9, 10) and w = (0, 2)."""
    states, actions = np.zeros(80, int), np.arange(80) % 2
    return oe.Dataset.from_transitions(
        observations=states,
        actions=actions,
        rewards=actions,
        next_observations=states,
        terminated=np.zeros(80, bool),
        initial_observations=[0],
    )


def kept_result():
    return oe.compare(
        loop(), POLICIES, gamma=0.9, estimator={"table": TABLE, "linear": oe.MinimaxQ(oe.Linear(indicators))}
    )


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(record, **callables):
        save_result(record, tmp_path / "result")
        return oe.load_result(tmp_path / "result", **callables)

    return reloaded


@pytest.fixture(scope="module")
def mixed_log():
    """Observations are a dict of a quantity and a category, and actions have names."""
    rng, rows = np.random.default_rng(0), 300
    states, following = ({"x": rng.normal(size=(rows, 2)), "ward": rng.integers(3, size=rows)} for _ in range(2))
    return oe.Dataset.from_transitions(
        observations=states,
        actions=rng.choice(["low", "high"], rows),
        rewards=states["x"][:, 0],
        next_observations=following,
        terminated=rng.random(rows) < 0.2,
        initial_observations=states,
        observation_space=spaces.Dict(x=spaces.Box(-np.inf, np.inf, (2,), float), ward=spaces.Discrete(3)),
    )


def test_a_file_of_format_1_still_loads():
    result = oe.load_result(KEPT_FILE, features=indicators)
    assert (result.verdict, result.winner, result.run.gamma, result.run.log.steps) == ("better", "pay", 0.9, 80)
    for estimate in (result["pay"], result.others["linear"]["pay"]):
        assert estimate.value == pytest.approx(10)
        assert estimate.q(*PAIRS) == pytest.approx([9, 10])
        assert estimate.w(*PAIRS) == pytest.approx([0, 2], abs=1e-6)
    assert "is better than the policy that made the log" in page(result)


@pytest.mark.parametrize(
    ("estimator", "horizon"),
    [
        (oe.MinimaxQ(oe.Kernel(40)), None),
        (oe.MinimaxW(oe.Kernel(40)), 3),
        (oe.DoublyRobust(oe.MinimaxQ(oe.Kernel(40), prior=1.5), oe.MinimaxW(oe.Tabular())), None),
        (None, None),
    ],
    ids=["q", "w within a horizon", "doubly robust", "default"],
)
def test_a_reloaded_result_gives_the_same_numbers_predictions_and_report(mixed_log, reloaded, estimator, horizon):
    policies = {"any": oe.Policy.uniform(), "low": oe.Policy.from_function(lambda seen: ["low"] * len(seen["x"]))}
    result = oe.compare(mixed_log, policies, gamma=0.8, estimator=estimator, horizon=horizon, effort="quick")
    again = reloaded(result, policy=policies)
    assert again.to_json() == result.to_json()
    assert page(again) == page(result)
    assert again.difference("any", "low").interval == result.difference("any", "low").interval
    pairs = mixed_log.observations, mixed_log.actions, 1
    for name in policies:
        np.testing.assert_allclose(again[name].q(*pairs), result[name].q(*pairs), rtol=1e-6, atol=1e-6)
        np.testing.assert_allclose(again[name].w(*pairs), result[name].w(*pairs), rtol=1e-6, atol=1e-6)


def test_a_single_estimate_keeps_its_settings_and_its_log(tmp_path):
    oe.evaluate(loop(), POLICIES["pay"], gamma=0.9, estimator=TABLE, seed=7).save(tmp_path / "one")
    estimate = oe.load_result(tmp_path / "one")
    assert isinstance(estimate, oe.Estimate)
    assert (estimate.run.seed, estimate.run.log.transitions, estimate.run.versions["numpy"]) == (7, 80, np.__version__)
    assert estimate.q(*PAIRS) == pytest.approx([9, 10])


def test_the_same_seed_gives_the_same_file(tmp_path):
    for name in "ab":
        kept_result().save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_what_policies_share_is_stored_once(reloaded):
    result = reloaded(kept_result())
    assert result["pay"].q_function.function.features is result["half"].w_function.function.features
    assert result["pay"].run is result.run


plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda parts: st.lists(parts) | st.lists(parts).map(tuple) | st.dictionaries(st.text() | st.integers(), parts),
    max_leaves=8,
)


@given(plain_values)
def test_plain_values_survive(tmp_path_factory, value):
    save_result(Finding("", value), path := tmp_path_factory.mktemp("plain") / "result")
    assert repr(oe.load_result(path).message) == repr(value)


def test_numpy_values_keep_their_types(reloaded):
    values = (np.float32(0.1), np.float64("inf"), np.int8(3), np.array(["a", "é"]), np.eye(2, dtype=np.float32))
    assert repr(reloaded(Finding("", values)).message) == repr(values)
    assert (reloaded(Finding("", sparse.csr_array(np.eye(3)))).message.toarray() == np.eye(3)).all()


def test_a_lazy_function_is_stored_as_what_it_resolves_to(reloaded):
    class Lazy(PairFunction):
        expected = None

        def resolved(self):
            return ConstantFunction(np.array([4.0]))

    assert reloaded(Finding("", Lazy())).message.levels == [4.0]


def test_without_users_functions_only_predictions_fail(reloaded):
    result = oe.compare(loop(), POLICIES, gamma=0.9, estimator=oe.MinimaxQ(oe.Linear(indicators), prior=level))
    bare = reloaded(result)
    assert page(bare) == page(result)
    with pytest.raises(SettingError, match=r"your features 'indicators'.*features=\.\.\."):
        bare["pay"].q(*PAIRS)
    with pytest.raises(SettingError, match=r"your prior 'level'.*prior=\.\.\."):
        reloaded(result, features=indicators)["pay"].q(*PAIRS)
    # Even a result that was loaded without them, and saved again, takes them back.
    assert reloaded(bare, features=indicators, prior=level)["pay"].q(*PAIRS) == pytest.approx(result["pay"].q(*PAIRS))
    with pytest.raises(SettingError, match="rests on no feature\\. It takes features, prior"):
        reloaded(result, feature=indicators)


def test_several_functions_in_one_role_go_by_name(reloaded):
    def scaled(observations, actions):
        return 5 * indicators(observations, actions)

    estimators = {"a": oe.MinimaxQ(oe.Linear(indicators)), "b": oe.MinimaxQ(oe.Linear(scaled))}
    result = oe.compare(loop(), POLICIES, gamma=0.9, estimator=estimators)
    with pytest.raises(SettingError, match=r"features=\{'indicators': \.\.\., 'scaled': \.\.\.\}"):
        reloaded(result, features=indicators)
    again = reloaded(result, features={"scaled": scaled, "indicators": indicators})
    assert again.others["b"]["pay"].q(*PAIRS) == pytest.approx([9, 10])


def test_a_users_policy_is_taken_again_as_a_whole(reloaded):
    greedy = oe.Policy.from_function(lambda observations: np.ones(len(observations), int))
    policy = greedy.epsilon_greedy(0.2)
    holder = Finding("", {"mine": policy.on(spaces.Discrete(1), spaces.Discrete(2))})
    assert reloaded(holder, policy=policy).message["mine"].probs([0])[0] == pytest.approx([0.1, 0.9])
    with pytest.raises(SettingError, match="your policy 'mine'"):
        reloaded(holder).message["mine"].probs([0])
    with pytest.raises(SettingError, match="was a MixturePolicy"):
        reloaded(holder, policy=greedy)


def descendants(cls):
    return {cls}.union(*map(descendants, cls.__subclasses__()))


def test_every_function_feature_map_and_policy_has_its_place():
    for module in pkgutil.walk_packages(oe.__path__, "offeval."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    classes = descendants(PairFunction) | descendants(FeatureMap) | descendants(oe.Policy)
    own = {cls for cls in classes if cls.__module__.startswith("offeval.") and not inspect.isabstract(cls)}
    placed = {*CLASSES.values(), *USERS_POLICIES, MissingPolicy}
    assert {cls for cls in own - placed if not hasattr(cls, "resolved")} == set(), "add these to the catalogue"
    assert len(set(CLASSES.values())) == len(CLASSES)


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    (result := kept_result()).save(path := tmp_path / "result")
    before = path.read_bytes()

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        result.save(path)
    with pytest.raises(SettingError, match="A set cannot be saved"):
        replace(result, others={"odd": {1}}).save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def edited(tmp_path, edit_manifest=lambda text: text, first_array=None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(KEPT_FILE) as source, zipfile.ZipFile(tmp_path / "edited", "w", compression) as copy:
        members = {name: source.read(name) for name in source.namelist()}
        members[archive.MANIFEST] = edit_manifest(members[archive.MANIFEST].decode())
        for name, content in (members | ({"0.npy": first_array} if first_array else {})).items():
            copy.writestr(name, content)
    return tmp_path / "edited"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":1', '"format":2', "has format 2.*Upgrade offeval"),
        ('["scores",', '["subprocess.Popen",', "a record of kind 'subprocess.Popen'.*does not know"),
        ('"doubt":', '"novelty":', "a field 'novelty'.*Upgrade"),
        ('"level":0.95', '"level":"high"', "is damaged"),
        ('{"entry":0}', '{"entry":9999}', "is damaged"),
        ('"table":', '"table":' + "[" * 100_000, "is damaged"),
    ],
    ids=["newer", "unlisted class", "new field", "wrong type", "loose end", "deep"],
)
def test_a_newer_or_altered_file_is_refused(tmp_path, old, new, message):
    assert oe.load_result(edited(tmp_path)).winner == "pay"
    with pytest.raises(oe.DataError, match=message):
        oe.load_result(edited(tmp_path, lambda text: text.replace(old, new)))


@given(st.data())
def test_a_cut_or_flipped_file_is_refused_or_reads_the_same(tmp_path_factory, data):
    content, path = bytearray(KEPT_FILE.read_bytes()), tmp_path_factory.mktemp("damaged") / "result"
    place = data.draw(st.integers(0, len(content) - 1))
    path.write_bytes(content[:place])
    with pytest.raises(oe.DataError, match=r"is damaged|is not a saved offeval result"):
        oe.load_result(path)
    content[place] ^= 0x10
    path.write_bytes(content)
    try:
        result = oe.load_result(path)
    except oe.DataError:
        return
    assert json.loads(result.to_json()) == json.loads(oe.load_result(KEPT_FILE).to_json())


@dataclass
class TouchesFile:
    path: Path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_never_run(tmp_path):
    np.save(array := io.BytesIO(), np.array([TouchesFile(mark := tmp_path / "ran")]), allow_pickle=True)
    (tmp_path / "pickle").write_bytes(pickle.dumps(TouchesFile(mark)))
    for path in (edited(tmp_path, first_array=array.getvalue()), tmp_path / "pickle"):
        with pytest.raises(oe.DataError):
            oe.load_result(path)
    assert not mark.exists()


def test_an_oversized_or_packed_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(oe.DataError, match="packed"):
        oe.load_result(edited(tmp_path, compression=zipfile.ZIP_DEFLATED))
    monkeypatch.setattr(archive, "FILE_BYTES", Limit(1000, "bytes", ""))
    with pytest.raises(oe.DataError, match="the limit is 1,000"):
        oe.load_result(KEPT_FILE)
