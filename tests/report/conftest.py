import gymnasium
import numpy as np
import pytest

import offeval as oe

AWKWARD_NAMES = [
    "<script>document.title='ran'</script>",
    "<img src=x> [bold]b[/] {{ 7 * 7 }}",
    r"$\nosuchcommand$ and $5",
    "\x1b[31mred\x1b]0;title\x07",
    "=1+1",
    "one_long_name_" * 12,
]


@pytest.fixture(scope="session")
def bandit_log():
    """One decision an episode. Actions 0 and 1 pay 0 and 1 on average; action 2 is never taken."""
    rng, rows = np.random.default_rng(0), 400
    actions, states = np.arange(rows) % 2, np.zeros(rows, int)
    return oe.Dataset.from_arrays(
        observations=states,
        actions=actions,
        rewards=actions + rng.uniform(-0.5, 0.5, rows),
        next_observations=states,
        terminated=np.ones(rows, bool),
        truncated=np.zeros(rows, bool),
        action_space=gymnasium.spaces.Discrete(3),
    )


@pytest.fixture(scope="session")
def compare(bandit_log):
    """Compares policies that are given as their chances of the three actions."""

    def compare(chances, **settings):
        policies = {name: oe.Policy.from_table([row]) for name, row in chances.items()}
        return oe.compare(bandit_log, policies, **{"gamma": 0.9, "estimator": oe.MinimaxQ(oe.Tabular()), **settings})

    return compare


@pytest.fixture(scope="session")
def awkward(compare):
    """Awkward names, trusted and not, with two estimators."""
    chances = [[0, 1, 0], [0.2, 0.8, 0], [0.5, 0.5, 0], [1, 0, 0], [0, 0.5, 0.5], [0, 0, 1]]
    estimators = {"<i>first</i> $x$": oe.MinimaxQ(oe.Tabular()), "[red]@second\x1b[2J": oe.MinimaxW(oe.Tabular())}
    return compare(dict(zip(AWKWARD_NAMES, chances, strict=True)), estimator=estimators)
