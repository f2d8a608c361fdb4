"""Gymnasium environments with known answers. Importing this package registers them as `offeval/<Name>-v0`."""

import gymnasium

from offeval_envs.graph import Graph
from offeval_envs.gridwalk import Gridwalk
from offeval_envs.random_mdp import RandomMDP
from offeval_envs.table import TableEnv

__all__ = ["Graph", "Gridwalk", "RandomMDP", "TableEnv"]

gymnasium.register("offeval/Graph-v0", "offeval_envs:Graph")
gymnasium.register("offeval/Gridwalk-v0", "offeval_envs:Gridwalk", max_episode_steps=100)
gymnasium.register("offeval/RandomMDP-v0", "offeval_envs:RandomMDP", max_episode_steps=100)
