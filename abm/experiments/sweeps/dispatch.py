"""Handing runs to a pool's slots, and trying again when a worker dies."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue

from abm.experiments.sweeps.pools import Lost, Pool
from abm.experiments.sweeps.worker import Failure, Outcome

ATTEMPTS = 3


class RunQueues:
    """Each slot works through a queue of neighbouring runs, which share an oracle. A slot with
    none left takes the far half of the longest queue."""

    def __init__(self, runs: Sequence[int]) -> None:
        self._queues: dict[Hashable, deque[int]] = {}
        self._runs = runs

    def take(self, slot: Hashable) -> int | None:
        own = self._queues.setdefault(slot, deque(() if self._queues else self._runs))
        if not own:
            longest = max(self._queues.values(), key=len)
            own.extendleft(longest.pop() for _ in range((len(longest) + 1) // 2))
        return own.popleft() if own else None

    def put_back(self, slot: Hashable, run: int) -> None:
        self._queues[slot].appendleft(run)


def outcomes(pool: Pool, runs: Sequence[int]) -> Iterator[tuple[int, Outcome] | None]:
    """Each run's outcome as it comes, and None for every second in which there is none."""
    queues, left = RunQueues(runs), len(runs)
    deaths: Counter[int] = Counter()
    busy: dict[Future[Outcome], tuple[Hashable, int]] = {}
    ended: SimpleQueue[Future[Outcome]] = SimpleQueue()

    def fill() -> None:
        taken = {slot for slot, _ in busy.values()}
        for slot in pool.slots():
            if slot not in taken and (run := queues.take(slot)) is not None:
                future = pool.submit(slot, run)
                busy[future] = slot, run
                future.add_done_callback(ended.put)

    while left:
        fill()
        try:
            future = ended.get(timeout=1)
        except Empty:
            yield None
            continue
        slot, run = busy.pop(future)
        outcome = pool.result(future)
        if isinstance(outcome, Lost):
            deaths[run] += outcome is Lost.DIED
            if deaths[run] < ATTEMPTS:
                queues.put_back(slot, run)
                continue
            outcome = Failure(f"Its worker died {ATTEMPTS} times: out of memory, or a crash.")
        left -= 1
        if pool.parallel and left:
            fill()  # so that no worker waits while this outcome is written to disk
        yield run, outcome
