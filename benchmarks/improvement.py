"""How much `improve` and the other consumers of the oracle gain, judged by exact values or by simulation.

python -m benchmarks.improvement tabular | small | online | consumers
python -m benchmarks.improvement stored FOLDER START [--cql STEPS] [--subsets]
"""

import argparse
import importlib
import json
import time
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

import offeval as oe
import offeval_envs
from benchmarks.task_folder import read_task
from offeval.estimators import Estimator, Fit
from offeval.functions.pair_functions import TableFunction
from offeval.improvement import LogOracle, online_cpi, policy_gradient, politex
from offeval.improvement.online import pooled_oracle
from offeval.inference import Scores
from offeval.problem import Problem, Target

SIMULATED_EPISODES, SIMULATED_STEPS = 1000, 700
ROUNDS = 60


def tabular_tasks():
    """By name: the env, and gamma."""
    return {
        "Gridwalk": (gymnasium.make("offeval/Gridwalk-v0"), 0.9),
        "FrozenLake": (gymnasium.make("FrozenLake-v1"), 0.99),
        "RandomMDP": (offeval_envs.RandomMDP(30, 4, branching=3, termination=0.02), 0.95),
        "Taxi": (gymnasium.make("Taxi-v3"), 0.95),
    }


def mediocre(mdp, gamma, seed=0):
    """Half uniform; else the best action in half of the states, and a fixed random one in the rest."""
    rng, (states, actions) = np.random.default_rng(seed), mdp.shape
    habit = np.where(rng.random((states, 1)) < 0.5, mdp.optimal_policy(gamma), rng.dirichlet([0.01] * actions, states))
    return habit / 2 + 0.5 / actions


def gap_closed(mdp, gamma, start, policy):
    low, high = mdp.value(start, gamma), mdp.value(mdp.optimal_policy(gamma), gamma)
    return (mdp.value(policy, gamma) - low) / (high - low)


