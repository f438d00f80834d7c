"""Handing runs to a pool's lanes, and trying again when a worker dies."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue

from abm.experiments.sweeps.pools import Lost, Pool
from abm.experiments.sweeps.worker import Failure, Outcome

ATTEMPTS = 3


class Shares:
    """Each lane works through a stretch of neighbouring runs, which share an oracle. A lane with
    none left takes the far half of the longest stretch."""

    def __init__(self, runs: Sequence[int]) -> None:
        self._stretches: dict[Hashable, deque[int]] = {}
        self._runs = runs

    def take(self, lane: Hashable) -> int | None:
        own = self._stretches.setdefault(lane, deque(() if self._stretches else self._runs))
        if not own:
            longest = max(self._stretches.values(), key=len)
            own.extendleft(longest.pop() for _ in range((len(longest) + 1) // 2))
        return own.popleft() if own else None

    def put_back(self, lane: Hashable, run: int) -> None:
        self._stretches[lane].appendleft(run)


def outcomes(pool: Pool, runs: Sequence[int]) -> Iterator[tuple[int, Outcome] | None]:
    """Each run's outcome as it comes, and None for every second in which there is none."""
    shares, left = Shares(runs), len(runs)
    deaths: Counter[int] = Counter()
    busy: dict[Future[Outcome], tuple[Hashable, int]] = {}
    ended: SimpleQueue[Future[Outcome]] = SimpleQueue()

    def fill() -> None:
        taken = {lane for lane, _ in busy.values()}
        for lane in pool.lanes():
            if lane not in taken and (run := shares.take(lane)) is not None:
                future = pool.submit(lane, run)
                busy[future] = lane, run
                future.add_done_callback(ended.put)

    while left:
        fill()
        try:
            future = ended.get(timeout=1)
        except Empty:
            yield None
            continue
        lane, run = busy.pop(future)
        outcome = pool.result(future)
        if isinstance(outcome, Lost):
            deaths[run] += outcome is Lost.DIED
            if deaths[run] < ATTEMPTS:
                shares.put_back(lane, run)
                continue
            outcome = Failure(f"Its worker died {ATTEMPTS} times: out of memory, or a crash.")
        left -= 1
        if pool.parallel and left:
            fill()  # so that no worker waits while this outcome is written to disk
        yield run, outcome
