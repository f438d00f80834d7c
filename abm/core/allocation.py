"""Allocations turn scores into treatments.

An allocation does three things: it *clears* everybody's scores into public numbers, if it needs
any; it *treats* each agent by their score and those numbers; and it tells an agent what to
*expect*. The third follows from the other two. The rest of the engine asks these, and never which
class it has.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from abm._numerics.arrays import Array, same_for_all
from abm._numerics.kinks import find_kinks
from abm.core.clearing import Clearing, Scores, WeightedScores, places
from abm.core.noise import Gaussian, Noise, expectation
from abm.errors import InputError, RunError

_DISTANCES = np.geomspace(1e-9, 1e12, 64)
"""From a cutoff, at which to look whether the treatment stays the same."""
_SCORES = np.sinh(np.linspace(-24.1, 24, 4001))
"""Between which to look for kinks: 1.2% apart, up to about ten billion on both sides."""


class Allocation:
    """The base class of every allocation. Define `treat`; and `statistics` and `clear`, if one
    agent's treatment depends on the others' scores.

    Example:
        class Awards(abm.Allocation):
            statistics = ("silver", "gold")

            def clear(self, scores):
                return scores.top(0.3), scores.top(0.1)

            def treat(self, score, silver, gold):
                return np.where(score >= gold, 1.0, 0.5 * (score >= silver))
    """

    statistics: ClassVar[tuple[str, ...]] = ()
    """The names of the public numbers that `clear` returns. Agents expect the last period's."""

    def clear(self, scores: Scores) -> float | Sequence[float]:
        """One number for each of `statistics`, from everybody's `scores`."""
        raise InputError(f"{type(self).__name__} has statistics, so it needs clear(self, scores).")

    def treat(self, score: Array, *statistics: Any) -> Array:
        """Each agent's treatment, from their `score` with its noise, and the `statistics`."""
        raise InputError(f"{type(self).__name__} needs a method treat(self, score).")

    def cutoffs(self, *statistics: Any) -> Sequence[Any]:
        """The scores from which the treatment jumps, lowest first, given the `statistics`.

        By default they are those of the statistics at which `treat` jumps. Define this if it jumps
        anywhere else, so that agents can aim there.

        Example:
            def cutoffs(self):
                return [50, 70]  # a pass, and a distinction
        """
        return [statistics[place] for place in self.cutoff_places]

    def kinks(self, *statistics: Any) -> Sequence[Any]:
        """The scores at which the treatment's slope changes, given the `statistics`.

        Expectations over noise need them. By default they are those found at a fixed score, or
        at a fixed distance from a statistic. A scenario with noise and any other is refused.

        Example:
            def kinks(self):
                return [0.0]  # for the treatment np.maximum(score, 0)
        """
        return [at if place is None else statistics[place] + at for place, at in self._found_kinks]

    def check_size(self, agents: int) -> None:
        """Refuse, before a run, a number of `agents` with which this allocation cannot work.

        Example:
            def check_size(self, agents):
                if agents < 10:
                    raise abm.InputError("A top tenth needs at least ten agents.")
        """

    # All that follows is worked out from the methods above.

    @cached_property
    def competitive(self) -> bool:
        """Whether an agent's treatment depends on the others' scores."""
        return bool(self.statistics)

    @cached_property
    def levels(self) -> tuple[float, ...] | None:
        """The treatment below the lowest cutoff and from each cutoff on, if there are no others.

        They are (0, 1) where agents are rejected or accepted. None if the treatment has a slope.
        """
        found = {self._levels_at(statistics) for statistics in self._examples}
        return found.pop() if len(found) == 1 else None

    @cached_property
    def binary(self) -> bool:
        """Whether there are two treatments, with one cutoff between them."""
        return len(self.levels or ()) == 2

    @property
    def identity_range(self) -> tuple[float, float] | None:
        """(low, high), if the treatment is the score kept within them. Closed forms rest on it."""
        return None

    @property
    def capacity(self) -> float | None:
        """The share of agents who get in, if the only statistic is the cutoff that admits just so
        many. Sahoo and Wager's gradient and theory rest on it."""
        return None

    @cached_property
    def placeholders(self) -> tuple[float, ...]:
        """Statistics with which agents can be played before any scores have been cleared."""
        return (0.0,) if self.capacity else self._examples[0]

    def cleared(self, scores: Scores) -> Clearing:
        """What `clear` makes of `scores`, checked, with the boundaries that it found."""
        if not self.competitive:
            return Clearing()
        found: Any = self.clear(scores)
        values = (found,) if type(found) is float else tuple(np.ravel(found).tolist())
        if len(values) != len(self.statistics) or not {*map(type, values)} <= {float, int}:
            raise InputError(
                f"{type(self).__name__}.clear must return a number for each of"
                f" {', '.join(self.statistics)}; got {found!r}."
            )
        if not all(map(math.isfinite, values)):
            raise RunError(f"{type(self).__name__}.clear gave {values}, which is not finite.")
        return Clearing(tuple(map(float, values)), tuple(scores.boundaries), scores.lottery)

    def assign(self, score: Array, statistics: Sequence[Any] = ()) -> Array:
        """What `treat` gives for `score` and the `statistics`, checked, as a float for each
        agent."""
        treatment = np.asarray(self.treat(score, *statistics), dtype=float)
        if treatment.shape != getattr(score, "shape", ()):
            raise InputError(f"{type(self).__name__}.treat must give one number for each score.")
        return treatment

    def lowest_cutoff(self, statistics: Sequence[Any] = ()) -> Any:
        """The first of `cutoffs` under these `statistics`, or None if there is none."""
        cutoffs = self.cutoffs(*statistics)
        return cutoffs[0] if len(cutoffs) else None

    def moved_cutoffs(self, statistics: Sequence[Any], lowest: Any = None) -> Sequence[Any]:
        """The `cutoffs` under these `statistics`, all moved alike so that the first is at `lowest`,
        if that is given."""
        if lowest is not None and self.binary:
            return [lowest]
        cutoffs = self.cutoffs(*statistics)
        if lowest is None or not len(cutoffs):
            return cutoffs
        return [lowest, *(cutoff + (lowest - cutoffs[0]) for cutoff in cutoffs[1:])]

    def expect(
        self,
        value: Callable[[Array], Array],
        score: Array,
        noise: Noise | None = None,
        statistics: Sequence[Any] = (),
        cutoff: Any = None,
    ) -> Array:
        """Each agent's expected `value` of their treatment, before `noise` is added to `score`.

        `statistics` are as the agent believes them to be. So is the lowest `cutoff`, if it is
        given.
        """
        if noise is None and cutoff is None and self.levels is None:
            return value(self.assign(score, statistics))
        cutoffs = self.moved_cutoffs(statistics, cutoff)
        if self.levels is None:
            shift = cutoffs[0] - self.lowest_cutoff(statistics) if len(cutoffs) else None

            def worth(noisy: Array) -> Array:
                return value(self.assign(noisy if shift is None else noisy - shift, statistics))

            kinks = [k if shift is None else k + shift for k in self.kinks(*statistics)]
            return expectation(worth, score, noise, breaks=[*cutoffs, *kinks])
        return self.mix(value, [chance(score, each, noise) for each in cutoffs])

    def mix(self, value: Callable[[Array], Array], reached: Sequence[Array]) -> Array:
        """The mean `value` of the `levels`, for agents whose chance of each cutoff is `reached`."""
        assert self.levels is not None
        values = [
            np.asarray(value(same_for_all(w, np.shape(reached[0]))), float) for w in self.levels
        ]
        total = values[0]
        for reaches, (below, above) in zip(reached, pairwise(values), strict=True):
            total = total + reaches * (above - below)
        return total

    def __repr__(self) -> str:
        derived = {name for name, it in vars(Allocation).items() if isinstance(it, cached_property)}
        own = (f"{name}={value!r}" for name, value in vars(self).items() if name not in derived)
        return f"{type(self).__name__}({', '.join(own)})"

    @cached_property
    def _examples(self) -> list[tuple[float, ...]]:
        """The statistics of two made-up populations, at which to see how `treat` behaves."""
        spreads = (1.0, 2.0) if self.competitive else (1.0,)
        populations = (
            WeightedScores(np.array([10 * sd]), np.ones(1), Gaussian(sd)) for sd in spreads
        )
        return [self.cleared(scores).statistics for scores in populations]

    @cached_property
    def cutoff_places(self) -> list[int]:
        """The places in `statistics` of those at which the treatment jumps, lowest first."""
        statistics = self._examples[0]

        def jumps(at: float) -> bool:
            near = np.array([at - 1, np.nextafter(at, -np.inf), np.nextafter(at, np.inf), at + 1])
            with np.errstate(all="ignore"):
                treatments = self.assign(near, statistics)
                return bool(abs(treatments[2] - treatments[1]) > 1e-9 * np.ptp(treatments))

        return [int(k) for k in np.argsort(statistics, kind="stable") if jumps(statistics[k])]

    @cached_property
    def _found_kinks(self) -> list[tuple[int | None, float]]:
        """For each kink, the place of the statistic that it moves with, if any, and its distance
        from that or from zero."""
        if self.levels is not None:
            return []
        one, other = self._examples[0], self._examples[-1]
        kinks, others = (
            find_kinks(partial(self.assign, statistics=s), _SCORES) for s in (one, other)
        )
        found: list[tuple[int | None, float]] = []
        for kink in kinks.tolist():
            anchors = [(None, 0.0, 0.0), *zip(range(len(one)), one, other, strict=True)]
            for place, here, there in anchors:
                if np.isclose(others - there, kink - here, rtol=1e-7, atol=1e-7).any():
                    found.append((place, kink - here))
                    break
        return found

    def _levels_at(self, statistics: tuple[float, ...]) -> tuple[float, ...] | None:
        if not (cutoffs := list(self.cutoffs(*statistics))):
            return None
        between = (np.linspace(low, high, 64, endpoint=False) for low, high in pairwise(cutoffs))
        scale = max(1.0, *map(abs, cutoffs))
        stretches = [cutoffs[0] - scale * _DISTANCES, *between, cutoffs[-1] + scale * _DISTANCES]
        with np.errstate(all="ignore"):
            treatments = [self.assign(scores, statistics) for scores in stretches]
        if not all((each == each[0]).all() for each in treatments):
            return None
        return tuple(float(each[0]) for each in treatments)


