"""What an agent's `draw` gets: named streams, and the distributions that they can follow.

Every distribution is a quantile function of uniforms, which lets the oracle feed the same `draw`
method with quasi-random points.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from abm._numerics.arrays import Array, column
from abm._numerics.covariance import square_root
from abm._numerics.quantiles import normal_quantile, tabulated
from abm._numerics.streams import Source
from abm.errors import InputError

_NUMBERS = (int, float)


class Random:
    """Named streams: `random.skill.normal()` draws one value for each agent in a block.

    Each name is independent of the others, so adding a field leaves the rest as they were.
    """

    def __init__(self, source: Source, purpose: str = "type") -> None:
        self._source, self._purpose = source, purpose

    def __getattr__(self, name: str) -> "Stream":
        if name.startswith("_"):
            raise AttributeError(name)
        stream = self.__dict__[name] = Stream(self._source, f"{self._purpose}.{name}")
        return stream


class Stream:
    """One named stream. Every call gives new values, with the agent axis last.

    A parameter is a number, a column with one value per agent, or a list with one per feature.
    `size` asks for that many features.
    """

    def __init__(self, source: Source, name: str) -> None:
        self._source, self._name, self._calls = source, name, 0

    def __call__(self, *_: object, **__: object) -> None:
        raise InputError("Name the stream before the distribution, as in `random.skill.normal()`.")

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: int | None = None) -> Array:
        if isinstance(low, _NUMBERS) and isinstance(high, _NUMBERS):
            _require(low <= high, "uniform needs low <= high")
            return self._draw(size, (), float(low), float(high - low))
        low = column(low)
        span = column(high) - low
        _require(span >= 0, "uniform needs low <= high")
        out = self._draw(size, (span,))
        out *= span
        out += low
        return out

    def normal(self, mean: Any = 0.0, sd: Any = 1.0, size: int | None = None) -> Array:
        mean, sd = column(mean), column(sd)
        _require(sd >= 0, "normal needs sd >= 0")
        uniforms = self._draw(size, (mean, sd))
        out = normal_quantile(uniforms, float(sd) if isinstance(sd, _NUMBERS) else 1.0)
        if not isinstance(sd, _NUMBERS):
            out *= sd
        if not (isinstance(mean, _NUMBERS) and mean == 0):
            out += mean
        return out

    def multivariate_normal(self, mean: Sequence[float], cov: Any) -> Array:
        """Correlated features, one for each `mean`. Their covariance `cov` may be singular."""
        return square_root(cov, len(mean)) @ self.normal(size=len(mean)) + column(list(mean))

    def lognormal(self, mean: Any = 0.0, sd: Any = 1.0, size: int | None = None) -> Array:
        """`mean` and `sd` are those of the logarithm."""
        logarithms = self.normal(mean, sd, size)
        return np.exp(logarithms, out=logarithms)

    def exponential(self, scale: Any = 1.0, size: int | None = None) -> Array:
        _require(column(scale) >= 0, "exponential needs scale >= 0")
        return -np.log(self._draw(size, (scale,))) * column(scale)

    def gamma(self, shape: Any, scale: Any = 1.0, size: int | None = None) -> Array:
        _require((column(shape) > 0) & (column(scale) >= 0), "gamma needs a positive shape, scale")
        return tabulated(special.gammaincinv, self._draw(size, (shape, scale)), shape) * column(
            scale
        )

    def beta(self, a: Any, b: Any, size: int | None = None) -> Array:
        _require((column(a) > 0) & (column(b) > 0), "beta needs positive a and b")
        return tabulated(special.betaincinv, self._draw(size, (a, b)), a, b)

    def bernoulli(self, chance: Any = 0.5, size: int | None = None) -> Array:
        _require((column(chance) >= 0) & (column(chance) <= 1), "a chance lies from 0 to 1")
        return self._draw(size, (chance,)) < column(chance)

    def integers(self, low: int, high: int, size: int | None = None) -> Array:
        """From `low` up to, but not including, `high`."""
        _require(low < high, "integers needs low < high")
        return low + self.uniform(0, high - low, size).astype(np.intp)

    def choice(self, options: Any, weights: Any = None, size: int | None = None) -> Array:
        values = np.asarray(options)
        if weights is None:
            if self._source.searches_tails and values.ndim == 1 and values.dtype.kind == "f":
                values = np.sort(values)
            return values[self.integers(0, len(values), size)]
        weights = np.asarray(weights, dtype=float)
        _require(len(weights) == len(values), "choice needs one weight for each option")
        _require((weights >= 0) & (weights.sum() > 0), "weights cannot be negative")
        if self._source.searches_tails:  # the same distribution, with the rarest options last
            order = np.argsort(-weights, kind="stable")
            values, weights = values[order], weights[order]
        edges = np.cumsum(weights)
        return values[np.searchsorted(edges, self.uniform(0, edges[-1], size))]

    def sample(self, distribution: Any, size: int | None = None) -> Array:
        """From anything with a `ppf`, such as `scipy.stats.t(3)`."""
        return distribution.ppf(self._draw(size, ()))

    def _draw(
        self, size: int | None, given: tuple[Any, ...], low: float = 0.0, span: float = 1.0
    ) -> Array:
        for value in given:
            axes = 2 if isinstance(value, (list, tuple)) else getattr(value, "ndim", 0)
            if axes == 2:
                size = size or len(value)
            elif axes == 1 and len(value) not in (1, self._source.agents):
                raise InputError(
                    f"random.{self._name.partition('.')[2]} was given an array of {len(value)}"
                    " values, which is read as one per agent. For one per feature, pass a list."
                )
        self._calls += 1
        out = self._source.uniforms(f"{self._name}.{self._calls}", size or 1, low, span)
        return out[0] if size is None else out


def _require(holds: Any, rule: str) -> None:
    if holds is False or (holds is not True and not holds.all()):
        raise InputError(f"A distribution's parameters are impossible: {rule}.")
