"""Rebuild the logs in datasets/, and print their targets' true values. Run: python -m benchmarks.example_logs"""

import csv
from pathlib import Path

import gymnasium
import numpy as np

import offeval as oe
from examples import policies

DATASETS = Path(__file__).resolve().parents[1] / "datasets"
MAINTENANCE_TARGETS = ("service_when_worn", "replace_when_failing", "run_to_failure")
CARTPOLE_TARGETS = ("balance_often", "balance_sometimes", "push_at_random")
MAINTENANCE_GAMMA, CARTPOLE_GAMMA = 0.95, 0.99

PUMP_ACTIONS = oe.Labels(["replace", "run", "service"])
# How often the operators took each action, at each level of wear.
OPERATORS = [[0.05, 0.85, 0.1], [0.05, 0.75, 0.2], [0.05, 0.7, 0.25], [0.1, 0.7, 0.2], [0.3, 0.5, 0.2]]


def pump() -> oe.MDP:
    """The rules that datasets/README.md tells in words."""
    replace, run, service = range(3)
    wear = np.arange(5)
    transitions, rewards, breakdown = np.zeros((5, 3, 5)), np.zeros((5, 3)), np.zeros((5, 3))
    transitions[wear, run, wear] += 0.6
    transitions[wear, run, np.minimum(wear + 1, 4)] += 0.4
    transitions[wear, service, np.maximum(wear - 2, 0)] += 0.8
    transitions[wear, service, wear] += 0.2
    transitions[wear, replace, 0] = 1
    rewards[:, run], rewards[:, service], rewards[:, replace] = [10, 9, 7, 5, 2], -3, -20
    breakdown[:, run] = [0, 0, 0.02, 0.05, 0.3]
    return oe.MDP.from_arrays(transitions, rewards, start=[0.5, 0.3, 0.2, 0, 0], terminated=breakdown)


def maintenance_value(name: str) -> float:
    table = getattr(policies, name).on(gymnasium.spaces.Discrete(5), PUMP_ACTIONS).probs(np.arange(5))
    return pump().value(table, MAINTENANCE_GAMMA)


def write_maintenance(path: Path) -> None:
    data = pump().sample_log(OPERATORS, episodes=300, max_steps=26, seed=0)
    actions = PUMP_ACTIONS.labels[data.actions]
    write_log(path, data, {"obs": data.observations, "action": actions}, next_obs=data.next_observations)


def write_cartpole(path: Path) -> None:
    data = oe.collect(gymnasium.make("CartPole-v1"), policies.balancer(0.2), episodes=120, seed=0)
    names = ("obs_position", "obs_speed", "obs_angle", "obs_spin")
    observations = dict(zip(names, data.observations.astype(float).round(4).T, strict=True))
    write_log(path, data, observations | {"action": data.actions})


def write_log(path: Path, data: oe.Dataset, pairs: dict, **successors: np.ndarray) -> None:
    is_last = np.isin(np.arange(len(data)), data.episodes.last_rows)
    columns = {
        "episode": data.transitions.episodes,
        "step": data.episodes.steps,
        **pairs,
        "reward": data.rewards.astype(int),
        **successors,
        "terminated": data.terminated.astype(int),
        "truncated": (is_last & ~data.terminated).astype(int),
        "action_prob": data.transitions.action_probs.round(6),
    }
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])


def main() -> None:
    write_maintenance(DATASETS / "maintenance.csv")
    write_cartpole(DATASETS / "cartpole.csv")
    for name in MAINTENANCE_TARGETS:
        print(f"{name}: {maintenance_value(name):.2f}")
    print(f"the operators: {pump().value(OPERATORS, MAINTENANCE_GAMMA):.2f}")
    for name in CARTPOLE_TARGETS:
        result = oe.monte_carlo(gymnasium.make("CartPole-v1"), getattr(policies, name), CARTPOLE_GAMMA, 10_000, seed=0)
        print(f"{name}: {result.value:.1f} ± {result.standard_error:.1f}")


if __name__ == "__main__":
    main()
