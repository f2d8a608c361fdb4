"""Tasks that are stored as files. docs/baselines.md gives the layout."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from gymnasium import spaces

import offeval as oe
from offeval.data import Episodes
from offeval.evaluation.scoring import Task
from offeval.functions.distances import squared_distances

Arrays = Mapping[str, np.ndarray]


def find_tasks(folder: Path) -> list[Path]:
    """The folder itself if it is a task, or else the tasks within it."""
    return sorted(path.parent for path in folder.rglob("task.json"))


def read_task(folder: Path) -> Task:
    description = json.loads((folder / "task.json").read_text())
    targets = {target["name"]: target for target in description["targets"]}
    agents = {name: read_agent(folder, target["agent"]) for name, target in targets.items()}
    return Task(
        read_log(folder / "log.npz", action_space(next(iter(agents.values())))),
        {name: as_policy(agents[name], target["noise"]) for name, target in targets.items()},
        {name: target["value"] for name, target in targets.items()},
        description["gamma"],
        {name: target["stderr"] for name, target in targets.items()},
    )


def read_log(path: Path, actions: spaces.Space) -> oe.Dataset:
    log = dict(np.load(path))
    seen = log["observation_table"][log["observations"]] if "observation_table" in log else log["observations"]
    finals = (log["lengths"] + 1).cumsum() - 1
    episodes = Episodes(
        observations=np.delete(seen, finals, axis=0),
        actions=log["actions"],
        rewards=log["rewards"],
        lengths=log["lengths"],
        terminated=log["terminated"],
        has_final=np.ones(len(finals), bool),
        final_observations=seen[finals],
        action_probs=log.get("action_probs"),
        action_space=actions,
    )
    return oe.Dataset.from_episodes(episodes)


def read_agent(task: Path, name: str) -> Arrays:
    for folder in (task, *task.resolve().parents[:2]):
        if (path := folder / "agents" / f"{name}.npz").exists():
            return dict(np.load(path))
    raise oe.DataError(f"{task}: agents/{name}.npz is neither in this folder nor in the two above it.")


def action_space(agent: Arrays) -> spaces.Space:
    if "table" in agent:
        return spaces.Discrete(agent["table"].shape[1])
    if agent["output"] == "argmax":
        return spaces.Discrete(len(layers(agent)[-1][1]))
    return spaces.Box(agent["low"], agent["high"])


def as_policy(agent: Arrays, noise: float) -> oe.Policy:
    if "table" in agent:
        table, states = agent["table"], agent["states"]
        nearest = oe.Policy.from_probs(lambda seen: table[squared_distances(seen, states).argmin(axis=1)])
        return nearest.epsilon_greedy(noise)
    if agent["output"] == "argmax":
        return oe.Policy.from_function(lambda seen: outputs(agent, seen).argmax(axis=1)).epsilon_greedy(noise)
    low, high = agent["low"], agent["high"]

    def act(seen: np.ndarray) -> np.ndarray:
        raw = outputs(agent, seen)
        return high * np.tanh(raw) if agent["output"] == "tanh" else raw.clip(low, high)

    if not noise:
        return oe.Policy.from_function(act)
    return oe.Policy.from_sampler(lambda seen, rng: rng.normal(act(seen), noise * high).clip(low, high))


def layers(agent: Arrays) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(agent[f"w{depth}"], agent[f"b{depth}"]) for depth in range(len(agent)) if f"w{depth}" in agent]


def outputs(agent: Arrays, observations: np.ndarray) -> np.ndarray:
    standard = (observations.astype(np.float32) - agent["obs_mean"]) / agent["obs_std"]
    signal = standard.clip(-agent["obs_clip"], agent["obs_clip"])
    for depth, (weights, biases) in enumerate(layers(agent)):
        if depth:
            signal = signal.clip(0) if agent["activation"] == "relu" else np.tanh(signal)
        signal = signal @ weights + biases
    return signal
