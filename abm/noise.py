"""The noise that a planner adds to scores."""

from dataclasses import dataclass
from typing import Any, Protocol

from scipy.special import ndtr

from abm.arrays import Array
from abm.errors import require_between
from abm.quantiles import normal_quantile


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
