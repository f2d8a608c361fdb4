"""The selectors' regret where the best candidate is known. Run: python -m benchmarks.selection [--seeds 100]"""

import argparse
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import offeval as oe
from benchmarks.accuracy import print_row
from offeval_envs import RandomMDP

GAMMA, STATES, ACTIONS, STEPS = 0.9, 30, 2, 20
METHODS = ("pairwise", "bvft", "td")
BRANCHING = {"random": 3, "deterministic": 1}
HELD_OUT_EPISODES = (50, 500)


def candidates_for(env: RandomMDP, mdp: oe.MDP, seed: int) -> dict[str, np.ndarray]:
    """Tables of q that err as fitted ones do: from too few rows, too few features, shrinkage or too few backups."""
    policy, rng = oe.Policy.from_table(env.target_policy), np.random.default_rng(seed)

    def fitted(functions: oe.Tabular | oe.Linear, episodes: int, horizon: int | None = None) -> np.ndarray:
        log = mdp.sample_log(env.behavior_policy, episodes, STEPS, int(rng.integers(2**31)))
        estimator = oe.MinimaxQ(functions, prior=None if horizon else log.rewards.mean() / (1 - GAMMA))
        estimate = oe.evaluate(log, policy, gamma=GAMMA, estimator=estimator, horizon=horizon)
        return estimate.q(*mdp.pairs).reshape(mdp.shape)

    def random_features(count: int) -> oe.Linear:
        table = np.dstack([np.ones(mdp.shape), rng.standard_normal((*mdp.shape, count))])
        return oe.Linear(lambda states, actions: table[states, actions])

    tables = {f"table, {episodes} episodes": fitted(oe.Tabular(), episodes) for episodes in (10, 30, 100)}
    tables |= {f"{count} features": fitted(random_features(count), 100) for count in (20, 40)}
    tables["20 backups"] = fitted(oe.Tabular(), 100, horizon=20)
    whole = fitted(oe.Tabular(), 100)
    return tables | {"shrunk": 0.7 * whole + 0.3 * whole.mean()}


def regrets(branching: int, seed: int) -> Iterator[tuple[int, str, float]]:
    """Regret is the pick's error less the least error, as a share of q's standard deviation, all under the log."""
    env = RandomMDP(STATES, ACTIONS, branching=branching, seed=seed)
    mdp, policy = oe.MDP.from_env(env), oe.Policy.from_table(env.target_policy)
    log, truth = mdp.log_distribution(env.behavior_policy, STEPS), mdp.q(policy, GAMMA)
    candidates = candidates_for(env, mdp, seed)
    errors = {name: np.sqrt((log * (table - truth) ** 2).sum()) for name, table in candidates.items()}
    scale = np.sqrt((log * (truth - (log * truth).sum()) ** 2).sum())
    excess = {name: (error - min(errors.values())) / scale for name, error in errors.items()}
    for episodes in HELD_OUT_EPISODES:
        held_out = mdp.sample_log(env.behavior_policy, episodes, STEPS, seed)
        yield episodes, "median candidate", float(np.median(list(excess.values())))
        for method in METHODS:
            yield episodes, method, excess[oe.select_q(held_out, policy, candidates, gamma=GAMMA, method=method).best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds = parser.parse_args().seeds
    columns = [*METHODS, "median candidate"]
    print_row("transitions", "held-out rows", *columns)
    print_row(*["---"] * (2 + len(columns)))
    for kind, branching in BRANCHING.items():
        found = defaultdict(list)
        for seed in range(seeds):
            for episodes, method, regret in regrets(branching, seed):
                found[episodes, method].append(regret)
        for episodes in HELD_OUT_EPISODES:
            cells = [np.array(found[episodes, method]) for method in columns]
            print_row(kind, f"{episodes * STEPS:,}", *(f"{c.mean():.3f} ± {c.std() / seeds**0.5:.3f}" for c in cells))


if __name__ == "__main__":
    main()
