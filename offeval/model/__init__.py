"""A simulator learned from the log: dynamics, reward and termination, fitted once for all policies."""

from offeval.model.rollouts import Rollouts, roll_out
from offeval.model.world import World, obstacle_to_modelling

__all__ = ["Rollouts", "World", "obstacle_to_modelling", "roll_out"]
