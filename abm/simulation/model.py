"""The simulation: one learner facing one scenario, as a Mesa model."""

import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import cloudpickle
import mesa
import pandas as pd
from mesa.agentset import AgentSet

from abm._numerics.blocks import computing
from abm._numerics.streams import key, run_key
from abm.core.batch import READS
from abm.core.offer import Offer
from abm.errors import InputError, RunError
from abm.learning.learner import Learner
from abm.learning.planner import Planner
from abm.scenario.scenario import Scenario
from abm.scenario.validation import check_size
from abm.simulation.collectors import PeriodCollector
from abm.simulation.deliveries import Deliveries
from abm.simulation.individuals import Individual, as_agent_set, check_count
from abm.simulation.period import Period
from abm.simulation.scheduler import Phase, Scheduler
from abm.simulation.timeline import PublicRecord, Timeline
from abm.simulation.trial import public_problem


class Simulation(mesa.Model):
    """One learner facing one scenario, period by period, with no oracle. It is a `mesa.Model`.

    Args:
        scenario: The world, as from `abm.load_scenario`.
        learner: Who chooses the offers, such as `abm.Auto()`.
        agents: How many agents a period has; by default the scenario's number.
        seed: With `replicate`, it decides who arrives. Any learner meets the same people.
        replicate: Which of the seed's independent runs this is.
        threads: How many to use for large batches. It changes no result.
        model_reporters: As for `mesa.DataCollector`. They add columns to the period table.
        agent_reporters: As for `mesa.DataCollector`. They are given each of `agents` each period,
            which is far slower than the simulation itself.

    Attributes:
        planner: The Mesa agent who employs the learner. Its `state["params"]` is the rule that the
            learner recommends.
        period: The latest `Period`.
        offers: Each period's `Offer`.
        history: What was public in each period, from which its agents can be rebuilt.
        watchers: Functions to be called with every `Period`, once its outcomes are known.
        datacollector: A `mesa.DataCollector`, whose `get_model_vars_dataframe()` is `table()`.

    Example:
        model = abm.Simulation(abm.load_scenario("pricing"), abm.Auto(), agents=500)
        model.run(5)
        model.table()
        model.agents.select(lambda buyer: buyer.manipulation > 1)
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
        model_reporters: Mapping[str, Any] | None = None,
        agent_reporters: Mapping[str, Any] | None = None,
    ) -> None:
        stream = run_key(seed, replicate)
        super().__init__(rng=stream)
        self.step = partial(self.run, 1)  # type: ignore[method-assign]  # Mesa has kept `step`
        self.definition = scenario
        self.size, self.threads = scenario.agents if agents is None else agents, threads
        self.offers: list[Offer] = []
        self.history: list[PublicRecord] = []
        self.watchers: list[Callable[[Period], None]] = []
        self.datacollector = PeriodCollector(scenario, model_reporters, agent_reporters)
        self._collector = self.datacollector  # which a Mesa user may replace with their own
        self._columns = (*learner.reads, *(READS if scenario.collectors else ()))
        self._people: tuple[int, AgentSet[Individual]] | None = None
        # A learner that reads no data has nothing to wait for.
        self._revise_every = scenario.revise_every if learner.reads else 1

        check_size(scenario, self.size, 1)
        problem = public_problem(scenario, self.size, key(stream, "learner"))
        if objection := learner.objection(problem):
            raise InputError(f"{type(learner).__name__} does not apply here: {objection}.")
        self._deliveries = Deliveries(scenario, problem.outcome_names)
        self._immediate = self._deliveries.immediate or not learner.reads
        with self._running():
            self.timeline = Timeline(scenario, self.size, stream)
            wanted = learner.needs_baseline or learner.wants_baseline
            baseline = self.timeline.baseline(problem) if wanted else None
            if baseline and learner.participants_only:
                baseline = baseline.participants
            self.planner = Planner(self, learner, problem, learner.begin(problem, baseline))

        self.scheduler = Scheduler(self)
        for period in {shock.period for shock in scenario.shocks if shock.allocation}:
            self.scheduler.once(period - 1, Phase.SHOCK, self._announce_allocation)

    def step(self) -> None:
        """Play one period."""
        self.scheduler.start(self._one_period())

    def _one_period(self) -> Iterator[Phase]:
        """A period, from start to finish."""
        # The planner offers.
        revises = len(self.offers) % self._revise_every == 0
        offer = self.planner.offer() if revises else replace(self.offers[-1], cutoff=None)
        self.offers.append(offer)
        period = self.period = self.timeline.open_period(offer)

        period.report(self._columns)  # agents form beliefs, and report
        period.clear()  # the allocation turns their scores into public numbers
        period.take_statistics()  # the scenario's own, which outcomes may read
        period.treat(self.planner.problem)  # treatments, outcomes and the objective
        self.history.append(PublicRecord.of(period))
        self._collector.observe(period)
        for watcher in self.watchers:
            watcher(period)

        # The planner learns: at once, or as each outcome arrives on Mesa's clock.
        if self._immediate:
            self.planner.learn(period.seen)
        else:
            for time in self._deliveries.send(period.seen):
                self.scheduler.once(time, Phase.DELIVER, self._deliver)
            yield Phase.CLOSE  # which comes after all that arrives today
        self._collector.record(self, self.planner.state)
        self.timeline.close_period(period)  # those who return carry their history on

    def run(self, periods: int) -> None:
        """Play so many more `periods`. It can be called again and again."""
        self.run_for(periods)

    def run_for(self, duration: float) -> None:
        """Mesa's name for `run`: a period takes one unit of time, so `duration` counts periods."""
        with self._running():
            super().run_for(duration)

    def run_until(self, end_time: float) -> None:
        """Play up to and including the period `end_time`."""
        with self._running():
            super().run_until(end_time)

    def table(self) -> pd.DataFrame:
        """A row for each period so far: the rule, the mean objective, and what was collected."""
        return self._collector.get_model_vars_dataframe()

    @property
    def agents(self) -> AgentSet[Individual]:
        """The latest period's people, made when they are first asked for. Each has the columns of
        `period.frame()` as attributes, such as `score` and `manipulation`."""
        if not self.offers:
            return AgentSet([], random=self.random)
        if self._people is None or self._people[0] != self.period.number:
            check_count(self.period.agents)
            with computing():
                table = self.period.frame().assign(period=self.period.number)
            self._people = self.period.number, as_agent_set(table, self)
        return self._people[1]

    def __repr__(self) -> str:
        learner = type(self.planner.learner).__name__
        return (
            f"<Simulation of {learner} on {self.size:,} agents, after {len(self.offers):,} periods>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_people": None}

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Copying and pickling go through cloudpickle, which can store a scenario's lambdas."""
        packed = io.BytesIO()
        _Pickler(packed, pickle.HIGHEST_PROTOCOL).dump(self)
        return pickle.loads, (packed.getvalue(),)

    def _deliver(self) -> None:
        for batch, is_due in self._deliveries.receive(int(self.time)):
            (self.planner.learn if is_due else self.planner.hear)(batch)

    def _announce_allocation(self) -> None:
        """The planner knows of a new capacity or threshold, but not of other shocks."""
        allocation = self.definition.at(int(self.time) + 1).allocation
        self.planner.problem = replace(self.planner.problem, allocation=allocation)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with computing(self.threads):
                yield
        except RunError as error:
            when = f"In period {int(self.time)}" if self.time else "Before period 1"
            raise RunError(f"{when}, {error}") from error


class _Pickler(cloudpickle.Pickler):
    """Takes a simulation apart as any object is, in place of packing it once more."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Simulation):
            return object.__new__, (type(item),), item.__getstate__()
        return super().reducer_override(item)
