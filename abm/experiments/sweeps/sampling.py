"""Points that are spread over ranges, by a design to which more can be added later."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array, plain
from abm.errors import InputError, require_count, unknown
from abm.experiments.run import MAX_RUNS
from abm.experiments.sweeps.layout import SIZES

DESIGNS = ("sobol", "latin")
SAMPLES = 64
DIGITS = 6
"""A sampled value is rounded to so many digits of its range, so that it can be typed again."""


@dataclass(frozen=True)
class Range:
    """The values of a setting that a sweep samples, evenly from `low` to `high`.

    Args:
        low: The least.
        high: The most.
        log: Whether it is their logarithms that are even, as suits a step size or a cost.
        whole: Whether they are whole numbers, both ends included. Agents and periods always are.

    Example:
        ranges = {"max_ability": abm.Range(0.1, 10, log=True), "agents": abm.Range(100, 200)}
        abm.sweep("pricing", ranges=ranges, samples=2, learners="naive", oracle=False, workers=0)
    """

    low: float
    high: float
    log: bool = False
    whole: bool = False

    def __post_init__(self) -> None:
        ends, given = (self.low, self.high), f"got {self.low!r} to {self.high!r}"
        if not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
            raise InputError(f"A range's ends must be finite numbers; {given}.")
        if not self.low < self.high:
            raise InputError(f"A range goes from a lower number to a higher one; {given}.")
        if self.log and self.low <= 0:
            raise InputError(f"A range on a log scale must lie above zero; {given}.")
        if self.whole and any(end != round(end) for end in ends):
            raise InputError(f"A range of whole numbers needs whole ends; {given}.")

    def _at(self, shares: Array) -> list[float]:
        """The values that lie these `shares` of the way through it."""
        low, high = self.low, self.high + self.whole  # the last whole number gets its full share
        values = low * (high / low) ** shares if self.log else low + (high - low) * shares
        if self.whole:
            return [min(math.floor(value), int(self.high)) for value in values.tolist()]
        scales = np.minimum(values if self.log else np.inf, np.full(len(values), high - low))
        decimals = DIGITS - 1 - np.floor(np.log10(scales)).astype(int)
        return np.clip(list(map(round, values.tolist(), decimals.tolist())), low, high).tolist()


type Ranges = Mapping[str, Range | tuple[float, float]]


@dataclass(frozen=True)
class Sample:
    """A design over some ranges. Make one with `of`."""

    ranges: Mapping[str, Range]
    design: str
    sizes: tuple[int, ...]
    """The numbers of points that it has had, each time that it was extended, and has now."""

    @classmethod
    def of(cls, ranges: Ranges, samples: int, design: str) -> Self:
        """From what a user gave, checked."""
        if not (isinstance(ranges, Mapping) and ranges):
            raise InputError(f"Ranges are a dict from names to (low, high); got {ranges!r}.")
        if design not in DESIGNS:
            raise unknown("design", str(design), DESIGNS)
        require_count("samples", samples)
        if samples > MAX_RUNS:
            raise InputError(f"Results hold at most {MAX_RUNS:,} runs; got {samples:,} samples.")
        return cls({name: _range(name, it) for name, it in ranges.items()}, design, (int(samples),))

    def described(self) -> dict[str, Any]:
        """As the manifest has it."""
        return plain(asdict(self))

    def continuing(self, earlier: Mapping[str, Any] | None) -> Self:
        """The same sample, but beginning with the points of one that was `described` earlier."""
        now = self.described()
        if not earlier or any(earlier[name] != now[name] for name in ("ranges", "design")):
            return self
        smaller = [size for size in earlier["sizes"] if size < self.sizes[-1]]
        return replace(self, sizes=(*smaller, self.sizes[-1]))

    def columns(self, seed: int) -> dict[str, list[Any]]:
        """Each key's value at each point. The order in which ranges were given changes none."""
        from scipy.stats import qmc  # slow to import

        names, size = sorted(self.ranges), self.sizes[-1]
        if self.design == "sobol":  # a sequence, so a larger sample begins with a smaller one
            shares = qmc.Sobol(len(names), rng=seed).random_base2((size - 1).bit_length())[:size]
        else:
            shares = np.empty((0, len(names)))
            for size in self.sizes:
                shares = _grow_latin(shares, size, seed)
        return {name: it._at(shares[:, names.index(name)]) for name, it in self.ranges.items()}


def _range(name: str, given: Any) -> Range:
    try:
        if not isinstance(given, Range):
            if not (pd.api.types.is_list_like(given, allow_sets=False) and len(given) == 2):
                raise InputError(f"A range is (low, high) or an abm.Range; got {given!r}.")
            given = Range(*given)
        return replace(given, whole=True) if name in SIZES else given
    except InputError as error:
        raise InputError(f"'{name}': {error}") from None


def _grow_latin(shares: Array, size: int, seed: int) -> Array:
    """`shares` (points, keys), and more points up to `size`.

    Each axis is cut into `size` equal slices, and the new points go to empty ones. That keeps a
    Latin hypercube if `size` is a multiple of the points there were. It is done by doubling where
    possible, so a hypercube that is doubled later is the one that would be drawn at once.
    """
    from scipy.stats import qmc

    if size % (2 * max(len(shares), 1)) == 0 and size > 2 * len(shares):
        shares = _grow_latin(shares, size // 2, seed)
    random, more = np.random.default_rng([seed, size]), size - len(shares)
    within, which = np.modf(more * qmc.LatinHypercube(shares.shape[1], rng=random).random(more))
    slices = [
        random.permutation(np.setdiff1d(np.arange(size), (taken * size).astype(int)))[chosen]
        for taken, chosen in zip(shares.T, which.astype(int).T, strict=True)
    ]
    return np.vstack([shares, (np.transpose(slices) + within) / size])
