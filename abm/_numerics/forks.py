"""Work on several cores, in copies of this process.

Threads cannot share out small batches, whose time goes to Python itself, and a fresh process takes
seconds to load the libraries. A fork takes milliseconds, but a library that the user's model calls
may hang or fail in one. So nothing depends on a copy: what it has not done in time is done here.
"""

import gc
import multiprocessing
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, wait

import numpy as np

PATIENCE = 1.0
"""The seconds for which to wait for a copy that is still getting ready."""


def shared_out[J, T](work: Callable[[J], T], jobs: Sequence[J], copies: int) -> Generator[T]:
    """The `work` of all the `jobs`, in the order in which it gets done. This process takes them
    from the first on, and so many `copies` from the last."""
    done, longest = set[int](), 0.0

    def serve(share: Sequence[int], original: Connection) -> None:
        with ThreadPoolExecutor(1) as sender:  # since the original reads only between its own jobs
            for index in share:
                if original.poll():  # it sends nothing, so it has gone, as when it is killed
                    return
                sender.submit(original.send_bytes, pickle.dumps((index, work(jobs[index]))))

    shares = [range(len(jobs))[::-1][place::copies] for place in range(copies)]
    with _copies([partial(serve, share) for share in shares]) as started:
        for index, job in enumerate(jobs):
            while index not in done:
                # A job that a copy has begun is worth waiting for, as long as doing it would take.
                begun = index + copies in done or index + copies >= len(jobs)
                if message := _next_message(started, longest if begun else 0):
                    finished, found = pickle.loads(message)
                else:
                    began = time.monotonic()
                    finished, found = index, work(job)
                    longest = max(longest, time.monotonic() - began)
                if finished not in done:
                    done.add(finished)
                    yield found


def _next_message(copies: list[Connection], patience: float) -> bytes | None:
    """From any of the `copies`, within so many seconds. One that has ended leaves the list."""
    while copies and (ready := wait(copies, patience)):
        copy = next(each for each in copies if each in ready)
        try:
            return copy.recv_bytes()
        except (EOFError, OSError):
            copies.remove(copy)
    return None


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
                    started.append(stack.enter_context(ours))
        yield started


def _in_a_copy(
    task: Callable[[Connection], None], original: Connection, inherited: list[Connection]
) -> None:
    """A copy ends at its first error, which the original then meets and reports for itself."""
    try:
        gc.freeze()  # a search for cycles would touch, and so copy, all of the original's memory
        # A user's code that draws from this stream must not repeat the original's numbers.
        np.random.seed()  # noqa: NPY002
        for connection in inherited:  # so that its own breaks once the original is gone
            connection.close()
        task(original)
    finally:
        os._exit(0)
