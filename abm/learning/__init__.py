"""Learners, and the planner who employs one. Nothing here can reach an agent's private type."""

from abm.learning.auto import Auto
from abm.learning.descent import RepeatedGradient
from abm.learning.epochs import Epochs
from abm.learning.equilibrium import Equilibrium
from abm.learning.ewm import EWM
from abm.learning.flaxman import Flaxman
from abm.learning.iterative import Iterative
from abm.learning.learner import Learner
from abm.learning.model_only import ModelOnly
from abm.learning.perfgd import PerfGD
from abm.learning.plug_in import PlugIn
from abm.learning.retrain import Naive, Retrain
from abm.learning.wager_xu import WagerXu

LEARNERS: dict[str, type[Learner]] = {
    "naive": Naive,
    "retrain": Retrain,
    "iterative": Iterative,
    "equilibrium": Equilibrium,
    "auto": Auto,
    "model-only": ModelOnly,
    "ewm": EWM,
    "rgd": RepeatedGradient,
    "flaxman": Flaxman,
    "perfgd": PerfGD,
    "plug-in": PlugIn,
    "epochs": Epochs,
    "wager-xu": WagerXu,
}

COMPARED = ("naive", "retrain", "iterative", "equilibrium", "auto")
"""The learners that a run compares when none is named, where they apply."""
