"""Work on many agents is cut into blocks that fit in cache, and spread over threads.

Block edges depend on the number of agents alone and results combine in block order, so the number
of threads never changes an answer.
"""

import functools
import gc
import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import numpy as np
from threadpoolctl import ThreadpoolController

from abm.errors import column_advice

BLOCK = 65_536
NEW_OBJECTS = 50_000
"""After so many, Python's garbage collector searches for cycles. By default it is 700."""

_pool: ContextVar[tuple[ThreadPoolExecutor | None, int]] = ContextVar("pool", default=(None, 1))
_native_pools = functools.cache(ThreadpoolController)


def blocks(agents: int) -> list[slice]:
    """Of like size, and even in number, so that no thread waits for another."""
    count = 1 if agents <= BLOCK else 2 * math.ceil(agents / (2 * BLOCK))
    return [slice(agents * k // count, agents * (k + 1) // count) for k in range(count)]


def each_block[T](work: Callable[[slice], T], agents: int) -> list[T]:
    """What `work` returns for each block, in order; or the error of the first block that fails.

    Each thread takes the next block by itself, this one too: waking a thread is dear.
    """
    if agents <= BLOCK:
        return [work(slice(0, agents))]
    waiting = enumerate(blocks(agents))
    done: dict[int, T] = {}
    failed: dict[int, Exception] = {}

    def serve() -> None:
        for index, block in waiting:
            try:
                done[index] = work(block)
            except Exception as error:
                failed[index] = error
                deque(waiting, maxlen=0)

    pool, threads = _pool.get()
    others = [pool.submit(serve) for _ in range(threads - 1)] if pool else []
    try:
        serve()
    finally:
        deque(waiting, maxlen=0)  # so that Ctrl-C stops the others too
    for other in others:
        other.result()
    if failed:
        raise failed[min(failed)]
    return [done[index] for index in sorted(done)]


@contextmanager
def computing(threads: int = 1) -> Iterator[None]:
    """Let `each_block` use `threads`, and keep BLAS to one, since its sums vary with the count.

    NumPy's warnings are off: `np.where` computes the branch that it discards, and what is kept is
    checked for being finite.
    """
    outer, _ = _pool.get()
    with ExitStack() as stack:
        if outer is None:
            # glibc hands freed memory back to the system, and every temporary then pays page
            # faults, until it has seen one large block freed (M_MMAP_THRESHOLD in mallopt(3)).
            np.empty(30 << 20, dtype=np.uint8)
            stack.enter_context(_native_pools().limit(limits=1))
            # Each search for cycles that reaches the libraries' objects takes as long as a run.
            first, *others = gc.get_threshold()
            gc.set_threshold(first and max(first, NEW_OBJECTS))
            stack.callback(gc.set_threshold, first, *others)
        pool = ThreadPoolExecutor(threads, initializer=np.seterr, initargs=("ignore",))
        for context in (np.errstate(all="ignore"), column_advice(), pool):
            stack.enter_context(context)
        stack.callback(_pool.reset, _pool.set((pool, threads)))
        yield


def available_cores() -> int:
    """Past a few threads, Python's interpreter lock and not arithmetic sets the pace."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 4)
