"""Simulated twins of the data's rows: people of the scenario, who get the rows' own offers.

They go through the engine's own periods. Their random numbers are keyed, so under any settings
they are the same people, and the moments change only by what the settings do.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abm._numerics.arrays import Array, positions
from abm._numerics.streams import Keyed, Source, key
from abm.core.batch import Batch
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.experiments.calibrate.rows import OPTED_OUT, TREATMENT, Columns, Rows
from abm.oracle.mean_field import MeanField
from abm.scenario.scenario import Scenario
from abm.simulation.responses import PeriodContext
from abm.simulation.timeline import Timeline

REPEAT_SIZE = 1_000
"""The most people in each of the repeated waves that show how much a wave varies."""
FIELD_AGENTS = (1 << 10, 1 << 16)
"""The least and the most agents on whom a wave's steady state is found."""
_PERIOD_STRIDE = Keyed.of(0, 1, slice(0, 0)).start
"""How far apart two periods lie in a stream."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordedOffer(Offer):
    """Offers that were really made. An agent's draw is the number of the row whose offer it gets,
    and the agents of a period go through the rows in turn."""

    own_rules: Array
    own_shifts: Array

    def draw(self, source: Source) -> Array:
        assert isinstance(source, Keyed)
        offsets = positions(slice(0, source.agents) if source.offsets is None else source.offsets)
        return (offsets + source.start % _PERIOD_STRIDE)[None] % len(self.own_shifts)

    def rules(self, draws: Array, policy: Policy) -> Array:
        return self.own_rules[:, :1] if self._alike else self.own_rules.take(draws[0], axis=1)

    def shifts(self, draws: Array) -> Array | float:
        return self.own_shifts[draws[0]] if self.own_shifts.any() else 0.0

    @cached_property
    def _alike(self) -> bool:
        return not np.ptp(self.own_rules, axis=1).any()


class SampledOffer(RecordedOffer):
    """The same for a mean field, whose agents have no positions and take a row at random."""

    def draw(self, source: Source) -> Array:
        return source.uniforms("row", 1, 0, len(self.own_shifts)).astype(np.intp)


class SteadyTimeline(Timeline):
    """A timeline whose agents have always seen these statistics, and not an honest batch's."""

    def __init__(
        self, steady: tuple[float, ...], world: Scenario, agents: int, stream: int, opening: Offer
    ) -> None:
        self._steady = steady
        super().__init__(world, agents, stream, opening=opening)

    def _see_honest_statistics(self) -> None:
        self.expected = self._steady


