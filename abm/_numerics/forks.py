"""Independent jobs on several cores, in copies of this process.

Threads cannot share out small batches, whose time goes to Python itself, and a fresh process takes
seconds to load the libraries. A fork takes milliseconds, but a library that the user's model calls
may hang or fail in one. So nothing waits for a copy: this process does the jobs from the first on,
the copies do them from the last, and whatever has not come back by its turn is done here.
"""

import multiprocessing
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection


@contextmanager
def done_elsewhere[T](
    work: Callable[[int], T], jobs: Sequence[int], copies: int
) -> Iterator[dict[int, T]]:
    """A dict that fills up with the `work` of the later `jobs`, for as long as the block lasts."""
    done: dict[int, T] = {}
    # Windows cannot fork, and the system libraries of macOS do not allow it.
    if not copies or sys.platform != "linux" or multiprocessing.current_process().daemon:
        yield done
        return
    context, receivers = multiprocessing.get_context("fork"), list[Connection]()
    with ExitStack() as stack:
        # Python warns that a copy may hang, and there may be no memory for one more.
        with warnings.catch_warnings(action="ignore"), suppress(OSError):
            for place in range(copies):
                receiver, sender = context.Pipe(duplex=False)
                arguments = work, jobs[::-1][place::copies], sender, [*receivers, receiver]
                copy = context.Process(target=_serve, args=arguments, daemon=True)
                with sender:
                    copy.start()
                stack.callback(copy.join)
                stack.callback(copy.kill)
                receivers.append(receiver)
        for receiver in receivers:
            threading.Thread(target=_receive, args=(receiver, done), daemon=True).start()
        yield done


def _serve[T](
    work: Callable[[int], T], jobs: Sequence[int], sender: Connection, receivers: list[Connection]
) -> None:
    """A copy ends at its first error, which the original then meets and reports for itself."""
    try:
        for receiver in receivers:  # so that sending fails once the original is gone
            receiver.close()
        for job in jobs:
            sender.send((job, work(job)))
    finally:
        os._exit(0)


def _receive[T](receiver: Connection, done: dict[int, T]) -> None:
    with receiver, suppress(EOFError, OSError):
        while True:
            job, result = receiver.recv()
            done[job] = result
