"""Simulated twins of the data's rows: people of the scenario, who get the rows' own offers.

They go through the engine's own periods. Their random numbers are keyed, so under any settings
they are the same people, and the moments change only by what the settings do.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any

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

BATCH = 1_000
"""The most people in each of the repeated waves that show how much a wave varies."""
FIELD = (1 << 10, 1 << 16)
"""The least and the most agents on whom a wave's steady state is found."""
_PLACES = Keyed.of(0, 1, slice(0, 0)).start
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
        return (offsets + source.start % _PLACES)[None] % len(self.own_shifts)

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


@dataclass(frozen=True, eq=False)
class Twins:
    """So many `copies` of each of the `rows`. Agents who return have lived for `past` periods under
    the published rule of their wave, which is the mean of its offers."""

    rows: Rows
    copies: int
    seed: int
    past: int = 0

    def play(self, world: Scenario) -> Columns:
        """What would be seen of them, with one copy of all the rows after another."""
        found: list[Columns] = []
        for number, wave in enumerate(self._waves(world)):
            offer, agents = self._offer(wave), self.copies * (wave.stop - wave.start)
            timeline = self._timeline(world, offer, agents, key("twins", self.seed, number))
            found.append(self._seen(world, self._next_batch(timeline, offer)))
        if len(found) == 1:
            return found[0]
        return {
            name: np.hstack([each[name].reshape(self.copies, -1) for each in found]).ravel()
            for name in found[0]
        }

    def others(self, world: Scenario, count: int) -> Iterator[Iterator[tuple[Array, Columns]]]:
        """For each wave, `count` periods of other people, each with the places of the rows whose
        offers they got. People expect the statistics of the period before, as in a run."""
        random = np.random.default_rng(key("others", self.seed))

        def repeats(number: int, wave: slice) -> Iterator[tuple[Array, Columns]]:
            agents, whole = min(BATCH, wave.stop - wave.start), self._offer(wave)
            timeline = self._timeline(world, whole, agents, key("others", self.seed, number))
            for _ in range(count):
                at = random.integers(wave.start, wave.stop, agents)
                own: dict[str, Any] = {
                    "own_rules": self.rows.rules[:, at],
                    "own_shifts": self.rows.shifts[at],
                }
                yield at, self._seen(world, self._next_batch(timeline, replace(whole, **own)))

        return starmap(repeats, enumerate(self.rows.by_wave))

    def _waves(self, world: Scenario) -> list[slice]:
        """Waves are played as one where nothing but a person's own offer affects them."""
        alone = not interact(world) and world.turnover == 1
        myopic = PeriodContext.of(world, Offer(world.policy.start)).published is None
        return [slice(0, len(self.rows))] if alone and myopic else self.rows.by_wave

    def _offer(self, wave: slice) -> RecordedOffer:
        rows, announced = self.rows, self.rows.announced[wave]
        return RecordedOffer(
            rows.rules[:, wave].mean(axis=1),
            cutoff=None if np.isnan(announced).all() else float(np.nanmean(announced)),
            own_rules=rows.rules[:, wave],
            own_shifts=rows.shifts[wave],
        )

    def _timeline(
        self, world: Scenario, offer: RecordedOffer, agents: int, stream: int
    ) -> Timeline:
        """Agents begin by expecting the statistics of the steady state under the wave's offers."""
        timeline = Timeline(world, agents, stream, opening=Offer(offer.params))
        told_all = offer.cutoff is not None and not world.named_in_beliefs
        if interact(world) and not told_all:
            size = int(np.clip(1 << (len(offer.own_shifts).bit_length() - 1), *FIELD))
            sampled = SampledOffer(
                offer.params, own_rules=offer.own_rules, own_shifts=offer.own_shifts
            )
            mean_field = MeanField(world, size, perturbed=True, horizon=self.past)
            steady = mean_field.named(mean_field.steady_state(sampled))
            timeline.expected = tuple(np.nan_to_num(list(steady.values())).tolist())
        return timeline

    def _next_batch(self, timeline: Timeline, offer: Offer) -> Batch:
        for each in [Offer(offer.params, cutoff=offer.cutoff)] * self.past + [offer]:
            period = timeline.open_period(each)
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


def interact(world: Scenario) -> bool:
    """Whether what is seen of one person depends on what the others of their wave do."""
    return bool(
        world.allocation.competitive or world.statistics_feed_back or world.means_read_today
    )
