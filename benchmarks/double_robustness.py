"""The rate of the doubly robust return: with q and w each off by n^(−1/4), its error falls as n^(−1/2).

Run it with one thread: OMP_NUM_THREADS=1 python benchmarks/double_robustness.py. It exits with 1 if a fitted exponent
is more than 0.03 from the theory's.
"""

import sys

import numpy as np

import offeval as oe
from offeval_envs import RandomMDP

GAMMA = 0.9
ROWS = 10 ** np.arange(3, 9)
RUNS = 200
EXPONENTS = {"j_q": -1 / 4, "j_w": -1 / 4, "j_dr": -1 / 2}


def resampled(exact: oe.Dataset, rows: int, rng: np.random.Generator) -> oe.Dataset:
    """`rows` independent tuples and as many starts, held as a count for each distinct one."""
    fields = ("observations", "actions", "rewards", "next_observations", "terminated", "initial_observations")
    return oe.Dataset.from_transitions(
        **{name: getattr(exact, name) for name in fields},
        weights=rng.multinomial(rows, exact.transitions.weights),
        initial_weights=rng.multinomial(rows, exact.starts.weights),
    )


def main() -> int:
    env, rng = RandomMDP(termination=0.05), np.random.default_rng(0)
    mdp, target = oe.MDP.from_env(env), env.target_policy
    log = mdp.log_distribution(env.behavior_policy, max_steps=100)
    q, w, value, exact = mdp.q(target, GAMMA), mdp.w(target, log, GAMMA), mdp.value(target, GAMMA), mdp.exact_log(log)
    errors = np.zeros((len(ROWS), RUNS, len(EXPONENTS)))
    for place, run in np.ndindex(errors.shape[:2]):
        wrong_q, wrong_w = (table * (1 + rng.normal(size=mdp.shape) * ROWS[place] ** -0.25) for table in (q, w))
        data, estimator = resampled(exact, ROWS[place], rng), oe.DoublyRobust(wrong_q, wrong_w)
        returns = oe.evaluate(data, oe.Policy.from_table(target), gamma=GAMMA, estimator=estimator).diagnostics
        errors[place, run] = [returns[name] - value for name in EXPONENTS]
    sizes = np.sqrt((errors**2).mean(axis=1))
    exponents = np.polyfit(np.log(ROWS), np.log(sizes), 1)[0]
    print(f"{'rows':>12}", *(f"{name:>9}" for name in EXPONENTS))
    for rows, row in zip(ROWS, sizes, strict=True):
        print(f"{rows:12,}", *(f"{size:9.2g}" for size in row))
    print(f"{'exponent':>12}", *(f"{exponent:9.3f}" for exponent in exponents))
    return int(np.abs(exponents - list(EXPONENTS.values())).max() > 0.03)


if __name__ == "__main__":
    sys.exit(main())
