"""The Gridwalk study of Huang and Jiang (2022): does q̂ become accurate where the regulariser asks it to?

Run it with one thread: OMP_NUM_THREADS=1 python benchmarks/gridwalk_study.py [RUNS] [FOLDER]. It prints the mean errors
and draws both figures, by default into docs/figures.
"""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import offeval as oe
from offeval.problem import Problem, Target
from offeval_envs import Gridwalk

GAMMA = 0.9
ROWS = (10**4, 10**5, 10**6, 10**7, 10**8)
BOUNDS = {"unbounded": math.inf, "bounded": 2.0}
"""On the norm of the discriminator's coefficients. Every dual that the study needs has a norm of √2 or less."""
PENALTY = 1e-3
"""On q's coefficients, for a third kind of solve. It stands in for the bound on q that the theory assumes."""
ACCURACIES = (0, 0.25, 0.5, 0.75, 1)

ENV = Gridwalk()
MDP = oe.MDP.from_env(ENV)
POLICY = oe.Policy.from_table(ENV.target_policy)
LOG = MDP.log_distribution(ENV.behavior_policy, max_steps=100)
Q = MDP.q(ENV.target_policy, GAMMA)
# Equal values can straddle a boundary of the third decimal by rounding alone.
GROUPS = np.unique(Q.round(9).round(3), return_inverse=True)[1].reshape(Q.shape)
FEATURES = np.eye(GROUPS.max() + 1)[GROUPS]
RARE = MDP.occupancy(ENV.target_policy, GAMMA) * (MDP.w(ENV.target_policy, LOG, GAMMA) > 50)
MEASURES = {
    "log": LOG,
    "starts, behaviour": MDP.start[:, None] * ENV.behavior_policy,
    "starts, target": MDP.start[:, None] * ENV.target_policy,
    "uniform": (LOG > 0) / (LOG > 0).sum(),
    "p": RARE / RARE.sum(),
}

Setting = tuple[str, str]
"""The kind of solve, and the name of its measure or prior."""
Errors = Mapping[Setting, np.ndarray]
"""For each setting, (runs, measures)."""


def duals(pulls: list[np.ndarray]) -> np.ndarray:
    """(states, actions, discriminators): each (I − γPᵀ)⁻¹ pull, as it is and over the log's distribution."""
    flows = np.stack([MDP.bellman(ENV.target_policy, GAMMA).visits(pull) for pull in pulls], axis=-1)
    return np.concatenate([flows, flows / np.where(LOG > 0, LOG, np.inf)[..., None]], axis=-1)


def linear(table: np.ndarray) -> oe.Linear:
    return oe.Linear(lambda observations, actions: table[observations, actions])


FUNCTIONS = linear(FEATURES)
DISCRIMINATORS = duals([nu * Q for nu in MEASURES.values()])


def bare(discriminators: oe.Linear, name: str, bound: float, prior: np.ndarray | None = None) -> oe.MinimaxQ:
    measure = oe.Measure.samples(*MDP.pairs, MEASURES[name].ravel()) if name in MEASURES else "none"
    return oe.MinimaxQ(FUNCTIONS, discriminators, measure, prior, bound=bound, ball="class", bare=True)


def measure_settings() -> dict[Setting, oe.MinimaxQ]:
    """Part 1: regularise under each measure, and under none."""
    discriminators = linear(DISCRIMINATORS)
    kinds = {kind: (bound, 0.0) for kind, bound in BOUNDS.items()} | {
        "bounded, q penalised": (BOUNDS["bounded"], PENALTY)
    }
    return {
        (kind, name): replace(bare(discriminators, name, bound), penalty=penalty)
        for kind, (bound, penalty) in kinds.items()
        for name in (*MEASURES, "none")
    }


def prior_settings() -> dict[Setting, oe.MinimaxQ]:
    """Part 2: regularise under p, toward priors of rising accuracy."""
    p = MEASURES["p"]
    level = Q[p > 0].mean()
    discriminators = linear(duals([p * Q, p * level]))
    # Only its values under p count. Giving whole groups one value keeps prior + class equal to the class.
    is_known = np.isin(GROUPS, GROUPS[p > 0])
    priors = {"no prior": None} | {f"m = {m}": is_known * (m * Q + (1 - m) * level) for m in ACCURACIES}
    return {(kind, name): bare(discriminators, "p", BOUNDS[kind], priors[name]) for kind in BOUNDS for name in priors}


