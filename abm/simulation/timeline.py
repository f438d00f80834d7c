"""Who is there in each period of a run, and what they remember of the periods before."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.blocks import BLOCK, computing, each_block
from abm._numerics.streams import Keyed, run_key
from abm.agents.population import Part
from abm.core.batch import Batch, Problem
from abm.core.clearing import Clearing
from abm.core.fitted import Fitted
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.errors import RunError
from abm.scenario.scenario import Scenario
from abm.scenario.validation import fewest_agents
from abm.simulation.arrivals import Arrivals
from abm.simulation.period import Period
from abm.simulation.responses import PeriodContext
from abm.simulation.turnover import next_residents


class Timeline:
    """The agents' side of a run. Before period 1 the starting rule stood, and nobody manipulated.

    With `only`, just those blocks are followed, which serves to rebuild them. `opening` is another
    rule that stood before period 1.
    """

    def __init__(
        self,
        scenario: Scenario,
        agents: int,
        stream: int,
        only: Collection[slice] | None = None,
        opening: Offer | None = None,
    ) -> None:
        self.scenario, self.agents, self._only = scenario, agents, only
        self.arrivals = Arrivals(stream, agents, len(scenario.policy.features))
        self._number = 0
        self.problem = Problem(scenario.policy, scenario.allocation, scenario.objective)
        """Will do for a period that no learner is told of."""
        opening = opening or Offer(scenario.policy.start)
        self._past = replace(PeriodContext.of(scenario, opening), honest=True)
        self.expected: Sequence[float] = ()
        """The statistics as they were last seen, in the order of `Scenario.statistic_names`."""
        self.local: dict[str, Array] = {}
        """Those of them that are taken over neighbours, with a value for each position."""
        if scenario.statistic_names:
            self._see_honest_statistics()
        self._context = PeriodContext.of(scenario, opening, self.expected)
        self.first_cutoff = self._context.cutoff
        self._residents: dict[int, list[Part]] | None = None

    def baseline(self, problem: Problem) -> Batch:
        """A batch from before anybody had a reason to manipulate. Where treatments come in levels
        it is a randomised trial, which shows outcomes on both sides of any cutoff.

        A rule fitted on it is kept for ever, and its luck with it. So it is twenty periods' worth
        up to 100,000 agents, and beyond that one period's up to a million.
        """
        agents = max(min(20 * self.agents, 100_000), min(self.agents, 1_000_000))
        if self.scenario.declared.networks:
            agents = self.agents
        trial = replace(self._past, randomised=True)
        return Period(0, agents, trial, self.arrivals).play(problem)

    def open_period(self, offer: Offer) -> Period:
        """The next period under `offer`, with its agents there and nothing reported yet."""
        if self._number == 0 and self.scenario.turnover < 1:
            first = each_block(lambda block: (block.start, self._renew(1, block, [])), self.agents)
            self._residents = dict(first)
        self._number = number = self._number + 1
        world = self.scenario.at(number)
        context = self._context = PeriodContext.of(
            world, offer, self.expected, offer.cutoff, self._context, self.agents
        )
        context.local = self.local
        renew = partial(self._renew, number + 1) if self._residents else None
        return Period(number, self._size(number), context, self.arrivals, self._residents, renew)

    def close_period(self, period: Period) -> None:
        """The statistics of `period` become common knowledge, and those who return carry on."""
        if self.expected and not self.scenario.statistics:
            self.expected = period.today.clearing.public
        elif self.expected:
            # A mean over nobody tells nothing, and leaves the last one standing.
            seen = zip(period.statistics.values(), self.expected, strict=True)
            self.expected = tuple([old if math.isnan(new) else new for new, old in seen])
            self.local = period.today.local
        if self._residents:
            self._residents = period.next_residents()

    def _see_honest_statistics(self) -> None:
        scenario, declared = self.scenario, self.scenario.declared
        # One block will do, if it puts a hundred agents on each side of a cutoff.
        share = scenario.allocation.capacity or 0.5
        sample = min(self.agents, max(BLOCK, int(100 / min(share, 1 - share))))
        period = Period(0, self.agents if declared.networks else sample, self._past, self.arrivals)
        honest = period.play(self.problem, keep=()).statistics
        first = declared.first([honest[name] for name in declared.names])
        self.expected = (*period.clearing.public, *first)
        local = period.today.local
        self.local = {name: each for name, each in local.items() if name not in declared.starts}

    def _renew(self, number: int, block: slice, carried: list[Part]) -> list[Part]:
        """A block's agents in the period `number`, given those `carried` over from the last."""
        scenario = self.scenario
        if self._only is not None and block not in self._only:
            return []
        return next_residents(
            carried,
            scenario.at(number).population,
            block,
            Keyed.of(self.arrivals.stream, number, block),
            scenario.turnover,
            (number - 1) * self.agents,
            [shock.change for shock in scenario.shocks if shock.period == number and shock.change],
        )

    def _size(self, period: int) -> int:
        if self.scenario.arrivals is None:
            return self.agents
        random = np.random.default_rng([self.arrivals.stream, period])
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
    expected: Sequence[float] = ()
    """The statistics that agents had last seen."""
    clearing: Clearing = Clearing()
    declared: Sequence[float] = ()
    """The scenario's own statistics, as they were taken."""
    fitted_on: tuple[int, ...] = ()
    """If the offer had a model of the learner's own, the periods that it was fitted on. A stored
    record has only these, and no model."""

    @classmethod
    def of(cls, period: Period) -> "PublicRecord":
        context, today = period.context, period.today
        names = context.world.declared.names
        declared = tuple([today.declared[name] for name in names]) if names else ()
        fitted_on = context.offer.policy.fitted_on if context.offer.policy else ()
        return cls(context.offer, context.expected, today.clearing, declared, fitted_on)

    def reopen(self, timeline: Timeline) -> Period:
        """The next period of `timeline`, with this offer and with the statistics as they were
        expected and taken. Those over neighbours differ between agents, and are not recorded."""
        declared = timeline.scenario.declared
        if self.expected:
            timeline.expected = self.expected
        period = timeline.open_period(self.offer)
        if self.declared and not declared.networks:
            period.today.declared = dict(zip(declared.names, self.declared, strict=True))
        return period


