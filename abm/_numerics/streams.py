"""Keyed random streams.

A draw is a pure function of the run's key, a name, and an agent's period and position: SplitMix64
(Steele, Lea and Flood 2014) read at that place. So no result depends on the learner, block, thread
or worker, and any agent can be rebuilt.
"""

import functools
import hashlib
import math
from typing import NamedTuple, Protocol

import numpy as np
from numba import njit

from abm._numerics.arrays import TILE, Array
from abm._numerics.compiling import compiled

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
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

    @property
    def searches_tails(self) -> bool:
        """Whether it looks for rare agents at the ends of its uniforms, as the oracle's does."""

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        """A new (rows, agents) array, strictly between `low` and `low + span`."""

    def picks(self, name: str, rows: int, levels: tuple[int, ...]) -> Array:
        """A new (rows, agents) array of bytes, each one of at most 255 `levels`."""

    def following(self) -> "Source":
        """The source for the same agents on their way into the next period."""


class Places(Source, Protocol):
    """A source that can be cut up."""

    def among(self, rows: Array) -> "Places":
        """For some of these agents, who draw just what they would among the rest."""


class Keyed(NamedTuple):
    """The source for `agents` places from `start`: the first so many, or those at `offsets`."""

    key: int
    start: int
    agents: int
    offsets: Array | None = None

    @property
    def searches_tails(self) -> bool:
        return False

    @classmethod
    def of(cls, key: int, period: int, block: slice, periods: int = 1) -> "Keyed":
        """For the positions `block` of a period, or of so many `periods` one after the other."""
        start, agents = period * _PERIOD + block.start, block.stop - block.start
        if periods == 1:
            return cls(key, start, agents)
        return cls(key, start, periods * agents, _offsets(periods, agents))

    def following(self) -> "Keyed":
        return Keyed(self.key, self.start + _PERIOD, self.agents, self.offsets)

    def among(self, rows: Array) -> "Keyed":
        offsets = rows if self.offsets is None else self.offsets[rows]
        return Keyed(self.key, self.start, len(rows), offsets)

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        out = np.empty((rows, self.agents))
        _fill_uniform(out, self.key, key(name), self.start, self.offsets, low, span)
        return out

    def picks(self, name: str, rows: int, levels: tuple[int, ...]) -> Array:
        out = np.empty((rows, self.agents), np.int8)
        _fill_picks(out, self.key, key(name), self.start, self.offsets, _bytes(levels))
        out.setflags(write=False)
        return out


class SeveralKeyed(NamedTuple):
    """The same places, `each` so many from `start`, under one of the `keys` after another: all of
    those agents, or the ones at `rows`."""

    keys: Array
    start: int
    each: int
    rows: Array | None = None

    @property
    def searches_tails(self) -> bool:
        return False

    @property
    def agents(self) -> int:
        return len(self.keys) * self.each if self.rows is None else len(self.rows)

    @classmethod
    def of(cls, keys: Array, period: int, agents: int) -> "SeveralKeyed":
        return cls(keys, period * _PERIOD, agents)

    def following(self) -> "SeveralKeyed":
        return self._replace(start=self.start + _PERIOD)

    def among(self, rows: Array) -> "SeveralKeyed":
        return self._replace(rows=rows if self.rows is None else self.rows[rows])

    def apart(self) -> list[Keyed]:
        """For all the agents of each key."""
        return [Keyed(key, self.start, self.each) for key in self.keys.tolist()]

    def chosen(self, everybody: Array) -> Array:
        """These agents' columns, out of those of `everybody`."""
        return everybody if self.rows is None else everybody.take(self.rows, axis=1)

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        out = np.empty((len(self.keys), rows, self.each))
        _fill_uniform_of_each(out, self.keys, key(name), self.start, low, span)
        return self.chosen(out.swapaxes(0, 1).reshape(rows, -1))

    def picks(self, name: str, rows: int, levels: tuple[int, ...]) -> Array:
        return self.chosen(np.hstack([each.picks(name, rows, levels) for each in self.apart()]))


@functools.lru_cache(maxsize=2)
def _offsets(periods: int, agents: int) -> Array:
    return np.add.outer(np.arange(periods) * _PERIOD, np.arange(agents)).ravel()


@functools.cache
def _bytes(levels: tuple[int, ...]) -> Array:
    return np.array(levels, np.int8)


@njit(forceinline=True)
def _split_mix(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@njit(forceinline=True)
def _origin(key: int, name: int, row: int, start: int) -> np.uint64:
    stream = _split_mix(_split_mix(np.uint64(key) + _GOLDEN) + np.uint64(name))
    return _split_mix(stream + np.uint64(row) * _GOLDEN) + np.uint64(start) * _GOLDEN


@njit(forceinline=True)
def _bits(origin: np.uint64, offsets: Array | None, i: int) -> np.int64:
    """The 52 random bits of agent i."""
    place = np.uint64(i if offsets is None else offsets[np.uint64(i)])
    return np.int64(_split_mix(origin + place * _GOLDEN) >> np.uint64(12))


@compiled(nogil=True)
def _fill_uniform(
    out: Array, key: int, name: int, start: int, offsets: Array | None, low: float, span: float
) -> None:
    for row in range(len(out)):
        origin = _origin(key, name, row, start)
        for i in range(out.shape[1]):
            out[row, i] = low + span * ((_bits(origin, offsets, i) + 0.5) * 2.0**-52)


@compiled(nogil=True)
def _fill_uniform_of_each(
    out: Array, keys: Array, name: int, start: int, low: float, span: float
) -> None:
    for k in range(len(keys)):
        _fill_uniform(out[k], keys[k], name, start, None, low, span)


@compiled(nogil=True)
def _fill_picks(
    out: Array, key: int, name: int, start: int, offsets: Array | None, levels: Array
) -> None:
    """Successive digits of one uniform serve several rows, while 30 bits are left over."""
    base, left = len(levels), np.empty(TILE, np.int64)
    share = int(22 / math.log2(max(base, 2)))
    for first in range(0, out.shape[1], TILE):
        for row in range(len(out)):
            picks = out[row, first : first + TILE]
            if row % share == 0:
                origin = _origin(key, name, row, start)
                for i in range(len(picks)):
                    left[i] = _bits(origin, offsets, first + i)
            for i in range(len(picks)):
                left[i] = (left[i] & (2**52 - 1)) * base
            # Comparing with each edge at which the level changes vectorises, as a lookup does not.
            picks[:] = levels[0]
            for edge in range(1, base):
                level = levels[edge]
                for i in range(len(picks) if level != levels[edge - 1] else 0):
                    picks[i] = level if left[i] >= edge << 52 else picks[i]
