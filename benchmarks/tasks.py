"""Tasks with known true values, built from Gymnasium envs. Each seed gives a fresh log of the same task."""

import hashlib
import json
import math
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
from scipy import stats

import offeval as oe
from benchmarks import simulators
from benchmarks.simulators import Dosing, Inventory, LinearSystem
from offeval.evaluation.scoring import Task

CACHE = Path(__file__).resolve().parents[1] / "build" / "true-values"
TRUTH_SEED = 10**6
NEGLIGIBLE_DISCOUNT = 1e-4


def mountain_car(seed: int) -> Task:
    """Deterministic, with an ending that takes a long run of right actions to reach."""

    def pump(least_speed: float = 0.0, coasting: float = 0.0) -> oe.Policy:
        def act(states: np.ndarray) -> np.ndarray:
            return np.where(np.abs(states[:, 1]) < coasting, 1, 2 * (states[:, 1] > least_speed))

        return oe.Policy.from_function(act)

    def cars(**options: int) -> gymnasium.vector.VectorEnv:
        return gymnasium.make_vec("MountainCar-v0", 50, "sync", **options)

    policies = {
        "pump": pump(),
        "pump-0.2": pump().epsilon_greedy(0.2),
        "pump-0.4": pump().epsilon_greedy(0.4),
        "pump-0.6": pump().epsilon_greedy(0.6),
        "early-0.05": pump(least_speed=-0.004).epsilon_greedy(0.05),
        "coast-0.3": pump(coasting=0.004).epsilon_greedy(0.3),
    }
    data = oe.collect(cars(), pump().epsilon_greedy(0.35), episodes=200, seed=seed)
    return simulated("mountain-car", data, policies, 0.99, lambda: cars(max_episode_steps=10**6), episodes=2000)


def taxi(seed: int) -> Task:
    """500 named states, many of them rarely logged."""
    env = gymnasium.make(next(name for name in gymnasium.registry if name.startswith("Taxi-v")))
    mdp = oe.MDP.from_env(env)
    best, moves = mdp.optimal_policy(0.99), np.array([1, 1, 1, 1, 0, 0]) / 4
    tables = {f"best-{share}": blend(best, 1 / 6, share) for share in (0, 0.15, 0.3, 0.45)}
    tables |= {f"wander-{share}": blend(best, moves, share) for share in (0.3, 0.6)}
    data = oe.collect(env, oe.Policy.from_table(blend(best, 1 / 6, 0.4)), episodes=1000, seed=seed)
    return exact(data, mdp, tables, 0.99)


def frozen_lake(seed: int) -> Task:
    """Slippery, with one reward at the far end, which the behaviour seldom reaches."""
    env = gymnasium.make("FrozenLake8x8-v1")
    mdp = oe.MDP.from_env(env)
    best, hasty = mdp.optimal_policy(0.99), mdp.optimal_policy(0.8)
    tables = {f"best-{share}": blend(best, 1 / 4, share) for share in (0, 0.1, 0.25, 0.6)}
    tables |= {"hasty": hasty, "rightward": blend(best, np.array([0, 0, 1, 0]), 0.6)}
    data = oe.collect(env, oe.Policy.from_table(blend(best, 1 / 4, 0.4)), episodes=600, seed=seed)
    return exact(data, mdp, tables, 0.99)


def linear_system(seed: int) -> Task:
    """40 features and 6 continuous actions, with noise in every feature."""

    def controller(gain: float, deviation: float) -> oe.Policy:
        def mean(states: np.ndarray) -> np.ndarray:
            return -gain * states @ LinearSystem.B

        return oe.Policy.from_sampler(
            lambda states, rng: rng.normal(mean(states), deviation),
            lambda states, actions: stats.norm.logpdf(actions, mean(states), deviation).sum(axis=1),
        )

    settings = [(0.3, 0.05), (0.3, 0.15), (0.05, 0.1), (0.15, 0.2), (0.8, 0.2), (0.4, 0.28)]
    named = {f"gain-{gain}-{deviation}": (gain, deviation) for gain, deviation in settings}
    return Task(
        oe.collect(LinearSystem(400), controller(0.2, 0.25), episodes=400, max_steps=75, seed=seed),
        {name: controller(*setting) for name, setting in named.items()},
        {name: LinearSystem.value(-gain * LinearSystem.B.T, noise, 0.95) for name, (gain, noise) in named.items()},
        0.95,
    )


