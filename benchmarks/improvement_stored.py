"""`improve` on a stored task, beside d3rlpy's DiscreteCQL, judged by the task's MDP or by simulation."""

import importlib
import json

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

import offeval as oe
import offeval_envs
from benchmarks.improvement_control import Pendulum, rewards_of, timed
from benchmarks.task_folder import read_task

SIMULATED_EPISODES, SIMULATED_STEPS = 1000, 700


def stored(folder, start_name, cql_steps, seed):
    task = read_task(folder)
    start, truth = task.policies[start_name], true_values(folder, task)
    importlib.import_module("torch")  # its import is charged to neither side
    better, seconds = timed(oe.improve, task.data, start, gamma=task.gamma, seed=seed)
    print(f"{start_name}: {truth(start)}; the task states {task.values[start_name]:.4g}")
    print(f"improve: {truth(better.policy)} in {seconds:.1f} s; {better}")
    if cql_steps:
        policy, seconds = timed(discrete_cql, task, cql_steps)
        print(f"DiscreteCQL, {cql_steps:,} steps: {truth(policy)} in {seconds:.1f} s")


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
    return rewards_of(Pendulum(), policy, SIMULATED_EPISODES, SIMULATED_STEPS, rng)
