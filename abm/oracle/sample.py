"""The agents on whom the oracle takes its means, and the error that comes of their being few.

A figure comes from one large quasi-random sample. Its standard error has two parts:

- that of the mean of 16 independent samples, each a sixteenth as large. The points of one large
  sample are spread more evenly than theirs, so this errs on the safe side;
- what lies too far out for any of them to meet, which a pilot that reaches into the tails measures.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.oracle.importance import FARTHEST, Densities, Density, Draw, wide
from abm.oracle.mean_field import MeanField, table_rows
from abm.scenario.scenario import Scenario

SMALL, LARGE = 1 << 12, 1 << 16
"""The usual sizes of mean field: for a search or a long path, and for a final figure."""
REPLICATES = LARGE // SMALL
MOST_AGENTS, MOST_DRAWS = 1 << 20, 1 << 25
"""A sample grows no further than to so many agents, or so many random numbers in all."""
PILOT, ROUNDS = 1 << 13, 4
"""The size of a pilot, and how many pilots it takes to adapt a sample."""
REACHES = (FARTHEST, 6.0, 5.0, 4.5)
"""The normal scores out to which a pilot tries to go. A model may not be defined that far: a cost
that is normal turns negative."""
STRETCH = 0.5
"""In normal scores. What a tail's last two stretches add to a mean says what lies past them."""
FEW = 4
"""So few of a sample's most extreme agents are no guide to how common such agents are."""
FLOOR = 1e-6
"""Errors are judged against at least this share of what is at stake for a usual agent whom a rule
reaches. Otherwise a rule that reaches one agent in a trillion would count as unresolved."""
PRECISE, RESOLVED = 1e-3, 0.03
"""Standard errors as shares of an agent's mean absolute worth: the one that the oracle works for,
and the largest with which it gives a figure."""


class Estimate(NamedTuple):
    """A rule's objective, at its steady state."""

    value: float
    se: float
    beyond: float
    """The part of `se` that is due to the tails beyond the sample."""
    magnitude: float
    """The mean absolute worth of an agent, against which the error is judged."""
    dispersion: float
    """The mean absolute deviation of worth: the same, but blind to a constant in the objective."""
    replicates: Array
    """The objective on each of the small samples."""
    statistics: dict[str, float]
    statistics_se: dict[str, float]

    @property
    def precise(self) -> bool:
        return self.resolved and self.se <= PRECISE * self.magnitude

    @property
    def resolved(self) -> bool:
        """If not, the figure is not worth printing, and the mean may not even exist."""
        tails_end = self.beyond <= RESOLVED * self.dispersion + 1e-12 * self.magnitude  # rounding
        return tails_end and self.se <= RESOLVED * self.magnitude