def errors(settings: Mapping[Setting, oe.MinimaxQ], logs: list[np.ndarray]) -> Errors:
    """‖q̂ − q^π‖ under each measure. Gridwalk is deterministic, so a log is only its share of each pair."""
    found: dict[Setting, list[np.ndarray]] = {key: [] for key in settings}
    states, actions = (part[:, None] for part in MDP.pairs)
    measures = np.array([nu.ravel() for nu in MEASURES.values()])
    for log in logs:
        target = Target.of(Problem(MDP.exact_log(log), GAMMA), POLICY)
        for key, estimator in settings.items():
            fitted = estimator.solve(target).q.at(states, actions)[:, 0]
            found[key].append(np.sqrt(measures @ (fitted - Q.ravel()) ** 2))
    return {key: np.array(values) for key, values in found.items()}


def sampled_logs(rows: int, runs: int) -> list[np.ndarray]:
    return list(np.random.default_rng(rows).multinomial(rows, LOG.ravel(), runs).reshape(runs, *LOG.shape) / rows)


def draw_curves(axes: Axes, by_rows: list[Errors], kind: str, measure: str, is_bold: Callable[[str], bool]) -> None:
    for key in (key for key in by_rows[0] if key[0] == kind):
        runs = np.array([found[key][:, list(MEASURES).index(measure)] for found in by_rows])
        mean, reach = runs.mean(axis=1), 2 * runs.std(axis=1) / np.sqrt(runs.shape[1])
        [line] = axes.plot(ROWS, mean, "o-", label=key[1], linewidth=3 if is_bold(key[1]) else 1.2, markersize=3)
        axes.fill_between(ROWS, mean - reach, mean + reach, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xscale="log", xlabel="rows", ylabel=kind)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def draw_measures(by_rows: list[Errors]) -> Figure:
    figure, kinds = Figure((13, 7.5), layout="constrained"), dict.fromkeys(kind for kind, _ in by_rows[0])
    for row, kind in zip(figure.subplots(len(kinds), len(MEASURES), sharex=True, sharey=True), kinds, strict=True):
        for axes, measure in zip(row, MEASURES, strict=True):
            draw_curves(axes, by_rows, kind, measure, measure.__eq__)
            axes.set_yscale("log")
            axes.set_title(f"error under {measure}", fontsize=10)
            axes.label_outer()
    title = "regularised under (thick: the matching measure)"
    legend = figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, title=title)
    for line in legend.get_lines():
        line.set_linewidth(2)
    return figure


def draw_priors(by_rows: list[Errors]) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    for axes, kind in zip(figure.subplots(1, 2, sharey=True), BOUNDS, strict=True):
        draw_curves(axes, by_rows, kind, "p", lambda _: False)
        axes.set(title=f"{kind} discriminators", ylabel="error under p")
        axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


def main(runs: int = 200, folder: Path = Path(__file__).parents[1] / "docs" / "figures") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Mean errors of {runs} runs, under: {'; '.join(MEASURES)}")
    for name, settings, draw in (
        ("measures", measure_settings(), draw_measures),
        ("priors", prior_settings(), draw_priors),
    ):
        by_rows = [errors(settings, sampled_logs(rows, runs)) for rows in ROWS]
        labels = [*(f"{rows:,} rows" for rows in ROWS), "exact expectations"]
        for label, found in zip(labels, [*by_rows, errors(settings, [LOG])], strict=True):
            print(f"\n{name}, {label}")
            for key, values in found.items():
                print(f"  {'; '.join(key):40}", *(f"{error:9.3g}" for error in values.mean(axis=0)))
        draw(by_rows).savefig(folder / f"gridwalk-{name}.png", dpi=80)


if __name__ == "__main__":
    main(*(convert(text) for convert, text in zip((int, Path), sys.argv[1:], strict=False)))
