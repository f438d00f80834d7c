"""Who is there in each period of a run, and what they remember of the periods before."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abm._numerics.blocks import BLOCK, blocks, computing, each_block
from abm._numerics.streams import Keyed, run_key
from abm.agents.population import Part
from abm.core.batch import Batch, Problem
from abm.core.clearing import Clearing
from abm.core.offer import Offer
from abm.errors import RunError
from abm.scenario.scenario import Scenario
from abm.scenario.validation import fewest_agents
from abm.simulation.arrivals import Arrivals
from abm.simulation.period import Period
from abm.simulation.responses import PeriodContext
from abm.simulation.turnover import returning


class Timeline:
    """The agents' side of a run. Before period 1 the starting rule stood, and nobody
    manipulated."""

    def __init__(self, scenario: Scenario, agents: int, stream: int) -> None:
        self.scenario, self.agents = scenario, agents
        self._arrivals = Arrivals(stream, agents, len(scenario.policy.features))
        self._number = 0
        opening, allocation = Offer(scenario.policy.start), scenario.allocation
        self._past = replace(PeriodContext.of(scenario, opening), honest=True)
        self.statistics: Sequence[float] = ()
        """The allocation's, as they were last seen."""
        if allocation.competitive:
            # One block will do, if it puts a hundred agents on each side of the cutoff.
            share = allocation.capacity or 0.5
            sample = min(agents, max(BLOCK, int(100 / min(share, 1 - share))))
            problem = Problem(scenario.policy, allocation, scenario.objective)
            self.statistics = self.baseline(problem, sample).statistics
        self._context = PeriodContext.of(scenario, opening, self.statistics)
        self.first_cutoff = self._context.cutoff
        self._residents: dict[int, list[Part]] | None = None

    def baseline(self, problem: Problem, agents: int | None = None) -> Batch:
        """A batch from before anybody had a reason to manipulate. A rule fitted on it is kept for
        ever, and its luck with it, so by default it is twenty periods' worth up to 100,000
        agents, and beyond that one period's up to a million."""
        agents = agents or max(min(20 * self.agents, 100_000), min(self.agents, 1_000_000))
        period = Period(0, agents, self._past, self._arrivals)
        period.report()
        period.clear()
        period.treat(problem)
        return period.seen

    def open_period(self, offer: Offer) -> Period:
        """The next period under `offer`, with its agents there and nothing reported yet."""
        if self._number == 0:
            self._residents = self._next_residents(None)
        self._number = number = self._number + 1
        world = self.scenario.at(number)
        self._context = PeriodContext.of(
            world, offer, self.statistics, offer.cutoff, self._context, self.agents
        )
        return Period(number, self._size(number), self._context, self._arrivals, self._residents)

    def close_period(self, period: Period) -> None:
        """What `period` cleared becomes common knowledge, and those who return carry on from it."""
        self.statistics = period.clearing.public
        self._residents = self._next_residents(period)

    def _next_residents(self, last: Period | None) -> dict[int, list[Part]] | None:
        """Each block's agents in the period after `last`; None if everybody is new each period."""
        scenario, number = self.scenario, self._number + 1
        if scenario.turnover == 1:
            return None
        population = scenario.at(number).population
        changes = [s.change for s in scenario.shocks if s.period == number and s.change]

        def fill(block: slice) -> list[Part]:
            return returning(
                last.people(block) if last else (),
                self._arrivals.parts(population, number, block, by_group=True),
                block,
                Keyed.of(self._arrivals.stream, number, block),
                scenario.turnover,
                (number - 1) * self.agents,
                changes,
            )

        found = each_block(fill, self.agents)
        return {block.start: parts for block, parts in zip(blocks(self.agents), found, strict=True)}

    def _size(self, period: int) -> int:
        if self.scenario.arrivals is None:
            return self.agents
        random = np.random.default_rng([self._arrivals.stream, period])
        size = int(self.scenario.arrivals(random, self.agents))
        if not fewest_agents(self.scenario) <= size <= 100 * self.agents:
            raise RunError(
                f"arrivals gave {size} agents; a batch has from {fewest_agents(self.scenario)} to"
                " 100 times the usual number."
            )
        return size


class PublicRecord(NamedTuple):
    """The few numbers of a period from which any block of its agents can be rebuilt alone."""

    offer: Offer
    expected: Sequence[float]
    """The statistics that agents had last seen."""
    clearing: Clearing

    @classmethod
    def of(cls, period: Period) -> "PublicRecord":
        return cls(period.context.offer, period.context.expected, period.clearing)


def revisit(
    scenario: Scenario,
    history: Sequence[PublicRecord],
    *,
    agents: int,
    seed: int,
    replicate: int,
    periods: Iterable[int],
) -> Iterator[Period]:
    """The wanted periods of a past run, in order, ready for `people()` and `frame()`.

    Other periods cost next to nothing, unless agents return and so must be played through them.
    """
    wanted = set(periods)
    with computing():
        timeline, period = Timeline(scenario, agents, run_key(seed, replicate)), None
        for record in history[: max(wanted, default=0)]:
            if period:
                timeline.close_period(period)
            timeline.statistics = record.expected
            period = timeline.open_period(record.offer)
            period.clearing = record.clearing
            if period.number in wanted:
                yield period
