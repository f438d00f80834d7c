"""Outcomes that reach the planner late, each after its own delay."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from abm.core.batch import Batch
from abm.errors import InputError, unknown
from abm.scenario.scenario import Scenario
from abm.simulation.trial import objective_outcomes


class Deliveries:
    """The batches that are on their way to the planner of a `scenario`, whose outcomes have these
    `names`. A batch is *due* once the objective can be worked out from what has arrived."""

    def __init__(self, scenario: Scenario, names: tuple[str, ...]) -> None:
        self._scenario = scenario
        self._waiting: dict[int, list[Batch]] = {}
        if not isinstance(scenario.delay, Mapping):
            self._delays, self.due = np.full(max(len(names), 1), scenario.delay), scenario.delay
            return
        if not names:
            raise InputError("For a delay of each outcome, `outcome` must return a dict of them.")
        for name in scenario.delay.keys() - names:
            raise unknown("outcome", name, names)
        self._delays = np.array([scenario.delay.get(name, 0) for name in names])
        needed = objective_outcomes(scenario)
        self.due = max((scenario.delay.get(name, 0) for name in needed), default=0)

    @property
    def immediate(self) -> bool:
        """Whether everything arrives in its own period."""
        return not self._delays.any()

    def send(self, batch: Batch) -> list[int]:
        """Put `batch` on its way. Returns the periods in which, for the first time, anything is to
        arrive."""
        times = sorted({batch.period + delay for delay in (self.due, *self._delays.tolist())})
        new = [time for time in times if time not in self._waiting]
        for time in times:
            self._waiting.setdefault(time, []).append(batch)
        return new

    def receive(self, period: int) -> Iterator[tuple[Batch, bool]]:
        """Each batch of which something arrives in `period`, oldest first, and whether it is due.
        What is not known of it yet is NaN."""
        for batch in self._waiting.pop(period):
            age = period - batch.period
            yield self._as_known(batch, age), age == self.due

    def _as_known(self, batch: Batch, age: int) -> Batch:
        if not (late := self._delays > age).any():
            return batch
        unknowns = ("outcome", "value") if age < self.due else ("outcome",)
        missing = dict.fromkeys(self._scenario.declared.needing(*unknowns), np.nan)
        known: dict[str, Any] = {"statistics": {**batch.statistics, **missing}}
        if batch.bounded and missing:
            known["bounded"] = batch.bounded.without(
                [name in missing for name in self._scenario.bounds]
            )
        if "outcome" in vars(batch):
            known["outcome"] = np.where(late[:, None], np.nan, batch.outcome)
        if age < self.due:
            known["value"] = np.full(len(batch), np.nan)
        return batch.with_columns(**known)
