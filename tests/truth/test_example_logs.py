import gymnasium
import numpy as np
import pytest

import offeval as oe
from benchmarks import example_logs
from examples import policies

PAGE = (example_logs.DATASETS / "README.md").read_text(encoding="utf-8")


def stated_value(name):
    row = next(line for line in PAGE.splitlines() if line.startswith(f"| `{name}`"))
    return float(row.split("|")[-2].split("±")[0])


def test_maintenance_log_is_what_its_script_writes(tmp_path):
    rebuilt = tmp_path / "log.csv"
    example_logs.write_maintenance(rebuilt)
    assert rebuilt.read_text().splitlines() == (example_logs.DATASETS / "maintenance.csv").read_text().splitlines()


def test_cartpole_log_holds_its_behaviours_probabilities():
    rows = np.loadtxt(example_logs.DATASETS / "cartpole.csv", delimiter=",", skiprows=1)
    probs = np.exp(policies.balancer(0.2).log_prob(rows[:, 2:6], rows[:, 6]))
    assert np.isclose(probs, rows[:, -1]).mean() > 0.999  # rounding can move a row across the rule's boundary


@pytest.mark.parametrize("name", example_logs.MAINTENANCE_TARGETS)
def test_page_states_the_exact_maintenance_values(name):
    assert stated_value(name) == round(example_logs.maintenance_value(name), 2)


@pytest.mark.parametrize("name", example_logs.CARTPOLE_TARGETS)
def test_page_states_cartpole_values_that_a_fresh_simulation_confirms(name):
    result = oe.monte_carlo(gymnasium.make("CartPole-v1"), getattr(policies, name), 0.99, episodes=300, seed=1)
    assert stated_value(name) == pytest.approx(result.value, abs=3 * result.standard_error)
