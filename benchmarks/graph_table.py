"""The Graph table of Voloshin et al., measured again. Run: python -m benchmarks.graph_table [--seeds 200]"""

import argparse

import numpy as np

import offeval as oe
from benchmarks.accuracy import print_row
from offeval_envs import Graph

GAMMA, EPISODES, PUBLISHED_SEEDS = 0.98, 50, 10
PUBLISHED = {
    (10, 0.1246): {"per-decision IS": 8.4e-4, "zero-filled FQE": 1.8e-3, "default": 5.6e-4},
    (100, 0.1246): {"per-decision IS": 2.5e-3, "zero-filled FQE": 6.0e-2, "default": 4.7e-4},
    (10, 0.9): {"per-decision IS": 5.4e-1, "zero-filled FQE": 6.6e-1, "default": 1.4e-2},
}
"""By length and the target's chance of action 0. The default stands beside the best figure of any published method."""
ESTIMATORS = {
    "per-decision IS": oe.ImportanceSampling(self_normalised=False),
    "zero-filled FQE": oe.FQE(oe.Tabular(), prior=0),
    "default": None,
}


def squared_errors(length: int, chance: float, seeds: int) -> np.ndarray:
    """(estimators, seeds): (estimate − truth)² / truth²."""
    env = Graph(length)
    mdp, policy = oe.MDP.from_env(env), oe.Policy.from_table(env.policy(chance))
    logs = [mdp.sample_log(env.behavior_policy, EPISODES, length, seed) for seed in range(seeds)]
    values = [
        [oe.evaluate(log, policy, gamma=GAMMA, estimator=each).value for log in logs] for each in ESTIMATORS.values()
    ]
    return (np.array(values) / mdp.value(policy, GAMMA) - 1) ** 2


def allowed_by_ten_seeds(errors: np.ndarray) -> np.ndarray:
    """The range that holds 95% of the means over ten seeds."""
    means = np.random.default_rng(0).choice(errors, (20_000, PUBLISHED_SEEDS)).mean(axis=1)
    return np.quantile(means, [0.025, 0.975])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = parser.parse_args().seeds
    print_row("T", "P(action 0)", "estimator", "measured", "ten seeds allow", "published", "published is")
    print_row(*["---"] * 7)
    for (length, chance), published in PUBLISHED.items():
        for name, errors in zip(ESTIMATORS, squared_errors(length, chance, seeds), strict=True):
            low, high = allowed_by_ten_seeds(errors)
            place = "below" if published[name] < low else "above" if published[name] > high else "within"
            figures = f"{errors.mean():.1e}", f"{low:.1e} to {high:.1e}", f"{published[name]:.1e}"
            print_row(str(length), str(chance), name, *figures, place)


if __name__ == "__main__":
    main()
