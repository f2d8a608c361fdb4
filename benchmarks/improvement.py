"""How much `improve` and the other consumers of the oracle gain, judged by exact values or by simulation.

python -m benchmarks.improvement tabular | small | masks | columns | online | consumers
python -m benchmarks.improvement stored FOLDER START [--cql STEPS] [--seed N]
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np

import offeval as oe
import offeval_envs
from benchmarks.improvement_control import columns, masks, timed
from benchmarks.improvement_stored import stored
from offeval.estimators import Estimator, Fit
from offeval.functions.pair_functions import TableFunction
from offeval.improvement import LogOracle, online_cpi, policy_gradient, politex
from offeval.improvement.online import pooled_oracle
from offeval.inference import Scores
from offeval.problem import Problem, Target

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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tabular, small, masks, columns, online, consumers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=[*parts, "stored"])
    parser.add_argument("folder", nargs="?", type=Path, help="a stored task")
    parser.add_argument("start", nargs="?", help="the name of the task's policy to start from")
    parser.add_argument("--cql", type=int, default=0, metavar="STEPS", help="also train d3rlpy's DiscreteCQL")
    parser.add_argument("--seed", type=int, default=0, help="for a stored task")
    options = parser.parse_args()
    if options.part == "stored":
        stored(options.folder, options.start, options.cql, options.seed)
    else:
        parts[options.part]()
