"""Neural classes: a network learns features, and the closed-form solves work on its last layer.

Only `modules`, `descent` and `learner` import PyTorch, and they are imported when first needed.
"""

from offeval.functions.neural.features import NeuralFeatures, Training
from offeval.functions.neural.inputs import Pixels
from offeval.functions.neural.network import Architecture, Network
from offeval.functions.neural.settings import Neural

__all__ = ["Architecture", "Network", "Neural", "NeuralFeatures", "Pixels", "Training"]
