"""The workers of a dask scheduler as a pool, while they come and go."""

import logging
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import CancelledError
from typing import Any

from abm.errors import InputError, RunError
from abm.experiments.sweeps import worker
from abm.experiments.sweeps.plan import Plan
from abm.experiments.sweeps.pools import Lost, NoWorkers
from abm.experiments.sweeps.worker import Outcome

WARN_AFTER, GIVE_UP_AFTER = 10.0, 60.0
"""Seconds without a worker. A cluster that has had none yet may be queued, and is waited for."""


class Cluster:
    """Each worker is one slot, so that a death has one run to blame. A run is tied to its worker
    and cancelled when that goes: dask would try it on the others, and kill those too."""

    parallel = True

    def __init__(self, plan: Plan, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError(
                "A scheduler needs dask. In the folder of strategic-abm, run:"
                ' pip install ".[cluster]"'
            ) from None
        payload = worker.pack_plan(plan, ship=True)
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No dask scheduler answers at {address}: {error}") from None
        self._address, self._killed = address, distributed.KilledWorker
        self._workers: list[str] = []
        self._asked = -float("inf")
        self._last_had_worker = time.monotonic()
        self._had_workers = self._warned = False
        self._latest: dict[str, Any] = {}
        """Each worker's latest future."""
        self._gone: set[str] = set()
        self._fatal: set[str] = set()
        """The keys of the tasks whose workers died before handing over a result."""
        self._client.subscribe_topic("all", self._on_event)
        # As a task's result it travels once, and the scheduler makes it again if it is lost.
        self._payload = self._client.submit(bytes, payload, pure=False)

    def slots(self) -> Sequence[Hashable]:
        if time.monotonic() - self._asked > 1:
            self._require_scheduler()
            self._workers, self._asked = list(self._client.nthreads()), time.monotonic()
            self._watch_for_none()
        return [address for address in self._workers if address not in self._gone]

    def submit(self, slot: str, run: int) -> Any:
        self._require_scheduler()
        future = self._latest[slot] = self._client.submit(
            worker.execute, self._payload, run, workers=slot, pure=False
        )
        if slot in self._gone:  # it went just now, too early for `_on_event` to see this run
            future.cancel()
        return future

    def result(self, future: Any) -> Outcome | Lost:
        try:
            return future.result()
        except self._killed:
            return Lost.DIED
        except CancelledError:
            self._require_scheduler()
            return Lost.DIED if future.key in self._fatal else Lost.LEFT
        except InputError:
            raise
        except Exception as error:  # a run's own errors come back as a Failure
            raise RunError(
                f"The cluster cannot run this sweep: {error}. Its scheduler and workers need the"
                " packages that are installed here."
            ) from error

    def close(self) -> None:
        if self._client.status == "running":
            self._client.unsubscribe_topic("all")  # or the scheduler logs an error as we leave
        self._client.close()

    async def _on_event(self, event: tuple[float, Any]) -> None:
        """Called in the client's own thread."""
        _, details = event
        action = details.get("action") if isinstance(details, dict) else None
        if action == "add-worker":
            self._gone.discard(details["worker"])
        elif action == "remove-worker":
            self._gone.add(details["worker"])
            if not details.get("expected"):
                self._fatal.update(details["processing-tasks"], details["lost-computed-tasks"])
            if (future := self._latest.pop(details["worker"], None)) is not None:
                await self._client.cancel(future, asynchronous=True)

    def _watch_for_none(self) -> None:
        if self._workers:
            self._last_had_worker, self._had_workers, self._warned = self._asked, True, False
            return
        waited = self._asked - self._last_had_worker
        if self._had_workers and waited > GIVE_UP_AFTER:
            raise NoWorkers(f"The cluster had no worker left for {GIVE_UP_AFTER:g} seconds.")
        if waited > WARN_AFTER and not self._warned:
            self._warned = True
            logging.getLogger(__name__).warning("Waiting: %s has no worker.", self._address)

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise RunError("The connection to the dask scheduler was lost.")
