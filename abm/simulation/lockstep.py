"""Many small replicates in lockstep, as one simulation.

A small batch costs little more than an empty one, since its time goes to the calls between array
operations. Where nothing links one agent to another, the batches of several replicates can stand
side by side in one block. Each keeps its own planner and streams, and so its results.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.streams import SeveralKeyed, Source
from abm._numerics.sums import over_agents
from abm.agents.beliefs import Myopic
from abm.agents.population import Part, Population
from abm.core.batch import COLUMNS, Batch
from abm.core.fitted import Fitted
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.learning.learner import Learner
from abm.learning.planner import Planner
from abm.scenario.scenario import Scenario
from abm.simulation.arrivals import Arrivals, joined
from abm.simulation.collectors import score_quantiles
from abm.simulation.model import Simulation
from abm.simulation.timeline import PublicRecord

MOST_AGENTS, MOST_RUNS = 32_768, 32
"""In one block. More agents would leave the processor's cache, and more runs would save little."""


def room_for(scenario: Scenario, agents: int) -> int:
    """How many replicates of so many `agents` can be played as one."""
    population, groups = scenario.population, scenario.population.groups
    linked = scenario.statistic_names or scenario.turnover < 1 or not population.independent
    timed = scenario.shocks or scenario.delay or scenario.revise_every > 1
    uneven = scenario.arrivals or scenario.has_opt_outs
    watched = scenario.collectors or isinstance(scenario.policy, Fitted)
    alike = all((it.kind, type(it.belief)) == (groups[0].kind, Myopic) for it in groups)
    if linked or timed or uneven or watched or not alike:
        return 1
    return max(min(MOST_AGENTS // agents, MOST_RUNS), 1)


def in_lockstep(runs: Sequence[Simulation]) -> Simulation:
    """One simulation that plays the `runs`, which have not begun. Each of them gets its own period
    table, history and learner's state. Its agents stand in the order of the runs."""
    first = runs[0]
    reads = (*first.planner.learner.reads, "score")  # the period table has the scores' quantiles
    model = Simulation(first.definition, _Reader(columns=reads), agents=first.size * len(runs))
    model.timeline.arrivals = _Arrivals([run.timeline.arrivals.stream for run in runs], first.size)
    model.planner = _Planners(model, runs)
    return model


class _Reader(Learner):
    """Has the `columns` kept that the runs' own learners need."""

    columns: tuple[str, ...]

    @property
    def reads(self) -> tuple[str, ...]:
        return self.columns


class _Arrivals(Arrivals):
    """So many `agents` from each of the `streams`."""

    def __init__(self, streams: Sequence[int], agents: int) -> None:
        super().__init__(streams[0], agents, features=1)
        self._streams, self._agents = np.array(streams), agents

    def parts(
        self, population: Population, period: int, block: slice, by_group: bool
    ) -> list[Part]:
        source = SeveralKeyed.of(self._streams, period, self._agents)
        parts = population.arrive(source)
        return parts if by_group else joined(parts, source, block)


@dataclass(frozen=True, eq=False)
class _Offers(Offer):
    """An offer for each run. The last row of the draws says which run an agent is of."""

    offers: Sequence[Offer] = ()

    def draw(self, source: Source) -> Array:
        assert isinstance(source, SeveralKeyed)
        rows = max(offer.directions for offer in self.offers) + 1
        draws = np.zeros((rows, len(self.offers), source.each), np.int8)
        draws[-1] = np.arange(len(self.offers))[:, None]
        for run, (offer, own) in enumerate(zip(self.offers, source.apart(), strict=True)):
            draws[: offer.directions, run] = offer.draw(own)
        return source.chosen(draws.reshape(rows, -1))

    def rules(self, draws: Array, policy: Policy) -> Array:
        edges = draws[-1].searchsorted(np.arange(len(self.offers) + 1, dtype=np.int8)).tolist()
        rules = np.empty((policy.size, draws.shape[1]))
        for offer, (start, stop) in zip(self.offers, pairwise(edges), strict=True):
            rules[:, start:stop] = offer.rules(draws[: offer.directions, start:stop], policy)
        return rules


class _Planners(Planner):
    """Makes the offers of each run's own planner, and tells it of its own agents."""

    def __init__(self, model: Simulation, runs: Sequence[Simulation]) -> None:
        super().__init__(model, model.planner.learner, model.planner.problem, model.planner.state)
        self._runs, self._reads = runs, {"value", *runs[0].planner.learner.reads}

    def offer(self) -> Offer:
        return _Offers(self.state["params"], offers=[run.planner.offer() for run in self._runs])

    def learn(self, batch: Batch) -> None:
        assert isinstance(batch.offer, _Offers)
        whole = [getattr(batch, name) if name in self._reads else None for name in COLUMNS]
        quantiles = score_quantiles(batch.score.reshape(len(self._runs), -1), self._runs[0].size)
        for place, (run, offer) in enumerate(zip(self._runs, batch.offer.offers, strict=True)):
            own = slice(place * run.size, (place + 1) * run.size)
            draws, *others = (it if it is None else it[..., own].copy("K") for it in whole)
            draws = draws if draws is None else draws[: offer.directions]
            seen = Batch(run.planner.problem, offer, draws, *others, period=batch.period)  # type: ignore[arg-type,misc]
            run.history.append(PublicRecord(offer))
            run.datacollector.begin_row(seen, over_agents(seen.value) / run.size, quantiles[place])
            run.planner.learn(seen)
            run.datacollector.record(run, run.planner.state)
