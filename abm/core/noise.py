"""The noise that a planner adds to scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtr

from abm._numerics.arrays import Array
from abm._numerics.quantiles import normal_quantile
from abm._numerics.sums import total
from abm.errors import require_between

_SCORES, _MASSES = np.polynomial.hermite_e.hermegauss(15)
_SHARES, _MASSES = ndtr(_SCORES), _MASSES / _MASSES.sum()
"""Gauss–Hermite quadrature as quantiles and their weights, which suits any noise."""


class Noise(Protocol):
    """Any frozen `scipy.stats` distribution will do."""

    def sf(self, x: Any) -> Any: ...

    def ppf(self, q: Any) -> Any: ...


@dataclass(frozen=True)
class Gaussian:
    sd: float

    def sf(self, x: Any) -> Any:
        return ndtr(x / -self.sd)

    def ppf(self, q: Array) -> Array:
        return normal_quantile(q, self.sd)


def as_noise(noise: Any) -> Noise | None:
    """A number is the standard deviation of Gaussian noise, and zero is none."""
    if hasattr(noise, "sf") and hasattr(noise, "ppf"):
        return noise
    require_between("noise", noise, 0)
    return Gaussian(float(noise)) if noise else None


def expectation(
    function: Callable[[Array], Array],
    score: Array,
    noise: Noise | None,
    breaks: Sequence[Any] = (),
) -> Array:
    """Each agent's mean of `function(score + noise)`. The stretches between the scores at which it
    `breaks`, by a jump or a kink, are integrated one by one, since quadrature needs a smooth
    function."""
    if noise is None:
        return function(score)
    if not len(breaks):
        values = (function(score + luck) for luck in noise.ppf(_SHARES))
        return total(list(map(np.multiply, _MASSES, values)))
    mean: Any = 0.0
    below = np.sort([1 - noise.sf(at - score) for at in breaks], axis=0)
    for low, high in pairwise([0.0, *below, 1.0]):
        for share, mass in zip(_SHARES, _MASSES, strict=True):
            luck = noise.ppf(np.clip(low + (high - low) * share, 1e-16, 1 - 1e-16))
            mean = mean + (high - low) * mass * function(score + luck)
    return mean
