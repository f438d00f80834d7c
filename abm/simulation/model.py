"""The simulation: one learner facing one scenario, as a Mesa model."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import mesa
import pandas as pd

from abm.batch import COLUMNS, Batch
from abm.blocks import computing
from abm.errors import InputError, RunError
from abm.learning.learner import Learner
from abm.learning.planner import Planner
from abm.offer import Offer
from abm.scenario import Scenario
from abm.simulation.checks import check_size
from abm.simulation.collectors import Collectors
from abm.simulation.period import Period
from abm.simulation.scheduler import Phase, Scheduler
from abm.simulation.sheet import Sheet
from abm.simulation.timeline import Timeline
from abm.simulation.trial import public_problem
from abm.streams import key, run_key


class Simulation(mesa.Model):
    """Call `run(periods)`, as often as you like; then read `table()` and `planner.state`.

    Each of `watchers` is called with every finished `Period`.
    """

    period: Period

    def __init__(
        self,
        scenario: Scenario,
        learner: Learner,
        *,
        agents: int | None = None,
        seed: int = 0,
        replicate: int = 0,
        threads: int = 1,
    ) -> None:
        stream = run_key(seed, replicate)
        super().__init__(rng=stream)
        self.definition = scenario
        self.size, self.threads = scenario.agents if agents is None else agents, threads
        self.offers: list[Offer] = []
        self.watchers: list[Callable[[Period], None]] = []
        self.collectors = Collectors(scenario.policy, scenario.collectors)
        self.datacollector = self.collectors.data
        self._sheet = Sheet(COLUMNS if scenario.collectors else learner.reads)
        self._pending: deque[Batch] = deque()
        # A learner that reads no data has nothing to wait for.
        self._delay, self._every = (
            (scenario.delay, scenario.revise_every) if learner.reads else (0, 1)
        )

        check_size(scenario, self.size, 1)
        problem = public_problem(scenario, self.size, key(stream, "learner"))
        if objection := learner.objection(problem):
            raise InputError(f"{type(learner).__name__} does not apply here: {objection}.")
        with self._running():
            self.timeline = Timeline(scenario, self.size, stream)
            self.cutoff = self.timeline.first_cutoff
            seen = self.timeline.baseline(problem) if learner.needs_baseline else None
            self.planner = Planner(self, learner, problem, learner.begin(problem, seen))

        self.scheduler = Scheduler(self)
        for period in {shock.period for shock in scenario.shocks if shock.allocation}:
            self.scheduler.once(period - 1, Phase.SHOCK, self._reallocate)
        self.scheduler.every_period(Phase.PLAY, self._play)
        self.scheduler.every_period(Phase.LEARN, self._learn)

    def run(self, periods: int) -> None:
        with self._running():
            self.run_for(periods)

    def step(self) -> None:
        """Mesa's own event opens each period, with the planner's offer."""
        revises = len(self.offers) % self._every == 0
        offer = self.planner.offer() if revises else replace(self.offers[-1], cutoff=None)
        self.offers.append(offer)
        expected = self.cutoff if offer.cutoff is None else offer.cutoff
        self.period = self.timeline.advance(offer, expected)
        self.scheduler.lay_period()

    def table(self) -> pd.DataFrame:
        """One row for each period so far."""
        return self.collectors.table()

    def _reallocate(self) -> None:
        """The planner knows of a new capacity or threshold, but not of other shocks."""
        allocation = self.definition.at(int(self.time) + 1).allocation
        self.planner.problem = replace(self.planner.problem, allocation=allocation)

    def _play(self) -> None:
        self.period.complete(self.planner.problem, self._sheet)
        self.cutoff = self.period.seen.cutoff or 0.0
        self.collectors.observe(self.period)
        for watcher in self.watchers:
            watcher(self.period)

    def _learn(self) -> None:
        self._pending.append(self.period.seen)
        if len(self._pending) > self._delay:
            self.planner.learn(self._pending.popleft())
        self.collectors.record(self.planner.state)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with computing(self.threads):
                yield
        except RunError as error:
            when = f"In period {int(self.time)}" if self.time else "Before period 1"
            raise RunError(f"{when}, {error}") from error