def inventory(seed: int) -> Task:
    """25 discrete actions, and random demand."""

    def top_up(steps_of_demand: float, smallest_order: int = 0) -> oe.Policy:
        def act(states: np.ndarray) -> np.ndarray:
            short = np.round(steps_of_demand * states[:, 2] - states[:, 0] - states[:, 1]).astype(int)
            return np.where(short < smallest_order, 0, short).clip(0, Inventory.ORDERS - 1)

        return oe.Policy.from_function(act)

    policies = {
        "batches": top_up(3, smallest_order=14),
        "steady": top_up(2.3),
        "steady-0.3": top_up(2.3).epsilon_greedy(0.3),
        "lean": top_up(1.3),
        "hoard": top_up(4),
        "lean-0.5": top_up(1.3).epsilon_greedy(0.5),
    }
    behavior = oe.Policy.mixture([top_up(1.2), top_up(3, smallest_order=10)]).epsilon_greedy(0.4)
    data = oe.collect(Inventory(500), behavior, episodes=500, max_steps=60, seed=seed)
    return simulated("inventory", data, policies, 0.95, lambda: Inventory(10_000), episodes=10_000)


def dosing(seed: int) -> Task:
    """Only 2,000 rows, with a continuous action and deterministic targets."""

    def dose(base: float, per_symptom: float = 0.0, per_level: float = 0.0) -> oe.Policy:
        return oe.Policy.from_function(lambda states: np.clip(base + states @ [[per_level], [per_symptom]], 0, 1))

    policies = {
        "low": dose(0.2),
        "middle": dose(0.4),
        "high": dose(0.85),
        "by-symptom": dose(0.05, per_symptom=0.6),
        "by-level": dose(1, per_level=-0.3),
        "uniform": oe.Policy.uniform(),
    }
    data = oe.collect(Dosing(100), oe.Policy.uniform(), episodes=100, max_steps=20, seed=seed)
    return simulated("dosing", data, policies, 0.9, lambda: Dosing(5000), episodes=5000)


TASKS: dict[str, Callable[[int], Task]] = {
    build.__name__.replace("_", "-"): build
    for build in (mountain_car, taxi, frozen_lake, linear_system, inventory, dosing)
}


def blend(table: np.ndarray, other: np.ndarray | float, share: float) -> np.ndarray:
    return (1 - share) * table + share * other


def exact(data: oe.Dataset, mdp: oe.MDP, tables: dict[str, np.ndarray], gamma: float) -> Task:
    policies = {name: oe.Policy.from_table(table) for name, table in tables.items()}
    return Task(data, policies, {name: mdp.value(table, gamma) for name, table in tables.items()}, gamma)


def simulated(
    name: str, data: oe.Dataset, policies: dict[str, oe.Policy], gamma: float, make_env: Callable, episodes: int
) -> Task:
    """True values from episodes with no time limit. They are kept until the code that defines the tasks changes."""
    code = hashlib.sha256(Path(__file__).read_bytes() + Path(simulators.__file__).read_bytes()).hexdigest()
    path = CACHE / f"{name}-{code[:12]}.json"
    if not path.exists():
        steps, values, errors = math.ceil(math.log(NEGLIGIBLE_DISCOUNT, gamma)), {}, {}
        for target, policy in policies.items():
            runs = oe.collect(make_env(), policy, episodes=episodes, max_steps=steps, seed=TRUTH_SEED)
            returns = runs.episode_returns(gamma)
            values[target], errors[target] = returns.mean(), stats.sem(returns)
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([values, errors]))
    values, errors = json.loads(path.read_text())
    return Task(data, policies, values, gamma, errors)
