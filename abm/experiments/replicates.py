"""All the runs of one `abm.run`: side by side where they can be, and on several cores."""

import math
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from abm._numerics.blocks import BLOCK
from abm._numerics.forks import shared_out
from abm.experiments.runner import Job, Runner
from abm.oracle.gains import GAINS, Gains
from abm.results.records import Record
from abm.simulation.period import Period
from abm.simulation.side_by_side import room_for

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
        self._planned, self._finished, self._process = count * len(learners), 0, os.getpid()

    def records(self, threads: int, progress: Progress | None, in_order: bool) -> Generator[Record]:
        """Each run's, as soon as it is made. `in_order` has them played one by one, in this
        process."""
        size, runner = self._size, self._runner
        together = 1 if in_order else room_for(runner.scenario, size.agents)
        groups, copies = self._groups(together), 0
        seconds = self._planned * (RUN + size.periods * (PERIOD + size.agents * AGENT))
        if seconds > WORTH_FORKING and size.agents <= BLOCK and not in_order:
            copies = min(threads, len(groups)) - 1
        runner.prepare(size)  # once, and not in each copy

        def attempt(group: list[int]) -> tuple[list[int], list[Record] | None]:
            try:
                return group, self._play(group, threads, progress)
            except Exception:
                if len(group) == 1:
                    raise
                return group, None

        with closing(shared_out(attempt, groups, copies)) as attempts:
            for group, made in attempts:
                # One by one, a failure names its own run, and those before it are kept.
                for record in made or (self._play([run], threads, progress)[0] for run in group):
                    self._finished += 1
                    yield record

    def _groups(self, most: int) -> list[list[int]]:
        """The numbers of the runs that are played together, at `most` so many. They do not depend
        on the number of cores, but two cores can share them evenly."""
        numbers = np.arange(self._planned).reshape(self._count, -1)
        if min(most, self._count) < FEWEST_TOGETHER:
            return numbers.reshape(-1, 1).tolist()
        parts = 2 * math.ceil(self._count / (2 * most))
        parts = 1 if self._count <= most and self._count < 2 * FEWEST_TOGETHER else parts
        return [group for part in np.array_split(numbers, parts) for group in part.T.tolist()]

    def _play(self, group: list[int], threads: int, progress: Progress | None) -> list[Record]:
        periods, learner = self._size.periods, self._learners[group[0] % len(self._learners)]
        jobs = {
            number: replace(self._size, learner=learner, replicate=number // len(self._learners))
            for number in group
        }

        def report_progress(period: Period) -> None:
            if progress and os.getpid() == self._process:
                done = self._finished * periods + len(group) * period.number
                progress(learner, done, self._planned * periods)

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
