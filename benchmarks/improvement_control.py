"""`improve` on real-valued states, judged by simulation: with action masks, and with actions of several columns."""

import time
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

import offeval as oe


@dataclass(frozen=True)
class Pendulum:
    """Gymnasium's Pendulum, for many episodes at once. A discrete one has the torques −2, 0 and 2."""

    is_discrete: bool = False
    gamma: float = 0.98

    def reset(self, episodes, rng):
        return self._observed(*rng.uniform([-np.pi, -1], [np.pi, 1], (episodes, 2)).T)

    def step(self, seen, actions, rng):
        angles, speeds = np.arctan2(seen[:, 1], seen[:, 0]), seen[:, 2]
        torques = 2.0 * actions - 2 if self.is_discrete else actions[:, 0].clip(-2, 2)
        rewards = -(angles**2 + 0.1 * speeds**2 + 0.001 * torques**2)
        speeds = (speeds + 0.05 * (15 * np.sin(angles) + 3 * torques)).clip(-8, 8)
        return rewards, self._observed(angles + 0.05 * speeds, speeds)

    @staticmethod
    def _observed(angles, speeds):
        return np.column_stack([np.cos(angles), np.sin(angles), speeds])


@dataclass(frozen=True)
class Drift:
    """A noisy point that pays minus its squared distance from 0. Each action column pushes one coordinate."""

    columns: int
    gamma: float = 0.9

    def reset(self, episodes, rng):
        return rng.uniform(-1, 1, (episodes, self.columns))

    def step(self, seen, actions, rng):
        following = 0.9 * seen + 0.3 * actions.reshape(seen.shape) + 0.05 * rng.standard_normal(seen.shape)
        return -(seen**2).sum(axis=1), following


def swing_up(exploration):
    """For the discrete pendulum: pump energy, and balance near the top."""

    def probs(seen):
        cosines, sines, speeds = seen.T
        surplus = speeds**2 / 2 + 15 * (cosines - 1)
        torques = np.where(cosines > 0.85, -10 * np.arctan2(sines, cosines) - 2 * speeds, -surplus * speeds)
        return (1 - exploration) * np.eye(3)[np.digitize(torques, [-0.7, 0.7])] + exploration / 3

    return oe.Policy.from_probs(probs).on(spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(3))


def run(system, policy, episodes, steps, rng):
    """For each step: the observations, actions, rewards and next observations."""
    seen = system.reset(episodes, rng)
    for _ in range(steps):
        actions = policy.sample(seen, rng)
        rewards, following = system.step(seen, actions, rng)
        yield seen, actions, rewards, following
        seen = following


def rewards_of(system, policy, episodes, steps, rng):
    return (rewards for _, _, rewards, _ in run(system, policy, episodes, steps, rng))


def value(system, policy, episodes=300):
    steps = rewards_of(system, policy, episodes, round(6 / (1 - system.gamma)), np.random.default_rng(0))
    return sum(system.gamma**step * rewards.mean() for step, rewards in enumerate(steps))


def log_of(system, policy, episodes, steps, seed, mask=None, **options):
    """`mask` is the same in every state."""
    by_step = zip(*run(system, policy, episodes, steps, np.random.default_rng(seed)), strict=True)
    seen, actions, rewards, following = (np.concatenate(np.stack(column, axis=1)) for column in by_step)
    return oe.Dataset.from_arrays(
        observations=seen,
        actions=actions,
        rewards=rewards,
        next_observations=following,
        episode_ids=np.arange(episodes).repeat(steps),
        terminated=np.zeros(len(seen), bool),
        action_masks=mask and np.tile(mask, (len(seen), 1)),
        **options,
    )


def timed(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


def masks(seeds=3):
    """Small logs of the discrete pendulum, from a good start. The masks forbid nothing, but bar a plain model."""
    system, start = Pendulum(is_discrete=True), swing_up(0.1)
    sizes = [(12, 60), (18, 100), (130, 60), (200, 20)]
    logs = [log_of(system, swing_up(0.7), *size, seed, [1, 1, 1]) for size in sizes for seed in range(seeds)]
    results = [oe.improve(data, start, gamma=system.gamma) for data in logs]
    gains = [value(system, each.policy) - value(system, start) for each in results if each.improved]
    print(f"A gain is confirmed in {len(gains)} of {len(logs)} logs; the true gains are", np.round(gains))


def columns():
    """From the uniform policy and 10,000 rows of its own. The rival pushes the point back as far as it can."""
    rival = oe.Policy.from_function(lambda seen: (-3 * seen).clip(-1, 1))
    for count in (2, 4, 8):
        system, box = Drift(count), spaces.Box(-1, 1, (count,))
        start = oe.Policy.uniform().on(spaces.Box(-np.inf, np.inf, (count,)), box)
        data = log_of(system, start, 500, 20, 0, action_space=box)
        better, seconds = timed(oe.improve, data, start, gamma=system.gamma)
        low, reached, high = (value(system, policy, 2000) for policy in (start, better.policy, rival))
        print(f"{count} columns: {better}, truly {reached - low:.4g} of {high - low:.4g}, in {seconds:.1f} s")
