"""How often 95% intervals cover the truth on small random MDPs. Each seed draws a new MDP and a new log.

Run it with one thread: OMP_NUM_THREADS=1 python benchmarks/coverage.py [SEEDS]. It exits with 1 if a share of 500 or
more seeds lies outside 92% to 98%.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

import offeval as oe
from offeval_envs import RandomMDP

Q, W = oe.MinimaxQ(oe.Tabular()), oe.MinimaxW(oe.Tabular())
ESTIMATORS = {"default": None, "MinimaxQ": Q, "MinimaxW": W, "DoublyRobust": oe.DoublyRobust(Q, W)}


@dataclass(frozen=True)
class Setting:
    episodes: int
    max_steps: int
    gamma: float = 0.9
    termination: float = 0.0
    horizon: int | None = None


SETTINGS = {
    "200 cut": Setting(200, 20),
    "40 cut": Setting(40, 20),
    "200 ending, γ = 1": Setting(200, 30, gamma=1, termination=0.2),
    "120, horizon 5": Setting(120, 10, termination=0.05, horizon=5),
}


def hits(setting: Setting, seed: int, estimators: dict[str, oe.estimators.Estimator | None]) -> dict[str, bool]:
    """For each kind of interval, whether it holds the truth."""
    env = RandomMDP(termination=setting.termination, seed=seed)
    mdp, rival = oe.MDP.from_env(env), env.target_policy[:, ::-1]
    data = mdp.sample_log(env.behavior_policy, setting.episodes, setting.max_steps, seed)
    policies = {"target": oe.Policy.from_table(env.target_policy), "rival": oe.Policy.from_table(rival)}
    result = oe.compare(data, policies, gamma=setting.gamma, horizon=setting.horizon, estimator=estimators)
    target, other, logging = (
        mdp.value(table, setting.gamma, setting.horizon) for table in (env.target_policy, rival, env.behavior_policy)
    )
    answers = dict(zip(estimators, (result, *result.others.values()), strict=True))
    intervals = {name: (estimates["target"].interval, target) for name, estimates in answers.items()}
    intervals["target − rival"] = result.difference("target", "rival").interval, target - other
    intervals["logging policy"] = result.logging_policy.interval, logging
    intervals["target − logging"] = result.difference("target").interval, target - logging
    return {name: low <= truth <= high for name, ((low, high), truth) in intervals.items()}


def coverage(
    setting: Setting, seeds: int, estimators: dict[str, oe.estimators.Estimator | None] = ESTIMATORS
) -> dict[str, float]:
    outcomes = defaultdict(list)
    for seed in range(seeds):
        for name, is_hit in hits(setting, seed, estimators).items():
            outcomes[name].append(is_hit)
    return {name: float(np.mean(values)) for name, values in outcomes.items()}


def main(seeds: int = 500) -> int:
    shares = []
    for label, setting in SETTINGS.items():
        found = coverage(setting, seeds)
        print(f"{label} episodes:", ", ".join(f"{name} {share:.1%}" for name, share in found.items()), flush=True)
        shares += found.values()
    return int(seeds >= 500 and not 0.92 <= min(shares) <= max(shares) <= 0.98)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
