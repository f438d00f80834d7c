"""One period's people, and the steps that they go through, block by block."""

import copy
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array, positions, same_for_all
from abm._numerics.blocks import BLOCK, blocks, each_block
from abm._numerics.sums import over_agents, select
from abm.agents.population import Part
from abm.core.arms import ByArm
from abm.core.batch import BOUNDED, COLUMNS, READS, Batch, Problem, as_rows
from abm.core.clearing import BatchScores, Clearing
from abm.core.statistics import Mean
from abm.errors import RunError
from abm.simulation.arrivals import Arrivals
from abm.simulation.buffer import BatchBuffer, gathered
from abm.simulation.checks import require_finite
from abm.simulation.means import Averaging
from abm.simulation.people import People, Treated
from abm.simulation.potential_outcomes import PotentialOutcomes
from abm.simulation.responses import PeriodContext
from abm.simulation.today import Today

type Renew = Callable[[slice, list[Part]], list[Part]]
"""Gives a block's agents of the next period, from those who would return."""


class Period:
    """A period, as collectors and watchers get it: its `number`, its number of `agents`, its
    `statistics`, the public `batch`, and the private `frame()`.

    What a block of agents does follows from what is public and from the run's streams alone. So it
    can be worked out again at any time, and looking changes nothing.
    """

    seen: Batch
    """The planner's batch, with only the columns that its learner reads."""
    scores: Array
    """The first block's, which are a random sample when there are more."""
    mean: float
    """Of the objective."""

    def __init__(
        self,
        number: int,
        agents: int,
        context: PeriodContext,
        arrivals: Arrivals,
        residents: dict[int, list[Part]] | None = None,
        renew: Renew | None = None,
    ) -> None:
        self.number, self.agents, self.context, self._arrivals = number, agents, context, arrivals
        self.today = Today(context.world)
        self.residents = residents
        """Each block's agents, by its first position, where they are not drawn afresh."""
        self._renew = renew
        self._next_residents: dict[int, list[Part]] = {}
        self._kept: dict[tuple[int, bool], list[People]] = {}
        self._waiting: dict[int, Sequence[Treated]] = {}

    # The steps, in the order in which `Simulation._one_period` takes them. Each takes a pass over
    # the blocks only if the next step needs something of everybody. Otherwise it is put off, so
    # that a block goes through several steps while it is in the processor's cache.

    def report(self, keep: Collection[str] = READS) -> None:
        """Agents form beliefs, report and are scored. The batch will have the columns to `keep`."""
        self._buffer = BatchBuffer(self.agents, keep)
        self._terms: dict[Mean, Array] | None = {} if BOUNDED in keep else None
        if self.context.world.allocation.competitive:
            each_block(self._reported, self.agents)

    def clear(self) -> None:
        """The allocation turns everybody's scores into its public numbers, if it has any."""
        world = self.context.world
        if world.allocation.competitive:
            scores = BatchScores(self._buffer.columns["standing"], self.lottery, world.has_opt_outs)
            self.today.clearing = world.allocation.cleared(scores)

    def take_statistics(self) -> None:
        """Take those of the scenario's statistics that today's outcomes or objective read."""
        for means in self.context.world.means_read_today:
            if averaging := self._averaging(means):
                sums = each_block(partial(self._sums, averaging), self.agents)
                self.today.add(averaging.finish(sums))

    def treat(self, problem: Problem) -> None:
        """Agents get their treatments, outcomes follow, and the other statistics are taken. That
        leaves the batch in `seen`."""
        world, buffer = self.context.world, self._buffer
        if world.allocation.competitive:  # a block reads its standings before it writes its values
            buffer.reuse("standing", "value")
        averaging = self._averaging(world.declared.means) if world.statistics else None
        sums: dict[int, Array] = {}
        self.mean = (
            sum(each_block(partial(self._treat, averaging, sums), self.agents)) / self.agents
        )
        if averaging:
            self.today.add(averaging.finish(sums[start] for start in sorted(sums)))
        del self._buffer
        statistics = self.today.statistics if world.statistic_names else {}
        cutoff = expected = None
        if world.allocation.competitive:
            cutoff = world.allocation.lowest_cutoff(
                [statistics[name] for name in world.allocation.statistics]
            )
            expected = None if cutoff is None else self.context.cutoff
        found: Any = map(buffer.columns.get, COLUMNS)
        public: Any = cutoff, expected, statistics, self.number
        bounded = self._bounded(buffer) if world.bounds and self._terms is not None else None
        more: Any = buffer.columns.get("ids"), buffer.columns.get("opted_out"), bounded
        self.seen = Batch(problem, self.context.offer, *found, *public, *more)

    def next_residents(self) -> dict[int, list[Part]]:
        """Where agents return: each block's in the next period, by its first position."""
        found, self._next_residents = self._next_residents, {}
        if found:
            return found
        return dict(each_block(lambda b: (b.start, self._renewed(b, self._people(b))), self.agents))

    def play(self, problem: Problem, keep: Collection[str] = READS) -> Batch:
        """All of the steps, for a period that no learner takes part in."""
        self.report(keep)
        self.clear()
        self.take_statistics()
        self.treat(problem)
        return self.seen

    # What can be looked at afterwards.

    @cached_property
    def batch(self) -> Batch:
        """Every public column."""
        has_ids = self.residents is None or self.seen.ids is not None
        if has_ids and all(name in vars(self.seen) for name in COLUMNS):
            return self.seen
        again = copy.copy(self)
        again._renew = None  # the next period's agents are known already
        again.report()
        again.treat(self.seen.problem)
        return again.seen

    @property
    def statistics(self) -> dict[str, float]:
        """The allocation's and the scenario's own, by name."""
        return self.today.statistics

    @property
    def clearing(self) -> Clearing:
        return self.today.clearing

    @property
    def lottery(self) -> int:
        """The key of the stream that breaks this period's ties."""
        return self._arrivals.stream + self.number

    def people(self, block: slice | None = None) -> Iterator[People]:
        """Each group's members in one of `blocks(self.agents)`, or in all of them."""
        for each in [block] if block else blocks(self.agents):
            yield from self._people(each)

    def joined(self, block: slice) -> Iterator[tuple[People, dict[str, Array]]]:
        """As `people`, but quicker, since groups that differ only in their numbers may come as one.
        With them comes a mask of each group's members, by its name."""
        population = self.context.world.population
        for people in self._people(block, by_group=False):
            if len(population.groups) > 1 and isinstance(people.who, slice) and not self.residents:
                members = population.members(people.source)
                yield people, {name: mask for name, mask in members.items() if mask.any()}
            else:
                yield people, {people.group: np.ones(people.size, bool)}

    def frame(self, block: slice | None = None) -> pd.DataFrame:
        """A row for each agent of one `block` or of all, private type included, by position."""
        who = block or slice(0, self.agents)
        index = pd.Index(positions(who), name="position")
        return pd.DataFrame(self.columns(block), index=index)

    def columns(self, block: slice | None = None) -> dict[str, Array]:
        """Those of `frame`. One that a group lacks is NaN there."""
        everyone = list(self.people(block))
        if len(everyone) == 1:
            return everyone[0].columns()
        order = np.argsort(np.concatenate([people.positions for people in everyone]))
        parts, found = [people.columns() for people in everyone], {}
        for name in dict.fromkeys(name for part in parts for name in part):
            pieces = [part.get(name, np.full(len(part["agent"]), np.nan)) for part in parts]
            kinds = {piece.dtype.kind for piece in pieces}
            alike = len(kinds) == 1 or kinds <= set("iuf")
            found[name] = np.concatenate(pieces, dtype=None if alike else object)[order]
        return found

    def __repr__(self) -> str:
        return f"<Period {self.number} of {self.agents:,} agents>"

    def _people(self, block: slice, by_group: bool = True) -> list[People]:
        """It is quicker if groups need not be told apart."""
        if kept := self._kept.get((block.start, True)) or self._kept.get((block.start, by_group)):
            return kept
        context, world = self.context, self.context.world
        if self.residents:
            parts = self.residents[block.start]
        else:
            parts = self._arrivals.parts(world.population, self.number, block, by_group)
        found = [People(context.respond(part), context, self.today) for part in parts]
        apart = by_group or bool(self.residents) or len(world.population.groups) == 1
        if world.collectors and self.agents <= 16 * BLOCK:  # they will ask again
            self._kept[block.start, apart] = found
        elif (by_group or self.residents) and self.agents <= BLOCK:
            self._kept[block.start, True] = found
        return found

    def _reported(self, block: slice) -> Sequence[Treated]:
        """A block's people, who have reported and are waiting for their treatments."""
        if block.start in self._waiting:
            return self._waiting[block.start]
        world, buffer = self.context.world, self._buffer
        found = self._people(block, by_group=world.tells_groups_apart)
        waiting: list[Treated] = []
        for people in found:
            responses, report, score = people.responses, people.responses.report, people.score
            if world.has_opt_outs:  # the planner sees no report of those who do
                buffer.write(people.who, opted_out=people.opted_out)
                report = (
                    select(people.opted_out, np.nan, report) if buffer.keeps("reports") else report
                )
                score = select(people.opted_out, np.nan, score) if buffer.keeps("score") else score
            buffer.write(people.who, draws=responses.draws, reports=report, score=score)
            if self.residents and buffer.keeps("ids"):
                buffer.write(people.who, ids=people.ids)
            waiting.append(
                self._wait_for_clearing(people) if world.allocation.competitive else people
            )
        if block.start == 0:
            self.scores = gathered([(people.who, people.score) for people in found])
            if world.has_opt_outs:
                self.scores = self.scores.compress(~gathered([(p.who, p.opted_out) for p in found]))
        self._waiting[block.start] = waiting
        return waiting

    def _wait_for_clearing(self, people: People) -> Treated:
        world = self.context.world
        self._buffer.write(people.who, standing=people.standing)
        if self.agents > BLOCK and world.needs_only_outcomes and not self._kept:
            return PotentialOutcomes.of(people, self._buffer.columns["standing"])
        return people

    def _renewed(self, block: slice, everyone: Sequence[People]) -> list[Part]:
        assert self._renew is not None
        return self._renew(block, [people.returning() for people in everyone])

    def _averaging(self, means: Sequence[Mean]) -> Averaging | None:
        """For those of `means` that are still to be taken, if any are."""
        left = self.today.lacking(means)
        if not left:
            return None
        if self._terms is None:
            return Averaging(left, self.agents)
        world = self.context.world
        bounded = (world.declared.named.get(name) for name in world.bounds)
        averaging = Averaging(left, self.agents, {m for it in bounded if it for m in it.means})
        self._terms |= averaging.by_position
        return averaging

    def _bounded(self, buffer: BatchBuffer) -> ByArm:
        """The statistics that have bounds, by arm. An allocation's moves with the shifts."""
        assert self._terms is not None
        world, draws = self.context.world, buffer.columns["draws"]
        terms = {mean: (values, counted > 0) for mean, (values, counted) in self._terms.items()}
        shifts = np.broadcast_to(self.context.offer.shifts(draws), self.agents)
        rows = [
            world.declared.named[name].linearised(terms)
            if name in world.declared.named
            else self.statistics[name] + shifts
            for name in world.bounds
        ]
        self._terms = None
        return ByArm.of(draws, rows)

    def _sums(self, averaging: Averaging, block: slice) -> Array:
        everyone: Any = self._reported(block)
        return sum(map(averaging.sums, everyone))  # type: ignore[return-value]

    def _treat(self, averaging: Averaging | None, sums: dict[int, Array], block: slice) -> float:
        """Write down how a block fared. Any `averaging` leaves its `sums`, and the total objective
        is returned."""
        world, total = self.context.world, 0.0
        everyone: Any = self._reported(block)
        for people in everyone:
            if not math.isfinite(total := total + over_agents(people.value)):
                self._explain_not_finite(block)
            self._buffer.write(people.who, value=people.value)
            if self._buffer.keeps("treatment"):
                self._buffer.write(people.who, treatment=people.treatment)
            if self._buffer.keeps("outcome"):
                outcome = as_rows(people.outcome)
                if world.selective and (levels := world.allocation.levels):
                    outcome = np.where(people.treatment != levels[0], outcome, np.nan)
                self._buffer.write(people.who, outcome=outcome)
        if averaging:
            sums[block.start] = self._sums(averaging, block)
        if self._renew and not world.carry_reads_statistics:  # while the block is in the cache
            self._next_residents[block.start] = self._renewed(block, everyone)
        del self._waiting[block.start]
        return total

    def _explain_not_finite(self, block: slice) -> None:
        """Stop the run, naming the first agent and step at which a number was not finite."""
        in_trial = self.context.world.allocation.levels if self.context.randomised else None
        for people in self.people(block):
            whose = people.responses.part, people.responses.offered
            require_finite(people.score, "score", *whose)
            tried = [people.given(same_for_all(w, people.size)) for w in (in_trial or ())[::-1]]
            for each in tried or [people]:
                require_finite(each.treatment, "treatment", *whose)
                require_finite(as_rows(each.outcome), "outcome", *whose, self.statistics)
                require_finite(each.value, "objective", *whose, self.statistics)
        raise RunError("the objective is too large to add up.")
