"""A worker process that imports what this one does, prints no results, and never outlives it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import loky
import psutil

_SET_BY_US = "abm"
_payload = b""


class WorkerProcess:
    """It starts with its first task, and again after `idle` seconds without one. Its tasks can read
    the `payload`, which is sent only once."""

    def __init__(self, payload: bytes = b"", idle: float | None = None) -> None:
        # Left to loky, a worker would take "" on the path for the folder where Python started.
        path = [str(Path(entry).absolute()) for entry in sys.path]
        with _safe_import_path():
            self._executor = loky.ProcessPoolExecutor(
                1,
                timeout=idle,
                initializer=_start,
                initargs=(payload, os.getpid(), Path.cwd(), path),
            )

    def submit[T](self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        """Raises `loky.BrokenProcessPool` once the process has died."""
        with _safe_import_path():
            return self._executor.submit(task, *arguments)

    def kill(self) -> None:
        self._executor.shutdown(kill_workers=True)


def payload() -> bytes:
    """In a worker, the one that it was made with."""
    return _payload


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


def _start(payload: bytes, parent: int, folder: Path, path: list[str]) -> None:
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
