"""One run: choosing its learner, simulating it, and scoring it with the oracle."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba.core import event

from abm._numerics.arrays import Array, plain
from abm._numerics.blocks import computing
from abm._numerics.streams import run_key
from abm.errors import InputError, RunError, unknown
from abm.learning import COMPARED, LEARNERS
from abm.learning.learner import Learner
from abm.oracle.deployed import Run
from abm.oracle.regret import RegretEvaluator, Scores
from abm.oracle.settling import unsettled
from abm.results.allocations import describe_allocation
from abm.results.metrics import FINAL, MEAN, MEASURES, ORACLE_ERRORS
from abm.results.provenance import is_synthetic
from abm.results.records import KEYS, SAMPLE, AgentSampler, Record, arrow, replay
from abm.scenario.loading import Setup
from abm.scenario.statistics import VIOLATION
from abm.simulation.collectors import require_free_names
from abm.simulation.lockstep import in_lockstep
from abm.simulation.model import Simulation
from abm.simulation.period import Period
from abm.simulation.timeline import PublicRecord
from abm.simulation.trial import public_problem

type Learners = str | Iterable[str] | Mapping[str, Learner] | None
type Watchers = Iterable[Callable[[Period], None]]
type Columns = Mapping[str, Any]
"""A table, as a list or an array for each name."""

COLUMNS = {*KEYS, *MEASURES, "agents", "periods", "returning", "settings", "params", "optimum"}
COLUMNS |= {*ORACLE_ERRORS, "synthetic", "allocation", "unresolved", "unsettled", "seconds"}
"""The columns of the run table."""


@dataclass(frozen=True)
class Job:
    """Which run to do: the learner's name, the size, and the random streams."""

    learner: str
    agents: int
    periods: int
    seed: int
    replicate: int


