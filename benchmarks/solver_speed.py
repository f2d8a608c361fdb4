"""CPU time of the closed-form solve beside CVXPY with SCS, the paper's solver, on the Gridwalk study's problems.

Run it with one thread: OMP_NUM_THREADS=1 python benchmarks/solver_speed.py. Both start from the same moments. It exits
with 1 if ours is not 20 times as fast, or reaches a worse objective.
"""

import math
import sys
import time
from collections.abc import Callable
from functools import partial

import cvxpy as cp
import numpy as np
from gridwalk_study import BOUNDS, DISCRIMINATORS, ENV, FEATURES, GAMMA, MDP, MEASURES, sampled_logs

from offeval.solver import Saddle

TARGET = 20
REPEATS = 5


def problems(count: int = 6) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """A, b and Σ_ν, for every measure on a few logs of 100,000 rows."""
    ahead = MDP.bellman(ENV.target_policy, GAMMA).ahead
    differences = np.stack([feature - ahead(feature) for feature in np.moveaxis(FEATURES, -1, 0)], axis=-1)
    return [
        (
            np.einsum("sa,sak,sad->kd", log, DISCRIMINATORS, differences),
            np.einsum("sa,sak,sa->k", log, DISCRIMINATORS, MDP.mean_rewards),
            np.diag(np.einsum("sa,sad->d", nu, FEATURES)),
        )
        for log in sampled_logs(10**5, count)
        for nu in MEASURES.values()
    ]


def ours(operator: np.ndarray, moments: np.ndarray, gram: np.ndarray, bound: float) -> np.ndarray:
    saddle = Saddle.factor(operator, gram, np.eye(len(moments)))
    return saddle.solve(moments, 0.0 if bound == math.inf else saddle.ridge_for_radius(moments, bound))


def theirs(operator: np.ndarray, moments: np.ndarray, gram: np.ndarray, bound: float) -> np.ndarray:
    x = cp.Variable(len(gram))
    size, gaps = cp.quad_form(x, gram, assume_PSD=True) / 2, moments - operator @ x
    if bound == math.inf:
        cp.Problem(cp.Minimize(size), [gaps == 0]).solve(cp.SCS)
    else:
        cp.Problem(cp.Minimize(size + bound * cp.norm(gaps))).solve(cp.SCS)
    return x.value


def timed(solve: Callable[..., np.ndarray], cases: list[tuple[np.ndarray, ...]]) -> tuple[float, list[np.ndarray]]:
    start = time.process_time()
    solutions = [solve(*case) for case in cases]
    return (time.process_time() - start) / len(cases), solutions


def shortfall(case: tuple[np.ndarray, ...], x: np.ndarray, bound: float) -> float:
    """The objective; with unbounded discriminators, which make it infinite, the misfit of the moments."""
    operator, moments, gram = case
    misfit = float(np.linalg.norm(moments - operator @ x))
    return misfit if bound == math.inf else x @ gram @ x / 2 + bound * misfit


def main() -> int:
    cases, has_failed = problems(), False
    for kind, bound in BOUNDS.items():
        # They take turns, so that a busy machine slows both alike.
        turns = [[timed(partial(solve, bound=bound), cases) for solve in (ours, theirs)] for _ in range(REPEATS)]
        own, other = (min(turn[place][0] for turn in turns) for place in (0, 1))
        own_values, other_values = (
            np.array([shortfall(case, x, bound) for case, x in zip(cases, solutions, strict=True)])
            for _, solutions in turns[0]
        )
        excess = (own_values - other_values).max()
        print(
            f"{kind}: ours {1e3 * own:.3f} ms, CVXPY with SCS {1e3 * other:.2f} ms, ratio {other / own:.1f}; "
            f"our objective is at most {excess:.1g} above theirs"
        )
        has_failed |= other / own < TARGET or excess > 1e-6
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