@dataclass(frozen=True, eq=False)
class Twins:
    """So many `copies` of each of the `rows`. A wave's published rule is the mean of its offers.
    Before a wave that follows no other, that rule had always stood, and agents who return have
    lived under it for `past` periods."""

    rows: Rows
    copies: int
    seed: int
    past: int = 0

    def play(self, world: Scenario) -> Columns:
        """What would be seen of them, with one copy of all the rows after another."""
        found: list[Columns] = []
        # Waves are played as one where nothing but a person's own offer affects them.
        apart = people_interact(world) or has_memory(world)
        for number, offer in enumerate(self._offers if apart else [self._offer_to_all]):
            agents, stream = self.copies * len(offer.own_shifts), key("twins", self.seed, number)
            before = self._before(world, number)
            timeline = self._timeline(world, before, offer, agents, stream)
            found.append(self._seen(world, self._next_batch(timeline, before, offer)))
        if len(found) == 1:
            return found[0]
        return {
            name: np.hstack([each[name].reshape(self.copies, -1) for each in found]).ravel()
            for name in found[0]
        }

    def others(self, world: Scenario, number: int, count: int) -> Iterator[tuple[Array, Columns]]:
        """So many periods like the wave `number`, with other people, and the places of the rows
        whose offers they got. People expect the statistics of the period before, as in a run."""
        wave, whole = self.rows.by_wave[number], self._offers[number]
        agents, stream = min(REPEAT_SIZE, len(whole.own_shifts)), key("others", self.seed, number)
        random, before = np.random.default_rng(stream), self._before(world, number)
        timeline = self._timeline(world, before, whole, agents, stream)
        for _ in range(count):
            at = random.integers(wave.start, wave.stop, agents)
            offer = replace(
                whole, own_rules=self.rows.rules[:, at], own_shifts=self.rows.shifts[at]
            )
            yield at, self._seen(world, self._next_batch(timeline, before, offer))

    @cached_property
    def _offers(self) -> list[RecordedOffer]:
        return list(map(self._offer, self.rows.by_wave))

    @cached_property
    def _offer_to_all(self) -> RecordedOffer:
        return self._offer(slice(None))

    def _offer(self, wave: slice) -> RecordedOffer:
        rows, announced = self.rows, self.rows.announced[wave]
        return RecordedOffer(
            rows.rules[:, wave].mean(axis=1),
            cutoff=None if np.isnan(announced).all() else float(np.nanmean(announced)),
            own_rules=rows.rules[:, wave],
            own_shifts=rows.shifts[wave],
        )

    def _before(self, world: Scenario, number: int) -> list[Offer]:
        """What was published in the periods before a wave, as far as it matters."""
        if not has_memory(world):
            return []
        first = number
        while first and self.rows.follows[self.rows.by_wave[first].start]:
            first -= 1
        earlier = [self._offers[first]] * self.past + self._offers[first:number]
        return [Offer(each.params, cutoff=each.cutoff) for each in earlier]

    def _timeline(
        self, world: Scenario, before: list[Offer], offer: RecordedOffer, agents: int, stream: int
    ) -> Timeline:
        """Agents begin by expecting the statistics of the steady state under the wave's offers."""
        opening = Offer([*before, offer][0].params)
        if not people_interact(world):
            return Timeline(world, agents, stream, opening=opening)
        return SteadyTimeline(self._steady_state(world, offer), world, agents, stream, opening)

    def _steady_state(self, world: Scenario, offer: RecordedOffer) -> tuple[float, ...]:
        if offer.cutoff is not None and not world.named_in_beliefs:
            return (offer.cutoff,)
        size = int(np.clip(1 << (len(offer.own_shifts).bit_length() - 1), *FIELD_AGENTS))
        sampled = SampledOffer(offer.params, own_rules=offer.own_rules, own_shifts=offer.own_shifts)
        field = MeanField(world, size, perturbed=True, horizon=self.past)
        steady = field.named(field.steady_state(sampled))
        return tuple(np.nan_to_num(list(steady.values())).tolist())

    def _next_batch(self, timeline: Timeline, before: list[Offer], offer: Offer) -> Batch:
        for each in before:
            period = timeline.open_period(each)
            if self.past:  # otherwise all that lasts of a period is the memory of its rule
                period.play(timeline.problem, keep=())
                timeline.close_period(period)
        period = timeline.open_period(offer)
        batch = period.play(timeline.problem, keep=("reports", "treatment", "outcome"))
        timeline.close_period(period)
        return batch

    def _seen(self, world: Scenario, batch: Batch) -> Columns:
        """The batch under the data's names, without what the data could not have shown."""
        rows, outcomes = self.rows, batch.outcome.reshape(-1, len(batch))
        seen = dict(zip(rows.features, batch.reports, strict=True))
        seen |= {name: outcomes[place] for name, place in rows.outcomes.items()}
        if TREATMENT in rows.columns:
            seen[TREATMENT] = batch.treatment

        def hide(names: Iterable[str], where: Array) -> None:
            seen.update({name: np.where(where, np.nan, seen[name]) for name in names})

        if batch.opted_out is not None and (rows.features or OPTED_OUT in rows.columns):
            hide(list(seen), batch.opted_out)
        if OPTED_OUT in rows.columns:
            seen[OPTED_OUT] = np.asarray(batch.opted_out, float)
        if rows.hides_rejected and (levels := world.allocation.levels):
            hide(list(seen) if rows.accepted_only else rows.outcomes, batch.treatment == levels[0])
        return seen


def people_interact(world: Scenario) -> bool:
    """Whether what is seen of one person depends on what the others of their wave do."""
    return bool(
        world.allocation.competitive or world.statistics_feed_back or world.means_read_today
    )


def has_memory(world: Scenario) -> bool:
    """Whether what people do may depend on a published rule, today's or an earlier one."""
    myopic = PeriodContext.of(world, Offer(world.policy.start)).published is None
    return world.turnover < 1 or not myopic