class Runner:
    """Simulates a scenario's learners, as `Job`s say. Its `evaluator` scores each run against
    the oracle's optimum, which is found once for all of them, unless `oracle` is False."""

    def __init__(self, setup: Setup, oracle: bool = True) -> None:
        self.setup, self.scenario, self.oracle = setup, setup.scenario, oracle
        self.evaluator = RegretEvaluator(setup.scenario)
        self._synthetic = is_synthetic(setup.scenario)
        require_free_names(setup.scenario)
        self._problem = public_problem(setup.scenario)

    def choose(self, learners: Learners, agents: int | None = None) -> list[str]:
        """The learners' names, checked with their settings for so many `agents`. By default: the
        usual ones that apply, and the user's."""
        names = self._applicable(learners)
        problem = replace(self._problem, agents=agents or self.scenario.agents)
        with computing():
            for learner in (self.setup.learners[name] for name in names if name != "oracle"):
                if not learner.needs_baseline:
                    learner.begin(problem, None)
        return names

    def _applicable(self, learners: Learners) -> list[str]:
        own, names = split_learners(learners)
        self.setup.add(own)
        known = self.setup.learners
        if names is None:
            usual = [*COMPARED, *(name for name in known if name not in LEARNERS)]
            usual = [name for name in usual if not known[name].objection(self._problem)]
            return ["oracle", *usual] if self.oracle else usual
        if not names:
            raise InputError("Name at least one learner.")
        for name in names:
            if name == "oracle":
                if self.oracle:
                    continue
                raise InputError("The learner 'oracle' needs the oracle, which is switched off.")
            if name not in known:
                raise unknown("learner", name, ["oracle", *known])
            if objection := known[name].objection(self._problem):
                raise InputError(f"The learner '{name}' does not apply here: {objection}.")
        return names

    def simulation(self, job: Job, threads: int = 1) -> Simulation:
        """The model of `job`, before its first period."""
        with computing():
            oracle = job.learner == "oracle"
            learner = (
                self.evaluator.learner(job.periods) if oracle else self.setup.learners[job.learner]
            )
        return Simulation(
            self.scenario,
            learner,
            agents=job.agents,
            seed=job.seed,
            replicate=job.replicate,
            threads=threads,
        )

    def prepare(self, job: Job) -> None:
        """Find the optimum for runs like this `job`, so that a failure comes early."""
        if self.oracle:
            with _naming(job), computing():
                self.evaluator.objection(job.periods)

    def execute(
        self, jobs: Sequence[Job], threads: int = 1, watchers: Watchers = ()
    ) -> list[tuple[dict[str, Any], Columns, list[PublicRecord]]]:
        """Simulate and score some runs. Gives each one's row of the run table, its period table,
        and what was public in each period.

        Several `jobs` are played in lockstep, so they may differ only in their replicates, and be
        no more than there is `room_for`. The `watchers` then see their agents as one batch.
        """
        first, found = jobs[0], []
        self.prepare(first)  # before the clock starts
        with _naming(first):
            clock = _Clock(watchers)
            with event.install_listener("numba:compiler_lock", clock):
                models = [self.simulation(job, threads) for job in jobs]
                whole = in_lockstep(models) if len(jobs) > 1 else models[0]
                whole.watchers.append(clock.watch)
                whole.run(first.periods)
            seconds = clock.read() / len(jobs)
            ends = [
                (m.planner.state["params"], m.history, m.datacollector.columns()) for m in models
            ]
            for model in (whole, *models):
                model.__dict__.clear()  # it is full of cycles, so its batches would outlive it
            for job, (params, history, columns) in zip(jobs, ends, strict=True):
                row, table = self.score(job, params, history, columns)
                found.append((row | {"seconds": seconds}, table, history))
        return found

    def score(
        self, job: Job, params: Array, history: list[PublicRecord], table: Columns
    ) -> tuple[dict[str, Any], Columns]:
        """The row of a run that ended at `params`, and its period `table` with the regrets."""
        scores, final = Scores.blank(job.periods), self.evaluator.nothing_final()
        if self.oracle:
            realised, sizes = (np.asarray(table[name]) for name in ("realised_objective", "agents"))
            stream = run_key(job.seed, job.replicate)
            run = Run(history, job.agents, realised, sizes, stream, params)
            with computing():
                scores = self.evaluator.score(run)
                final = self.evaluator.final(job.periods, params) if scores.trusted else final
        table = {**table, **scores.by_period}
        ended = {FINAL + name: by for name, by in final.pop("violations").items()}
        row = plain(vars(job)) | {
            "returning": bool(self.scenario.turnover < 1),
            "synthetic": self._synthetic,
            "allocation": describe_allocation(self.scenario),
            "settings": plain(self.setup.settings),
            "params": params.tolist(),
            **final,
            "regret": scores.regret,
            "regret_se": scores.regret_se,
            "deployed_regret": scores.deployed_regret,
            "deployed_regret_se": scores.deployed_regret_se,
            "realised_objective": _mean(table["realised_objective"]),
            **{VIOLATION + n: _mean(table[VIOLATION + n]) for n in self.scenario.bounds},
            **ended,
            **{MEAN + name: _mean(table[name]) for name in self.scenario.declared.names},
            "unresolved": scores.unresolved,
            "unsettled": unsettled(table, scores.cycle) or "",
        }
        return row, table

    def records(
        self,
        jobs: Mapping[int, Job],
        sample: int = SAMPLE,
        threads: int = 1,
        watchers: Watchers = (),
    ) -> list[Record]:
        """`execute` the `jobs`, which go by their runs' numbers, and keep what the tables and
        traces need."""
        listed = list(jobs.values())
        sampler = AgentSampler(listed[0].periods, sample, len(jobs))
        runs = self.execute(listed, threads, [sampler, *watchers])
        samples, found = sampler.tables(), []
        for number, (row, periods, history), agents in zip(jobs, runs, samples, strict=True):
            tables = {"periods": arrow(periods), "agents": agents, "replay": replay(history)}
            found.append(Record({"run": number} | row, tables))
        return found


def split_learners(learners: Learners) -> tuple[Mapping[str, Learner], list[str] | None]:
    """The learners that were given as objects, and the names of all."""
    if learners is None:
        return {}, None
    names = list(learners) if isinstance(learners, Iterable) else [learners]
    if not all(isinstance(name, str) for name in names):
        raise InputError("Give each learner a name, as in {'mine': abm.Iterative(step=0.1)}.")
    own = learners if isinstance(learners, Mapping) else {}
    return own, [learners] if isinstance(learners, str) else list(dict.fromkeys(names))


@contextmanager
def _naming(job: Job) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        raise RunError(f"'{job.learner}', replicate {job.replicate}: {error}") from error


def _mean(column: Any) -> float:
    """Of the periods that have a value."""
    values = np.asarray(column, dtype=float)
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan


class _Clock(event.TimingListener):
    """A simulation's own time, without its watchers' or that of loading and compiling kernels."""

    def __init__(self, watchers: Watchers) -> None:
        super().__init__()
        self._watchers, self._origin = list(watchers), time.perf_counter()

    def read(self) -> float:
        return time.perf_counter() - self._origin - (self.duration if self.done else 0.0)

    def watch(self, period: Period) -> None:
        before = self.read()
        for watcher in self._watchers:
            watcher(period)
        self._origin += self.read() - before