def revisit(
    scenario: Scenario,
    history: Sequence[PublicRecord],
    *,
    agents: int,
    seed: int,
    replicate: int,
    periods: Iterable[int],
    only: Collection[slice] | None = None,
    problem: Problem | None = None,
) -> Iterator[Period]:
    """The wanted `periods` of a past run, in order, ready for `people()` and `frame()` in all
    blocks or `only` in some.

    Other periods cost next to nothing, unless agents return and so must be played through them.
    Where statistics are taken over neighbours, everybody must be; and so must everybody whom a
    model was fitted on, since it is fitted again. That needs the `problem` as the learner knew it.
    """
    wanted, networked = set(periods), bool(scenario.declared.networks)
    history = history[: max(wanted, default=0)]
    models = _Models(history, problem)
    with computing():
        everybody = networked or bool(models.last_needed)
        timeline = Timeline(scenario, agents, run_key(seed, replicate), None if everybody else only)
        if 0 in models.last_needed:
            models.batches[0] = timeline.baseline(models.problem)
        period = None
        for number, record in enumerate(history, start=1):
            if period:
                timeline.close_period(period)
            period = models.restored(record, number).reopen(timeline)
            period.today.clearing = record.clearing
            if number in models.last_needed:
                models.batches[number] = period.play(models.problem)
            elif networked:
                period.play(timeline.problem, keep=())
            if period.number in wanted:
                yield period


class _Models:
    """Fits again the models that a stored `history` names, from the `batches` that they need."""

    def __init__(self, history: Sequence[PublicRecord], problem: Problem | None) -> None:
        self._problem = problem
        self.last_needed = {
            needed: number
            for number, record in enumerate(history, start=1)
            for needed in (() if record.offer.policy else record.fitted_on)
        }
        """For each period that a model was fitted on, the last in which such a model applied."""
        self.batches: dict[int, Batch] = {}
        self._latest: Policy | None = None

    @property
    def problem(self) -> Problem:
        assert self._problem is not None
        return self._problem

    def restored(self, record: PublicRecord, number: int) -> PublicRecord:
        """The `record` of the period `number`, with its model."""
        if record.offer.policy or not record.fitted_on:
            return record
        if not self._latest or self._latest.fitted_on != record.fitted_on:
            if not isinstance(policy := self.problem.policy, Fitted):
                raise RunError("The run fitted models, and this scenario's policy has none.")
            self._latest = policy.refitted([self.batches[each] for each in record.fitted_on])
        self.batches = {n: it for n, it in self.batches.items() if self.last_needed[n] > number}
        return record._replace(offer=replace(record.offer, policy=self._latest))