class Sample:
    """Mean fields of one design: `size` agents, concentrated as each group's `densities` say, and
    with a past as long as the `horizon`."""

    def __init__(
        self,
        world: Scenario,
        size: int = LARGE,
        densities: Sequence[Densities] = (),
        horizon: int = 0,
    ) -> None:
        self.world, self.size, self.densities, self.horizon = world, size, densities, horizon
        self._fields: dict[tuple[int, bool, int, int], MeanField] = {}
        self._last_pilot: tuple[list[dict[Draw, float]], MeanField] | None = None

    def field(
        self, size: int, perturbed: bool = False, scramble: int = 0, most_rows: int = 0
    ) -> MeanField:
        """A field whose search for a cutoff starts afresh. It takes `MeanField`'s arguments."""
        kind = size, perturbed, scramble, most_rows
        if kind not in self._fields:
            self._fields[kind] = MeanField(
                self.world, size, perturbed, scramble, self.densities, most_rows, self.horizon
            )
        return self._fields[kind].afresh()

    def large(self) -> MeanField:
        return self.field(self.size)

    def final(self) -> MeanField:
        """The one on which a search ends. Runs on a network are too dear for a large one."""
        return self.small() if self.world.declared.networks else self.large()

    def small(self, perturbed: bool = False, scramble: int = 0) -> MeanField:
        return self.field(self.size // REPLICATES, perturbed, scramble)

    @property
    def exact(self) -> bool:
        """Whether the large field is a sum over everybody."""
        return not any(self.large().draws)

    def replicate(self, offers: Sequence[Offer], near: MeanField | None = None) -> Array:
        """Each offer's objective on independent small fields: (replicates, offers). The search for
        a cutoff starts where that of the field `near` ended."""
        fields = (field.afresh(near) for field in self._replicates)
        return np.array(
            [[field.steady_state(offer).objective for offer in offers] for field in fields]
        )

    def error(self, replicates: Array) -> Array:
        """The standard error on the large field of whatever was computed on each replicate."""
        parts = zip(self._replicates[0].parts, self.large().parts, strict=True)
        share = max(len(few) / len(many) for (_, few), (_, many) in parts)
        return np.std(replicates, axis=0, ddof=1) * math.sqrt(0.0 if self.exact else share)

    def estimate(self, params: Array, near: MeanField | None = None) -> Estimate:
        """A rule's objective on the large field, with its error."""
        large, offer = self.large().afresh(near), Offer(params)
        tally, met = large.steady_worths(params)
        pilot, (worths,) = self._pilot([(params, tally.statistics)])
        deviations = np.abs(worths - _median(worths, pilot.weights))
        magnitude, dispersion = (float(pilot.weights @ it) for it in (np.abs(worths), deviations))
        if min(magnitude, dispersion) < FLOOR * deviations.max():
            stakes = deviations > 0
            least = FLOOR * _median(deviations[stakes], pilot.weights[stakes])
            magnitude, dispersion = max(magnitude, least), max(dispersion, least)
        statistics = large.named(tally)
        if self.exact:
            same, errors = np.full(REPLICATES, tally.objective), dict.fromkeys(statistics, 0.0)
            sizes = magnitude, dispersion
            return Estimate(tally.objective, 0.0, 0.0, *sizes, same, statistics, errors)
        tallies = [field.afresh(large).steady_state(offer) for field in self._replicates]
        replicates = np.array([each.objective for each in tallies])
        others = np.array([list(large.named(each).values()) for each in tallies])
        errors = dict(zip(statistics, self.error(others).tolist(), strict=True))
        beyond = math.hypot(_unmet(pilot, worths, met), self._past_reach(pilot, worths))
        rows_left_out = 0.0
        if self._rows > self.size:
            everyone = self.field(self.size, most_rows=self._rows).afresh(large)
            rows_left_out = everyone.steady_state(offer).objective - tally.objective
        se = math.hypot(self.error(replicates), beyond, rows_left_out)
        return Estimate(
            tally.objective, se, beyond, magnitude, dispersion, replicates, statistics, errors
        )

    def adapted(self, rules: Sequence[Array]) -> "Sample":
        """A sample as large, concentrated where the first rule's objective varies, and where the
        other rules' differ from it. If nothing varies, it reaches into every tail."""
        small, sample = self.small(), self
        played = [(params, small.steady_state(Offer(params)).statistics) for params in rules]
        for _ in range(ROUNDS):
            pilot, worths = sample._pilot(played)
            contrasts = np.vstack([worths[:1], worths[1:] - worths[0]])
            contrasts -= (contrasts @ pilot.weights)[:, None]
            sizes = np.abs(contrasts) @ pilot.weights
            if not sizes.any():
                return self.design(self.size, [each.densities for each in pilot.sources])
            squares = ((contrasts[sizes > 0] / sizes[sizes > 0, None]) ** 2).sum(axis=0)
            sample = self.design(self.size, _densities(pilot, squares))
        return sample

    def design(self, size: int = 0, densities: Sequence[Densities] | None = None) -> "Sample":
        """The same sample or one of another `size` or other `densities`, without the memory that
        its fields take until they are asked for."""
        densities = self.densities if densities is None else densities
        return Sample(self.world, size or self.size, densities, self.horizon)

    def larger(self) -> "Sample | None":
        """Four times the agents, unless that is too many. A table can always be taken whole."""
        size = 4 * self.size
        most = MOST_AGENTS // 4 if self.horizon else MOST_AGENTS  # a past takes many periods
        fits = size <= most and size * max(map(len, self.large().draws)) <= MOST_DRAWS
        return self.design(size) if fits or self._rows > self.size else None

    @cached_property
    def _rows(self) -> int:
        """The size from which a field holds every row of every table."""
        groups = self.world.population.groups
        return max(map(table_rows, groups)) << (len(groups) - 1).bit_length()

    @cached_property
    def _replicates(self) -> list[MeanField]:
        """They hold a table whole if the large field does, or its error would be overstated."""
        size = self.size // REPLICATES
        return [self.field(size, False, 1 + k, self.size) for k in range(REPLICATES)]

    def _pilot(self, played: Sequence[tuple[Array, Sequence[float]]]) -> tuple[MeanField, Array]:
        """A field that reaches as far into each tail as the model allows, and each agent's worth
        on it under each (rule, statistics): (rules, agents)."""

        def attempt(reaches: list[dict[Draw, float]]) -> tuple[MeanField, Array] | None:
            try:
                field = self._pilot_field(reaches)
                return field, np.array([field.worths(*each) for each in played])
            except Exception:  # whatever a user's code makes of an agent whom no run will meet
                return None

        large = self.large()
        if not self.exact:
            if found := attempt([dict.fromkeys(draws, FARTHEST) for draws in large.draws]):
                return found
            reaches: list[dict[Draw, float]] = [{} for _ in large.draws]
            for own, draws in zip(reaches, large.draws, strict=True):
                for draw in draws:
                    for own[draw] in REACHES:
                        if further := attempt(reaches):
                            found = further
                            break
                    else:
                        del own[draw]
            if found:
                return found
        return large, np.array([large.worths(*each) for each in played])

    def _pilot_field(self, reaches: list[dict[Draw, float]]) -> MeanField:
        """With this sample's densities, and wide ones for the draws that have none."""
        if not (self._last_pilot and self._last_pilot[0] == reaches):
            own = self.densities or [{}] * len(reaches)
            densities = [{**wide(far), **kept} for far, kept in zip(reaches, own, strict=True)]
            field = MeanField(
                self.world, PILOT, False, REPLICATES + 1, densities, self.size, self.horizon
            )
            self._last_pilot = [dict(far) for far in reaches], field
        return self._last_pilot[1]

    def _past_reach(self, pilot: MeanField, worths: Array) -> float:
        """How much would be added to the mean, or taken from it, by the tails past the reach of
        this sample's densities, if they go on thinning out as they do at their ends."""
        excess, tails = _by_group(pilot, pilot.weights * (worths - pilot.weights @ worths)), []
        for densities, source, own in zip(self.densities, pilot.sources, excess, strict=False):
            for draw in densities.keys() & source.draws.keys():
                stretches = ndtri(source.draws[draw][0]) / STRETCH
                end = densities[draw].reach / STRETCH
                for outward in (stretches, -stretches):
                    last = abs(own[outward > end - 1].sum())
                    before = abs(own[(outward > end - 2) & (outward <= end - 1)].sum())
                    ratio = min(last / before, 0.9) if before else 0.9
                    tails.append(last * ratio / (1 - ratio))
        return math.hypot(*sorted(tails))


def _unmet(pilot: MeanField, worths: Array, met: Array) -> float:
    """How much is added to the mean, or taken from it, by the pilot's agents whose worth lies
    outside the range that a sample `met`."""
    few = min(FEW, len(met) // 256)
    low, high = (np.partition(met, rank)[rank] for rank in (few, -1 - few))
    return float(pilot.weights @ np.abs(worths - worths.clip(low, high)))


def _densities(pilot: MeanField, squares: Array) -> list[Densities]:
    """One round of VEGAS, for a function with these squares at the pilot's agents."""
    found: list[Densities] = []
    for source, own in zip(
        pilot.sources, _by_group(pilot, squares * pilot.weights**2), strict=True
    ):
        adapted: dict[Draw, Density] = {}
        for draw, (uniforms, weights) in source.draws.items():
            density = source.densities.get(draw)
            if density and (better := density.adapted(uniforms, own / weights**2)):
                adapted[draw] = better
        found.append(adapted)
    return found


def _by_group(field: MeanField, values: Array) -> list[Array]:
    return np.split(values, np.cumsum([len(weights) for _, weights in field.parts])[:-1])


def _median(values: Array, weights: Array) -> float:
    """Several times as fast as `np.quantile`, whose sort is stable."""
    order = values.argsort()
    below = weights[order].cumsum()
    return float(values[order[below.searchsorted(below[-1] / 2)]])
