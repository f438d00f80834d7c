"""Where runs are done. A pool has a slot for each worker, which takes one run at a time."""

import os
import signal
import sys
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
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
        # Left to loky, a worker would take "" on the path for the folder where Python started.
        self._folder_and_path = Path.cwd(), [str(Path(entry).absolute()) for entry in sys.path]
        self._executors: dict[int, loky.ProcessPoolExecutor] = {}

    def slots(self) -> Sequence[Hashable]:
        return range(self._workers)

    def submit(self, slot: int, run: int) -> Future[Outcome]:
        if slot not in self._executors:
            with _safe_import_path():
                self._executors[slot] = loky.ProcessPoolExecutor(
                    1,
                    initializer=_start_worker,
                    initargs=(self._payload, os.getpid(), *self._folder_and_path),
                )
                return self._executors[slot].submit(_execute, run)  # which starts the process
        try:
            return self._executors[slot].submit(_execute, run)
        except loky.BrokenProcessPool:  # its process died, at work or idle
            self._executors.pop(slot).shutdown(kill_workers=True)
            return self.submit(slot, run)

    def result(self, future: Future[Outcome]) -> Outcome | Lost:
        died = isinstance(future.exception(), loky.BrokenProcessPool)
        return Lost.DIED if died else future.result()

    def close(self) -> None:
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)


_SET_BY_US = "abm"


@contextmanager
def _safe_import_path() -> Iterator[None]:
    """A Python that starts in this block does not import from the working directory, where a file
    such as random.py would hide the module that loky needs."""
    if "PYTHONSAFEPATH" in os.environ:
        yield
        return
    os.environ["PYTHONSAFEPATH"] = _SET_BY_US
    try:
        yield
    finally:
        del os.environ["PYTHONSAFEPATH"]


_payload = b""


def _start_worker(payload: bytes, parent: int, folder: Path, path: list[str]) -> None:
    """The parent alone prints results and answers Ctrl-C, and no worker outlives it."""
    global _payload
    _payload, sys.path[:] = payload, path
    os.chdir(folder)
    if os.environ.get("PYTHONSAFEPATH") == _SET_BY_US:  # not for programs that the user starts
        del os.environ["PYTHONSAFEPATH"]
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """Exit when the parent does. On Windows, `os.getppid` still names a dead parent."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _execute(run: int) -> Outcome:
    return worker.execute(_payload, run)
