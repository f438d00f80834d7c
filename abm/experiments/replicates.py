"""All the runs of one `abm.run`: in lockstep where they can be, and on several cores."""

import math
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from abm._numerics.blocks import BLOCK
from abm._numerics.forks import shared_out
from abm.experiments.runner import Job, Runner
from abm.oracle.gains import GAINS, Gains
from abm.results.records import Record
from abm.simulation.lockstep import room_for
from abm.simulation.period import Period

type Progress = Callable[[str, int, int], None]
"""Is told a label, the work done, and the work in all."""

RUN, PERIOD, AGENT = 7e-3, 5e-5, 1e-8
"""The least seconds that a run takes: for itself, for each period, and for each agent in that."""
WORTH_FORKING = 0.05
"""The seconds of work from which other processes pay."""
FEWEST_TOGETHER = 3
"""Fewer replicates than this are as quick one by one."""


class Replicates:
    """A `count` of runs for each of the `learners`, all of one `size`. They are numbered by
    replicate, and within that by learner. `sample` is how many agents to keep of a period."""

    def __init__(
        self, runner: Runner, size: Job, learners: Sequence[str], count: int, sample: int
    ) -> None:
        self._runner, self._size, self._learners = runner, size, learners
        self._count, self._sample = count, sample
        self._planned, self._finished = count * len(learners), set[int]()
        self._process, self._told = os.getpid(), 0
        self._from_progress: Exception | None = None
        """What the caller's `progress` has raised to stop the work. It is no run's failure."""

    def records(self, threads: int, progress: Progress | None, in_order: bool) -> Generator[Record]:
        """Each run's, as soon as it is made. `in_order` has them played one by one, in this
        process."""
        size, runner = self._size, self._runner
        teams = self._teams(1 if in_order else room_for(runner.scenario, size.agents))
        seconds = self._planned * (RUN + size.periods * (PERIOD + size.agents * AGENT))
        forks = seconds > WORTH_FORKING and size.agents <= BLOCK and not in_order
        runner.prepare(size)  # once, and not in each copy

        def played(teams: list[list[int]]) -> Generator[Record]:
            copies = min(threads, len(teams)) - 1 if forks and teams else 0
            play = partial(self._play, threads=threads, progress=progress)
            with closing(shared_out(play, teams, copies)) as made:
                for records in made:
                    for record in records:
                        self._finished.add(record.row["run"])
                        yield record
                    self._tell(progress, records[0].row["learner"], 0)  # a copy tells nobody

        try:
            yield from played(teams)
        except Exception as error:
            if len(teams) == self._planned or error is self._from_progress:
                raise
        # After a failure the rest go one by one, so that the first run to fail is the one that is
        # named, and all before it are kept.
        yield from played([[run] for run in range(self._planned) if run not in self._finished])

    def _tell(self, progress: Progress | None, learner: str, under_way: int) -> None:
        """Of the finished runs' periods and so many more, if that is further than before."""
        periods = self._size.periods
        done = len(self._finished) * periods + under_way
        if progress and done > self._told and os.getpid() == self._process:
            self._told = done
            try:
                progress(learner, done, self._planned * periods)
            except Exception as error:
                self._from_progress = error
                raise

    def _teams(self, most: int) -> list[list[int]]:
        """A *team* is the numbers of some runs, at `most` so many, that are played in lockstep.
        Teams do not depend on the number of cores, but two cores can share them evenly."""
        numbers = np.arange(self._planned).reshape(self._count, -1)
        if min(most, self._count) < FEWEST_TOGETHER:
            return numbers.reshape(-1, 1).tolist()
        too_few_to_halve = self._count < 2 * FEWEST_TOGETHER and self._count <= most
        parts = 1 if too_few_to_halve else 2 * math.ceil(self._count / (2 * most))
        return [team for part in np.array_split(numbers, parts) for team in part.T.tolist()]

    def _play(self, team: list[int], threads: int, progress: Progress | None) -> list[Record]:
        learner = self._learners[team[0] % len(self._learners)]
        jobs = {
            number: replace(self._size, learner=learner, replicate=number // len(self._learners))
            for number in team
        }

        def report_progress(period: Period) -> None:
            self._tell(progress, learner, len(team) * period.number)

        records = self._runner.records(jobs, self._sample, threads, [report_progress])
        if self._runner.setup.calibration and self._runner.oracle:
            for record in records:
                record.row.update(self._gain_of(record.row))
        return records

    def _gain_of(self, row: Mapping[str, Any]) -> dict[str, float]:
        """The further columns of a run's `row`, where the scenario is calibrated."""
        if np.isnan(row["objective"]):  # the oracle has withheld it
            return dict.fromkeys(GAINS, np.nan)
        if row["learner"] == "oracle":
            return self._gains.of_the_best()
        return self._gains.of(np.array(row["params"]))

    @cached_property
    def _gains(self) -> Gains:
        periods = self._size.periods
        return Gains(self._runner.setup, self._runner.evaluator.at(periods), periods)
