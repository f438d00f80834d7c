"""Where runs are done. A pool has a slot for each worker, which takes one run at a time."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from enum import Enum, auto
from typing import Any, Protocol

import loky

from abm._io.processes import WorkerProcess, payload
from abm.errors import RunError
from abm.experiments.sweeps import worker
from abm.experiments.sweeps.plan import Plan
from abm.experiments.sweeps.worker import Outcome


class Lost(Enum):
    """Why a run has no outcome."""

    DIED = auto()
    """Its worker died at it."""
    LEFT = auto()
    """Its worker was shut down, or died at something else."""


class NoWorkers(RunError):
    """A pool has stopped waiting for a worker."""


class Pool(Protocol):
    parallel: bool
    """Whether `submit` returns before the run is done."""

    def slots(self) -> Sequence[Hashable]:
        """The slots whose workers are there now."""

    def submit(self, slot: Any, run: int) -> Future[Outcome]: ...

    def result(self, future: Future[Outcome]) -> Outcome | Lost: ...

    def close(self) -> None: ...


class InProcess:
    """This process, where a debugger works."""

    parallel = False

    def __init__(self, plan: Plan) -> None:
        self._worker = worker.Worker(plan)

    def slots(self) -> Sequence[Hashable]:
        return [0]

    def submit(self, slot: int, run: int) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(self._worker(run))
        return future

    def result(self, future: Future[Outcome]) -> Outcome | Lost:
        return future.result()

    def close(self) -> None:
        pass


class Processes:
    """An executor for each process, so that a death breaks one and the run to blame is known."""

    parallel = True

    def __init__(self, plan: Plan, workers: int) -> None:
        self._payload, self._workers = worker.pack_plan(plan, ship=False), workers
        self._processes: dict[int, WorkerProcess] = {}

    def slots(self) -> Sequence[Hashable]:
        return range(self._workers)

    def submit(self, slot: int, run: int) -> Future[Outcome]:
        if slot not in self._processes:
            self._processes[slot] = WorkerProcess(self._payload)
        try:
            return self._processes[slot].submit(_execute, run)
        except loky.BrokenProcessPool:  # it died, at work or idle
            self._processes.pop(slot).kill()
            return self.submit(slot, run)

    def result(self, future: Future[Outcome]) -> Outcome | Lost:
        died = isinstance(future.exception(), loky.BrokenProcessPool)
        return Lost.DIED if died else future.result()

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()


def _execute(run: int) -> Outcome:
    return worker.execute(payload(), run)
