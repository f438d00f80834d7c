"""Allocations turn scores into treatments."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from abm.arrays import Array, for_kernel
from abm.blocks import BLOCK, each_block
from abm.compiling import compiled
from abm.errors import InputError
from abm.streams import Keyed

ROUNDING = 1e-12
"""The difference between two scores, relative to the size of scores, that rounding can explain."""


@dataclass(frozen=True)
class Direct:
    """The score is the treatment (a price, a prediction), kept from `low` to `high`."""

    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(f"Direct needs low < high; got {self.low} and {self.high}.")

    def treat(self, score: Array) -> Array:
        unbounded = self.low == -math.inf and self.high == math.inf
        return score if unbounded else score.clip(self.low, self.high)


@dataclass(frozen=True)
class Threshold:
    """Everyone whose score is at least `cutoff` is accepted."""

    cutoff: float = 0.0

    def treat(self, score: Array) -> Array:
        return np.asarray(score >= self.cutoff, dtype=float)


class Clearing(NamedTuple):
    """Who gets in: those above `cutoff`, and those at it whose ticket is at most `last_ticket`."""

    cutoff: float
    last_ticket: float
    lottery: int
    slack: float = 0.0
    """A standing this near the cutoff is at it, so that rounding never decides who gets in."""

    def admit(self, standing: Array, who: slice | Array) -> Array:
        """The treatments of the agents at the positions `who`."""
        if self.last_ticket == 1:
            return (standing >= self.cutoff).astype(float)
        positions = np.r_[who]
        first = int(positions.min())
        tickets = _tickets(self.lottery, first, int(positions.max()) + 1 - first)
        lucky = tickets[positions - first] <= self.last_ticket
        lead = standing - self.cutoff
        return ((lead > self.slack) | ((lead >= -self.slack) & lucky)).astype(float)


@dataclass(frozen=True)
class Capacity:
    """The best `seats` share of a batch gets in, to the nearest person. A lottery breaks ties."""

    seats: float

    def __post_init__(self) -> None:
        if not (isinstance(self.seats, Real) and 0 < self.seats < 1):
            raise InputError(f"seats is a share, strictly between 0 and 1; got {self.seats!r}.")

    def places(self, agents: int) -> int:
        places = math.floor(self.seats * agents + 0.5)
        if not 0 < places < agents:
            raise InputError(
                f"With seats={self.seats} and {agents} agents, {places} get in, so nobody"
                " competes. Use more agents."
            )
        return places

    def clear(self, standing: Array, lottery: int) -> Clearing:
        """`standing` is each score less that agent's own shift of the cutoff."""
        contenders, places = _contenders(standing, self.places(len(standing)))
        out = len(contenders) - places
        ranked = contenders.copy()
        ranked.partition(out)
        cutoff = float(ranked[out])
        slack = ROUNDING * (abs(cutoff) + float(np.abs(standing[:16]).max()))
        if ranked[:out].max(initial=-math.inf) < cutoff - slack:
            return Clearing(cutoff, 1.0, lottery)
        lead = standing - cutoff
        left = self.places(len(standing)) - np.count_nonzero(lead > slack)
        tickets = _tickets(lottery, 0, len(standing))[np.abs(lead) <= slack]
        return Clearing(cutoff, float(np.partition(tickets, left - 1)[left - 1]), lottery, slack)


type Allocation = Direct | Threshold | Capacity


def _contenders(standing: Array, places: int) -> tuple[Array, int]:
    """The standings near the cutoff, and the places left for them. A sample says where it lies, so
    that a large batch is sifted on threads and never copied."""
    if len(standing) > 2 * BLOCK:
        sample = np.sort(standing[:: len(standing) // 8192])
        rank = round(len(sample) * (1 - places / len(standing)))
        low, high = sample[max(rank - 250, 0)], sample[min(rank + 250, len(sample) - 1)]

        def sift(block: slice) -> tuple[int, Array]:
            near = np.empty(block.stop - block.start)
            above, count = _sift(near, for_kernel(standing[block]), low, high)
            return above, near[:count].copy()

        above, near = zip(*each_block(sift, len(standing)), strict=True)
        if 0 < places - sum(above) <= sum(map(len, near)):
            return np.concatenate(near), places - sum(above)
    return standing, places


@compiled(nogil=True)
def _sift(near: Array, standing: Array, low: float, high: float) -> tuple[int, int]:
    """How many stand above `high`, and how many from `low` to there: those are put in `near`."""
    above = count = 0
    for i in range(len(standing)):
        above += standing[i] > high
    for i in range(len(standing)):
        near[np.uintp(count)] = standing[i]
        count += (standing[i] >= low) & (standing[i] <= high)
    return above, count


def _tickets(lottery: int, start: int, agents: int) -> Array:
    return Keyed(lottery, start, agents).uniforms("ticket", 1)[0]