def timed(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


def tabular(seeds=5):
    sizes = [("Gridwalk", 500), ("Taxi", 2000), ("FrozenLake", 20_000), ("RandomMDP", 4000), ("RandomMDP", 1000)]
    for name, episodes in sizes:
        env, gamma = tabular_tasks()[name]
        mdp, shares, seconds, covered = oe.MDP.from_env(env), [], [], 0
        for seed in range(seeds):
            start = mediocre(mdp, gamma, seed)
            data = mdp.sample_log(start, episodes, 100, seed)
            better, spent = timed(oe.improve, data, start, gamma=gamma, seed=seed)
            low, high = better.gain.interval
            covered += low <= mdp.value(better.policy, gamma) - mdp.value(start, gamma) <= high
            shares.append(gap_closed(mdp, gamma, start, better.policy))
            seconds.append(spent)
        print(f"{name}: {len(data):,} rows, gap closed {np.mean(shares):.3f} (least {min(shares):.3f}),", end=" ")
        print(f"{covered} of {seeds} intervals hold the gain, {np.mean(seconds):.1f} s")


def small(logs=200):
    """Small logs of a good policy, where a change is more likely to harm than to help."""
    tasks = tabular_tasks()
    for name, episodes, steps in [("RandomMDP", 3, 10), ("RandomMDP", 25, 20), ("FrozenLake", 40, 100)]:
        (env, gamma), gains = tasks[name], []
        mdp = oe.MDP.from_env(env)
        start = 0.8 * mdp.optimal_policy(gamma) + 0.2 / mdp.shape[1]
        for seed in range(logs):
            better = oe.improve(mdp.sample_log(start, episodes, steps, seed), start, gamma=gamma, seed=seed)
            gains.append(mdp.value(better.policy, gamma) - mdp.value(start, gamma))
        report_harm(f"{name}, {episodes} episodes of up to {steps} steps", gains)
    for rows in (12, 60):
        report_harm(f"One noisy step, real-valued state, {rows} rows", [one_step_gain(rows, n) for n in range(logs)])


def one_step_gain(rows, seed):
    """Action 1 pays x and action 0 nothing, both with standard normal noise. The start is right 80% of the time."""
    rng, grid = np.random.default_rng(seed), np.linspace(-1, 1, 201)[:, None]
    start = oe.Policy.from_probs(lambda x: np.where(x > 0, [0.2, 0.8], [0.8, 0.2]))
    x = rng.uniform(-1, 1, (rows, 1))
    actions = start.sample(x, rng)
    data = oe.Dataset.from_arrays(
        observations=x,
        actions=actions,
        rewards=actions * x[:, 0] + rng.standard_normal(rows),
        terminated=np.ones(rows, bool),
        action_space=gymnasium.spaces.Discrete(2),
    )
    better = oe.improve(data, start, gamma=1, seed=seed)
    return np.mean((better.policy.probs(grid) - start.probs(grid))[:, 1] * grid[:, 0])


def report_harm(name, gains):
    worse, improved = np.mean(np.less(gains, -1e-9)), np.mean(np.greater(gains, 1e-9))
    print(f"{name}: worse in {worse:.1%}, better in {improved:.1%} of {len(gains)} logs")


@dataclass(frozen=True, eq=False)
class ReturnRegression(Estimator):
    """q as each pair's mean discounted return. A return that a time limit cut short counts only where none is whole."""

    def fit(self, target):
        data, gamma = target.problem.data, target.problem.gamma
        rows, episodes, returns = data.logged, data.episodes, data.logged.rewards.astype(float)
        remaining = episodes.lengths.repeat(episodes.lengths) - episodes.steps
        for count in range(2, remaining.max() + 1):
            places = np.flatnonzero(remaining == count)
            returns[places] += gamma * returns[places + 1]
        weights = np.where(episodes.terminated.repeat(episodes.lengths) | (remaining >= 30), 1, 1e-6)
        pairs, shape = (rows.states[:, 0], rows.actions[:, 0]), (data.observation_schema.size, data.action_schema.size)
        totals, counts = np.zeros(shape), np.zeros(shape)
        np.add.at(totals, pairs, weights * returns)
        np.add.at(counts, pairs, weights)
        q = TableFunction(totals / counts.clip(1e-6), data.observation_schema, data.action_schema)
        return Fit(Scores(float(returns[episodes.first_rows].mean()), np.zeros(0)), q)


def regression_oracle(data, latest, policy, gamma):
    return LogOracle(Target.of(Problem(latest, gamma), policy), ReturnRegression())


def steps_to_goal(env, gamma, budget, **options):
    """The env steps after which online CPI, from the uniform policy, first has 90% of the optimal gain."""
    mdp = oe.MDP.from_env(env)
    low, high = mdp.value(oe.Policy.uniform(), gamma), mdp.value(mdp.optimal_policy(gamma), gamma)
    for latest in online_cpi(env, oe.Policy.uniform(), gamma=gamma, rounds=ROUNDS, **options):
        if len(latest.data) > budget:
            break
        if mdp.value(latest.policy, gamma) >= low + 0.9 * (high - low):
            return len(latest.data)
    return np.inf


def online(seeds=5):
    """Regression gives no value for an untried mixture, so no line search: it gets the best of some fixed steps."""
    for name, batches, budget in [("Gridwalk", (10, 30), 30_000), ("FrozenLake", (100, 400), 70_000)]:
        env, gamma = tabular_tasks()[name]
        settings = [(pooled_oracle, batches[0], step) for step in ("search", 1.0)]
        settings += [(regression_oracle, batch, step) for batch in batches for step in (0.5, 1.0)]
        for oracle, batch, step in settings:
            options = {"oracle": oracle, "episodes": batch, "step": step}
            steps = [steps_to_goal(env, gamma, budget, seed=seed, **options) for seed in range(seeds)]
            print(f"{name}, {oracle.__name__}, {batch} episodes a round, step {step}:", np.median(steps), steps)


def consumers(seeds=3):
    """Policy gradient and POLITEX, from the uniform policy and its log."""
    import torch

    for name, episodes in [("Gridwalk", 200), ("RandomMDP", 1000)]:
        (env, gamma), shares = tabular_tasks()[name], []
        mdp, start = oe.MDP.from_env(env), oe.Policy.uniform()
        for seed in range(seeds):
            oracle = oe.advantage_oracle(mdp.sample_log(start, episodes, 100, seed), start, gamma=gamma)
            logits = torch.nn.Embedding.from_pretrained(torch.zeros(mdp.shape), freeze=False)
            *_, climbed = policy_gradient(oracle, logits, torch.optim.Adam(logits.parameters(), 0.2), iterations=30)
            *_, softened = politex(oracle)
            shares.append([gap_closed(mdp, gamma, start, last.policy) for last in (climbed, softened)])
        print("{}: gap closed by policy gradient {:.3f}, by POLITEX {:.3f}".format(name, *np.mean(shares, axis=0)))


def stored(folder, start_name, cql_steps):
    task = read_task(folder)
    start, truth = task.policies[start_name], true_values(folder, task)
    importlib.import_module("torch")  # its import is charged to neither side
    better, seconds = timed(oe.improve, task.data, start, gamma=task.gamma)
    print(f"{start_name}: {truth(start)}; the task states {task.values[start_name]:.4g}")
    print(f"improve: {truth(better.policy)} in {seconds:.1f} s; {better}")
    if cql_steps:
        policy, seconds = timed(discrete_cql, task, cql_steps)
        print(f"DiscreteCQL, {cql_steps:,} steps: {truth(policy)} in {seconds:.1f} s")


def subsets(folder, start_name):
    """Parts of the log that are too small, or nearly so."""
    task = read_task(folder)
    start, truth = task.policies[start_name], true_values(folder, task)
    print(f"{start_name}: {truth(start)}")
    for seed, episodes in enumerate([12, 19, 40, 130] * 3):
        part = task.data.subset(np.random.default_rng(seed).permutation(len(task.data.episodes))[:episodes])
        better = oe.improve(part, start, gamma=task.gamma)
        print(f"{episodes} episodes: {better}", truth(better.policy) if better.improved else "")


def discrete_cql(task, steps):
    """d3rlpy's defaults, with standardised observations."""
    import d3rlpy

    d3rlpy.seed(0)
    data, is_cut = task.data, np.zeros(len(task.data), bool)
    is_cut[data.episodes.last_rows] = ~data.episodes.terminated
    buffer = d3rlpy.dataset.MDPDataset(data.observations, data.actions, data.rewards, data.terminated, is_cut)
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    algo = d3rlpy.algos.DiscreteCQLConfig(gamma=task.gamma, observation_scaler=scaler).create()
    algo.fit(buffer, steps, steps, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    return oe.as_policy(algo)


def true_values(folder, task):
    """A function from a policy to its value, in words: exact where the folder holds the MDP, else simulated."""
    spaces = task.data.observation_space, task.data.action_space
    if (folder / "mdp.npz").exists():
        mdp, observations = stored_mdp(folder / "mdp.npz")
        best = mdp.value(mdp.optimal_policy(task.gamma), task.gamma)
        return lambda policy: f"{mdp.value(policy.on(*spaces).probs(observations), task.gamma):.4f} (best {best:.4f})"
    name = json.loads((folder / "task.json").read_text())["env"].partition("-")[0]
    simulate = {"CartPole": cartpole_rewards, "Pendulum": pendulum_rewards}[name]

    def value(policy):
        steps = simulate(task.data, policy.on(*spaces), np.random.default_rng(0))
        returns = sum(task.gamma**step * rewards for step, rewards in enumerate(steps))
        return f"{returns.mean():.1f} ± {returns.std() / len(returns) ** 0.5:.1f}"

    return value


def stored_mdp(path):
    """An episode ends on entering a state that pays."""
    rules = np.load(path)
    paid = rules["reward_on_entering"]
    outcomes = {state: {action: [] for action in np.unique(rules["action"]).tolist()} for state in range(len(paid))}
    columns = (rules[name].tolist() for name in ("state", "action", "next_state", "probability"))
    for state, action, successor, probability in zip(*columns, strict=True):
        outcomes[state][action].append((probability, successor, paid[successor], bool(paid[successor])))
    env = offeval_envs.TableEnv(
        lambda state, action: outcomes[state][action] or [(1.0, state, 0.0, True)], rules["start"], len(outcomes[0])
    )
    return oe.MDP.from_env(env), rules["observations"]


def cartpole_rewards(data, policy, rng):
    """Gymnasium's CartPole, where each step begins with a kick to the pole's speed, drawn from those in the log."""
    env, is_up = CartPoleVectorEnv(SIMULATED_EPISODES, SIMULATED_STEPS), np.ones(SIMULATED_EPISODES, bool)
    kicks = (data.next_observations[:, 2] - data.observations[:, 2]) / env.tau - data.observations[:, 3]
    observations, _ = env.reset(seed=0)
    for _ in range(SIMULATED_STEPS):
        actions = np.zeros(SIMULATED_EPISODES, int)
        actions[is_up] = policy.sample(observations[is_up], rng)
        env.state[3] += rng.choice(kicks, SIMULATED_EPISODES)
        yield is_up * 1.0
        observations, _, has_fallen, _, _ = env.step(actions)
        is_up = is_up & ~has_fallen
        if not is_up.any():
            return


def pendulum_rewards(data, policy, rng):
    """Gymnasium's Pendulum, for many episodes at once."""
    angles, speeds = rng.uniform([-np.pi, -1], [np.pi, 1], (SIMULATED_EPISODES, 2)).T
    for _ in range(SIMULATED_STEPS):
        observations = np.column_stack([np.cos(angles), np.sin(angles), speeds]).astype(np.float32)
        torques = policy.sample(observations, rng)[:, 0].clip(-2, 2)
        yield -(((angles + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * speeds**2 + 0.001 * torques**2)
        speeds = (speeds + 0.05 * (15 * np.sin(angles) + 3 * torques)).clip(-8, 8)
        angles = angles + 0.05 * speeds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["tabular", "small", "online", "consumers", "stored"])
    parser.add_argument("folder", nargs="?", type=Path, help="a stored task")
    parser.add_argument("start", nargs="?", help="the name of the task's policy to start from")
    parser.add_argument("--cql", type=int, default=0, metavar="STEPS", help="also train d3rlpy's DiscreteCQL")
    parser.add_argument("--subsets", action="store_true", help="run on small parts of the log")
    options = parser.parse_args()
    if options.part == "stored" and options.subsets:
        subsets(options.folder, options.start)
    elif options.part == "stored":
        stored(options.folder, options.start, options.cql)
    else:
        {"tabular": tabular, "small": small, "online": online, "consumers": consumers}[options.part]()
