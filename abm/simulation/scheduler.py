"""The phases of a period, and shocks, on Mesa's event clock."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial
from typing import cast

import mesa
from mesa.time import Priority


class Phase(IntEnum):
    """Each phase has its own priority, since Mesa breaks ties by a process-wide counter.
    Its own step, in which a period is played, has the priority 1."""

    DELIVER = 2  # outcomes that come late
    CLOSE = 3
    SHOCK = 4  # for the period that follows


class Scheduler:
    """Period t happens at time t. Callbacks are held here, because Mesa holds them only weakly."""

    def __init__(self, model: mesa.Model) -> None:
        self._model = model
        self._period: Iterator[Phase] | None = None
        self._resume = partial(self._next_phase)  # far cheaper to refer to weakly than a method
        self._held: dict[Callable[[], None], Callable[[], None]] = {}

    def start(self, period: Iterator[Phase]) -> None:
        """Run the generator `period`. Each time it yields a phase, it goes on as that phase's
        event."""
        self._period = period
        self._next_phase()

    def once(self, period: int, phase: Phase, callback: Callable[[], None]) -> None:
        """Call `callback` in one `phase` of one `period`."""
        callback = self._held.setdefault(callback, callback)
        self._model.schedule_event(callback, at=period, priority=cast(Priority, phase))

    def _next_phase(self) -> None:
        assert self._period is not None
        if (phase := next(self._period, None)) is None:
            self._period = None  # a generator cannot be pickled, even a finished one
        else:
            model = self._model
            model.schedule_event(self._resume, at=model.time, priority=cast(Priority, phase))
