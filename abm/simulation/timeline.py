"""The agents' side of a run: each period follows from the offers so far, and from nothing else."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from abm.allocation import Capacity, Clearing
from abm.batch import Batch, Problem
from abm.blocks import BLOCK, blocks, computing, each_block
from abm.errors import RunError
from abm.offer import Offer
from abm.scenario import Scenario
from abm.simulation.arrivals import Arrivals
from abm.simulation.checks import fewest_agents
from abm.simulation.period import Period
from abm.simulation.play import Stage
from abm.simulation.turnover import returning
from abm.streams import Keyed, run_key


class Timeline:
    """Before period 1 the starting rule stood, and nobody manipulated."""

    def __init__(self, scenario: Scenario, agents: int, stream: int) -> None:
        self.scenario, self.agents = scenario, agents
        self._arrivals = Arrivals(stream, agents, len(scenario.policy.features))
        self.period: Period | None = None
        self.first_cutoff = 0.0
        opening = Offer(scenario.policy.start)
        self._past = replace(Stage.set(scenario, opening), honest=True)
        if isinstance(scenario.allocation, Capacity):
            seats = scenario.allocation.seats
            sample = min(agents, max(BLOCK, int(100 / min(seats, 1 - seats))))
            problem = Problem(scenario.policy, scenario.allocation, scenario.objective)
            self.first_cutoff = self.baseline(problem, sample).cutoff or 0.0
        self._stage = Stage.set(scenario, opening, self.first_cutoff)

    def baseline(self, problem: Problem, agents: int | None = None) -> Batch:
        """A batch from before anybody had a reason to manipulate. A rule fitted on it is kept for
        ever, and its luck with it, so by default it is twenty periods' worth up to 100,000
        agents, and beyond that one period's up to a million."""
        agents = agents or max(min(20 * self.agents, 100_000), min(self.agents, 1_000_000))
        period = Period(0, agents, self._arrivals, self._past)
        period.complete(problem)
        return period.seen

    def advance(self, offer: Offer, expected_cutoff: float) -> Period:
        """The next period, before anybody has reported."""
        last, scenario = self.period, self.scenario
        number = last.number + 1 if last else 1
        world = scenario.at(number)
        self._stage = Stage.set(world, offer, expected_cutoff, self._stage, self.agents)
        self.period = period = Period(number, self._size(number), self._arrivals, self._stage)
        if scenario.turnover < 1:
            changes = [s.change for s in scenario.shocks if s.period == number and s.change]
            found = each_block(
                lambda block: returning(
                    last.people(block) if last else (),
                    self._arrivals.parts(world.population, number, block, by_group=True),
                    block,
                    Keyed.of(self._arrivals.stream, number, block),
                    scenario.turnover,
                    (number - 1) * self.agents,
                    changes,
                ),
                self.agents,
            )
            period.residents = {b.start: p for b, p in zip(blocks(self.agents), found, strict=True)}
        return period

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


def revisit(
    scenario: Scenario,
    offers: Sequence[Offer],
    expected_cutoffs: Sequence[float | None],
    clearings: Sequence[Clearing | None],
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
        timeline = Timeline(scenario, agents, run_key(seed, replicate))
        for index in range(max(wanted, default=0)):
            period = timeline.advance(offers[index], expected_cutoffs[index] or 0.0)
            period.clearing = clearings[index]
            if period.number in wanted:
                yield period
