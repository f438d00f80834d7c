"""Keyed random streams.

A draw is a pure function of the run's key, a name, and an agent's period and position: SplitMix64
(Steele, Lea and Flood 2014) read at that place. So no result depends on the learner, block, thread
or worker, and any agent can be rebuilt. Every distribution is a quantile function of uniforms,
which lets the oracle feed the same `draw` method with quasi-random points.
"""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import njit
from scipy import special

from abm.arrays import Array, column
from abm.errors import InputError
from abm.quantiles import normal_quantile, tabulated

_NUMBERS = (int, float)
_PERIOD = 1 << 32
"""The places that a period takes in every stream."""


@functools.lru_cache(maxsize=4096, typed=True)
def key(*parts: int | str) -> int:
    """A 56-bit key that differs whenever any part does."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


def run_key(seed: int, replicate: int) -> int:
    return key(int(seed), int(replicate))


class Source(Protocol):
    """Where the uniforms for some agents come from."""

    @property
    def agents(self) -> int: ...

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        """A new (rows, agents) array, strictly between `low` and `low + span`."""


class Keyed(NamedTuple):
    """The source for `agents` places from `start`: the first so many, or those at `offsets`."""

    key: int
    start: int
    agents: int
    offsets: Array | None = None

    @classmethod
    def of(cls, key: int, period: int, block: slice, periods: int = 1) -> "Keyed":
        """For the positions `block` of a period, or of so many `periods` one after the other."""
        start, agents = period * _PERIOD + block.start, block.stop - block.start
        if periods == 1:
            return cls(key, start, agents)
        offsets = np.add.outer(np.arange(periods) * _PERIOD, np.arange(agents)).ravel()
        return cls(key, start, len(offsets), offsets)

    def among(self, rows: Array) -> "Keyed":
        """For some of these agents, who draw just what they would among the rest."""
        offsets = rows if self.offsets is None else self.offsets[rows]
        return Keyed(self.key, self.start, len(rows), offsets)

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        out = np.empty((rows, self.agents))
        _fill_uniform(out, self.key, key(name), self.start, self.offsets, low, span)
        return out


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
        low, high = column(low), column(high)
        span = high - low
        _require(span >= 0, "uniform needs low <= high")
        out = self._draw(size, (low, high))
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
        values, vectors = np.linalg.eigh(np.asarray(cov, dtype=float))
        _require(values >= -1e-12 * values[-1], "a covariance must be positive semi-definite")
        root = vectors * np.sqrt(values.clip(0))
        return root @ self.normal(size=len(mean)) + column(list(mean))

    def lognormal(self, mean: Any = 0.0, sd: Any = 1.0, size: int | None = None) -> Array:
        """`mean` and `sd` are those of the logarithm."""
        return np.exp(self.normal(mean, sd, size))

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
        if weights is None:
            return np.asarray(options)[self.integers(0, len(options), size)]
        _require(len(weights) == len(options), "choice needs one weight for each option")
        _require((np.asarray(weights) >= 0) & (np.sum(weights) > 0), "weights cannot be negative")
        edges = np.cumsum(weights, dtype=float)
        return np.asarray(options)[np.searchsorted(edges, self.uniform(0, edges[-1], size))]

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


@njit(inline="always")
def _split_mix(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@njit(cache=True, nogil=True)
def _fill_uniform(
    out: Array, key: int, name: int, start: int, offsets: Array | None, low: float, span: float
) -> None:
    golden = np.uint64(0x9E3779B97F4A7C15)
    stream = _split_mix(_split_mix(np.uint64(key) + golden) + np.uint64(name))
    for row in range(out.shape[0]):
        origin = _split_mix(stream + np.uint64(row) * golden) + np.uint64(start) * golden
        for i in range(out.shape[1]):
            place = np.uint64(i if offsets is None else offsets[i])
            bits = np.int64(_split_mix(origin + place * golden) >> np.uint64(12))
            out[row, i] = low + span * ((bits + 0.5) * 2.0**-52)
