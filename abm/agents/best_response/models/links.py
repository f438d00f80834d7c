"""How a model's prediction follows from a sum: of its trees' leaves, or of its weighted inputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from abm._numerics.arrays import Array


class Link(NamedTuple):
    """A rising function and its inverse, which is infinite for a prediction out of range."""

    prediction: Callable[[Array], Array]
    total: Callable[[Array], Array]


IDENTITY = Link(np.asarray, np.asarray)
LOGISTIC = Link(expit, lambda chance: logit(np.clip(chance, 0, 1)))
EXPONENTIAL = Link(np.exp, lambda mean: np.log(np.maximum(mean, 0)))


def agree(claimed: Array, real: Array) -> Array:
    """Whether predictions that were worked out from a model's parts are the model's own."""
    return np.isclose(claimed, real, rtol=1e-9, atol=1e-9)
