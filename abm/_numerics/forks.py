"""Work on several cores, in copies of this process.

Threads cannot share out small batches, whose time goes to Python itself, and a fresh process takes
seconds to load the libraries. A fork takes milliseconds, but a library that the user's model calls
may hang or fail in one. So nothing depends on a copy: what it has not done in time is done here.
"""

import multiprocessing
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection

PATIENCE = 1.0
"""The seconds for which to wait for a copy that is still getting ready."""


@contextmanager
def done_elsewhere[T](
    work: Callable[[int], T], jobs: Sequence[int], copies: int
) -> Iterator[dict[int, T]]:
    """A dict that fills up with the `work` of the `jobs`, from the last one backwards, for as long
    as the block lasts. This process is to do them from the first on."""
    done: dict[int, T] = {}

    def serve(own: Sequence[int], original: Connection) -> None:
        for job in own:
            original.send((job, work(job)))

    def receive(copy: Connection) -> None:
        with copy, suppress(EOFError, OSError):
            while True:
                job, result = copy.recv()
                done[job] = result

    with _copies([partial(serve, jobs[::-1][place::copies]) for place in range(copies)]) as started:
        for copy in started:
            threading.Thread(target=receive, args=(copy,), daemon=True).start()
        yield done


@contextmanager
def prepared_elsewhere[T](
    prepare: Callable[[], object], work: Callable[..., T]
) -> Iterator[Callable[..., T]]:
    """Stands for `work`, whose first call goes to a copy that has meanwhile run `prepare`."""

    def serve(original: Connection) -> None:
        prepare()
        original.send("ready")
        original.send(work(*original.recv()))

    def call(*arguments: object) -> T:
        if started:
            with started.pop() as copy, suppress(EOFError, OSError):
                if copy.poll(PATIENCE) and copy.recv():
                    copy.send(arguments)
                    return copy.recv()
        return work(*arguments)

    with _copies([serve]) as started:
        yield call


@contextmanager
def _copies(tasks: Sequence[Callable[[Connection], None]]) -> Iterator[list[Connection]]:
    """A connection to a copy for each of the `tasks`, as far as copies can be had. A task is given
    the other end. The copies are killed when the block ends."""
    started: list[Connection] = []
    with ExitStack() as stack:
        # Windows cannot fork, and the system libraries of macOS do not allow it.
        if sys.platform == "linux" and not multiprocessing.current_process().daemon:
            context = multiprocessing.get_context("fork")
            # Python warns that a copy may hang, and there may be no memory for one more.
            with warnings.catch_warnings(action="ignore"), suppress(OSError):
                for task in tasks:
                    ours, theirs = context.Pipe()
                    arguments = task, theirs, [*started, ours]
                    copy = context.Process(target=_in_a_copy, args=arguments, daemon=True)
                    with theirs:
                        copy.start()
                    stack.callback(copy.join)
                    stack.callback(copy.kill)
                    started.append(ours)
        yield started


def _in_a_copy(
    task: Callable[[Connection], None], original: Connection, inherited: list[Connection]
) -> None:
    """A copy ends at its first error, which the original then meets and reports for itself."""
    try:
        for connection in inherited:  # so that its own breaks once the original is gone
            connection.close()
        task(original)
    finally:
        os._exit(0)
