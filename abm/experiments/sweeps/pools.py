"""Where runs are done. A pool has lanes, each of which takes one run at a time."""

import os
import signal
import sys
import threading
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, Protocol

import loky
import psutil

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
    """A pool has stopped waiting for a lane to open."""


class Pool(Protocol):
    parallel: bool
    """Whether `submit` returns before the run is done."""

    def lanes(self) -> Sequence[Hashable]:
        """Those that are open now."""

    def submit(self, lane: Any, run: int) -> Future[Outcome]: ...

    def result(self, future: Future[Outcome]) -> Outcome | Lost: ...

    def close(self) -> None: ...


class Here:
    """This process, where a debugger works."""

    parallel = False

    def __init__(self, plan: Plan) -> None:
        self._worker = worker.Worker(plan)

    def lanes(self) -> Sequence[Hashable]:
        return [0]

    def submit(self, lane: int, run: int) -> Future[Outcome]:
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
        self._parcel, self._workers = worker.parcel(plan, ship=False), workers
        # Left to loky, a worker would take "" on the path for the folder where Python started.
        self._place = Path.cwd(), [str(Path(entry).absolute()) for entry in sys.path]
        self._executors: dict[int, loky.ProcessPoolExecutor] = {}

    def lanes(self) -> Sequence[Hashable]:
        return range(self._workers)

    def submit(self, lane: int, run: int) -> Future[Outcome]:
        if lane not in self._executors:
            self._executors[lane] = loky.ProcessPoolExecutor(
                1, initializer=_begin, initargs=(self._parcel, os.getpid(), *self._place)
            )
        try:
            return self._executors[lane].submit(_execute, run)
        except loky.BrokenProcessPool:  # its process died, at work or idle
            self._executors.pop(lane).shutdown(kill_workers=True)
            return self.submit(lane, run)

    def result(self, future: Future[Outcome]) -> Outcome | Lost:
        died = isinstance(future.exception(), loky.BrokenProcessPool)
        return Lost.DIED if died else future.result()

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)


_parcel = b""


def _begin(parcel: bytes, parent: int, folder: Path, path: list[str]) -> None:
    """The parent alone prints results and answers Ctrl-C, and no worker outlives it."""
    global _parcel
    _parcel, sys.path[:] = parcel, path
    os.chdir(folder)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """Asks after the process itself: on Windows, `os.getppid` still names a parent that is dead."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _execute(run: int) -> Outcome:
    return worker.execute(_parcel, run)