def chance(score: Array, cutoff: Any, noise: Noise | None) -> Array:
    """The chance that `score` reaches `cutoff`, once `noise` is added to it."""
    return np.asarray(score >= cutoff, dtype=float) if noise is None else noise.sf(cutoff - score)


@dataclass(frozen=True)
class Direct(Allocation):
    """The score is the treatment, as a price or a prediction is.

    Args:
        low: The least treatment. A lower score is raised to it.
        high: The greatest treatment.

    Example:
        abm.Direct(low=0)  # no price is negative
    """

    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(f"Direct needs low < high; got {self.low} and {self.high}.")

    def treat(self, score: Array) -> Array:
        """`score`, kept from `low` to `high`."""
        unbounded = self.low == -math.inf and self.high == math.inf
        return score if unbounded else score.clip(self.low, self.high)

    def kinks(self, *statistics: Any) -> Sequence[float]:
        if self.identity_range is None:
            return super().kinks()
        return [edge for edge in (self.low, self.high) if math.isfinite(edge)]

    @property
    def identity_range(self) -> tuple[float, float] | None:
        return (self.low, self.high) if type(self).treat is Direct.treat else None


@dataclass(frozen=True)
class Threshold(Allocation):
    """Everybody whose score is high enough is accepted (1), and the rest are rejected (0).

    Args:
        cutoff: The least score that is accepted.

    Example:
        abm.Threshold(0.5)
    """

    cutoff: float = 0.0

    def treat(self, score: Array) -> Array:
        """1 for each `score` from the cutoff on, and 0 below it."""
        return np.asarray(score >= self.cutoff, dtype=float)

    def cutoffs(self, *statistics: Any) -> Sequence[float]:
        return [self.cutoff]


@dataclass(frozen=True)
class Capacity(Allocation):
    """The best of each batch are accepted (1), and the rest rejected (0). A lottery breaks ties.

    Args:
        seats: The share who get in, to the nearest person.

    Example:
        abm.Capacity(0.3)
    """

    seats: float
    statistics = ("cutoff",)

    def __post_init__(self) -> None:
        if not (isinstance(self.seats, Real) and 0 < self.seats < 1):
            raise InputError(f"seats is a share, strictly between 0 and 1; got {self.seats!r}.")

    def clear(self, scores: Scores) -> float:
        """The cutoff at which `scores` just fill the seats."""
        return scores.top(self.seats)

    def treat(self, score: Array, cutoff: Any) -> Array:
        """1 for each `score` from the `cutoff` on, and 0 below it."""
        return np.asarray(score >= cutoff, dtype=float)

    def check_size(self, agents: int) -> None:
        places(self.seats, agents)

    @property
    def capacity(self) -> float | None:
        own = type(self).clear is Capacity.clear and type(self).cutoffs is Capacity.cutoffs
        return self.seats if own and self.binary else None
