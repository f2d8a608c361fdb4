"""`World`: the learned model as a whole, which takes a step from any state and action."""

from dataclasses import dataclass, replace

import numpy as np

from offeval.arrays import Bools, Encoded, Floats
from offeval.functions.embedding import MOST_CATEGORIES, Embedding
from offeval.model.dynamics import Dynamics
from offeval.model.endings import Endings
from offeval.model.fitting import Plan
from offeval.model.outcomes import Prediction
from offeval.model.regression import Regression
from offeval.problem import Problem, Target

MOST_ROWS = 300_000
FEWEST_ROWS = 200
MOST_COLUMNS = 512
MOST_GRADES = 16
FEW_COLUMNS = 10
NARROW_PLANS = Plan((64,) * 4, (600, 1800), 512), Plan((48,) * 3, (500,), 512)
WIDE_PLANS = Plan((96,) * 5, (1600,), 1024), Plan((96,) * 2, (800,), 512)
"""For the dynamics and for the reward."""
ENDING_PLAN = Plan((48,) * 2, (300,), 512)
"""For whether a step ends the episode, and for what it then pays."""
STEPS_BY_EFFORT = {"quick": 0.35, "default": 1.0, "thorough": 2.5}
MEMBERS_BY_EFFORT = {"quick": 1, "default": 2, "thorough": 5}


@dataclass(frozen=True, eq=False)
class PairInputs:
    """A network's view of a state and an action."""

    states: Embedding
    actions: Embedding

    def __call__(self, states: Encoded, actions: Encoded) -> Floats:
        return np.hstack([self.states(states), self.actions(actions)])


@dataclass(frozen=True, eq=False)
class Step:
    rewards: Floats
    """The expected reward, whether the step ends the episode or not."""
    end_chances: Floats
    next_states: Encoded
    """A draw of the next state, given that the episode goes on."""


@dataclass(frozen=True, eq=False)
class World:
    inputs: PairInputs
    dynamics: Dynamics
    rewards: Regression
    endings: Endings | None = None
    final_rewards: Regression | None = None
    """What a step pays when it ends the episode."""

    @staticmethod
    def committee(problem: Problem) -> list["World"]:
        """Independent fits to this problem's log, made on first use. How they differ shows the doubt about them."""

        def fit_all() -> list[World]:
            rng = problem.rng("world")
            first = World._fit(problem, rng)
            # Small networks are cheap, and even amid noise the mean of two is steadier.
            is_enough = first.dynamics.is_precise if is_narrow(problem) else first.dynamics.is_settled
            others = 0 if is_enough else MEMBERS_BY_EFFORT[problem.effort] - 1
            return [first, *(World._fit(problem, rng) for _ in range(others))]

        return problem.shared("worlds", fit_all)

    def step(self, states: Encoded, actions: Encoded, rng: np.random.Generator) -> Step:
        inputs = self.inputs(states, actions)
        prediction = self.dynamics.predict(inputs, states)
        clues = _with_prediction(inputs, prediction)
        chances: Floats = np.zeros(len(states))
        rewards = self.rewards(clues)
        if self.endings and self.final_rewards:
            chances = self.endings.chances(inputs, prediction.real)
            if len(may_end := np.flatnonzero(chances > 1e-6)):
                rewards[may_end] += chances[may_end] * (self.final_rewards(clues[may_end]) - rewards[may_end])
        return Step(rewards, chances, self.dynamics.draw(inputs, prediction, rng))

    @staticmethod
    def _fit(problem: Problem, rng: np.random.Generator) -> "World":
        data = problem.data
        places = np.sort(rng.choice(len(problem.rows), min(MOST_ROWS, len(problem.rows)), replace=False))
        rows = problem.rows[places]
        going, ends = ~rows.terminated, rows.terminated
        alive = np.vstack([rows.states, rows.next_states[going]])
        embed = PairInputs(
            Embedding.fit(data.observation_schema, alive, 1.0, _is_graded(alive)),
            Embedding.fit(data.action_schema, rows.actions),
        )
        inputs, chances = embed(rows.states, rows.actions), rows.weights * problem.row_emphasis[places]
        dynamics_plan, reward_plan = _plans(problem)
        dynamics = Dynamics.fit(inputs[going], rows[going], embed.states, chances[going], dynamics_plan, rng)
        prediction = dynamics.predict(inputs, rows.states)
        clues = _with_prediction(inputs, prediction)
        rewards = Regression.fit(clues[going], rows.rewards[going], rows.weights[going], reward_plan, rng)
        if going.all():
            return World(embed, dynamics, rewards)
        plan = replace(ENDING_PLAN, device=problem.device)
        endings = Endings.fit(inputs, prediction.real, alive[:, dynamics.outcomes.real], rows, plan, rng)
        final_rewards = Regression.fit(clues[ends], rows.rewards[ends], rows.weights[ends], plan, rng)
        return World(embed, dynamics, rewards, endings, final_rewards)


def obstacle_to_modelling(target: Target) -> str | None:
    """Why no model can serve this policy on this log, if there is a reason."""
    problem, observations = target.problem, target.problem.data.observation_schema
    if problem.rows.terminated.all():
        return "every episode is one step long"
    if (~problem.rows.terminated).sum() < FEWEST_ROWS:
        return f"fewer than {FEWEST_ROWS} rows lead to another step"
    if observations.width > MOST_COLUMNS or observations.levels.max() > MOST_CATEGORIES:
        return f"observations have more than {MOST_COLUMNS} columns or {MOST_CATEGORIES} categories in one"
    if problem.rows.masks is not None:
        return "the action masks of states outside the log are unknown"
    if not target.policy.is_known_everywhere:
        return "the policy is given only at logged observations"
    return None


def is_narrow(problem: Problem) -> bool:
    """If so, its networks are small, and their steps cheap."""
    return problem.data.observation_schema.width + problem.data.action_schema.width <= FEW_COLUMNS


def _is_graded(states: Encoded) -> Bools:
    """Columns that take a few whole values."""
    return np.array([not (column % 1).any() and len(np.unique(column)) <= MOST_GRADES for column in states.T])


def _with_prediction(inputs: Floats, prediction: Prediction) -> Floats:
    """A reward is often a simple function of where the step leads."""
    return np.hstack([inputs, prediction.offsets])


def _plans(problem: Problem) -> list[Plan]:
    share = STEPS_BY_EFFORT[problem.effort]
    return [
        replace(plan, rounds=tuple(round(steps * share) for steps in plan.rounds), device=problem.device)
        for plan in (NARROW_PLANS if is_narrow(problem) else WIDE_PLANS)
    ]
