"""Doing the runs of a plan, in whichever process."""

import tempfile
import threading
import traceback
from collections import OrderedDict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cloudpickle

from abm.bench import Bench
from abm.errors import Error, RunError
from abm.loading import ScenarioFile
from abm.oracle.regret import Judge
from abm.results.records import Record
from abm.results.sources import require_unchanged, versions, with_sheet
from abm.sweeps.plan import Plan

ORACLES_KEPT = 3


class Failure(NamedTuple):
    error: str
    traceback: str = ""


type Outcome = bytes | Failure
"""A packed `Record`, or why there is none."""


class Worker:
    """Keeps the latest cell's bench, and the last few oracles, which are costly."""

    def __init__(self, plan: Plan, shipped: Mapping[str, bytes] | None = None) -> None:
        self._plan = plan
        self._judges: OrderedDict[tuple[int, ...], Judge] = OrderedDict()
        self._latest: tuple[int, Bench] | None = None
        self._paths: dict[str, str] | None = None
        if shipped is not None:
            self._copies, self._paths = tempfile.TemporaryDirectory(prefix="abm-"), {}
            for place, (name, content) in enumerate(shipped.items()):
                file = Path(plan.manifest["data"][name]["path"]).name
                copy = Path(self._copies.name, str(place), file)
                copy.parent.mkdir()
                copy.write_bytes(content)
                self._paths[name] = with_sheet(name, str(copy))

    def __call__(self, run: int) -> Outcome:
        plan = self._plan
        try:
            bench = self._bench(run)
            job = plan.job(run, bench.setup)
            bench.choose(job.learner, job.agents)
            record = bench.record(run, job, plan.options.sample, plan.options.threads)
            return Record(plan.keys(run) | record.row, record.tables).pack()
        except (Exception, SystemExit) as error:
            return Failure(self._cause(error), traceback.format_exc())

    def _bench(self, run: int) -> Bench:
        cell, world = run // self._plan.per_cell, self._plan.world(run)
        if self._latest is None or self._latest[0] != cell:
            bench = Bench(self._plan.setup(run, self._paths))
            bench.judge = self._judges[world] = self._judges.pop(world, bench.judge)
            if len(self._judges) > ORACLES_KEPT:
                self._judges.popitem(last=False)
            self._latest = cell, bench
        return self._latest[1]

    def _cause(self, error: BaseException) -> str:
        """The message, and the line of the user's file if it was there."""
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        source = self._plan.source
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if isinstance(source, ScenarioFile) and frame.filename == str(source.path):
                return f"{cause} ({source.path.name}, line {frame.lineno}: {frame.line})"
        return cause


def parcel(plan: Plan, ship: bool) -> bytes:
    """All that another process needs; with `ship`, even if it has none of the user's files."""
    files = {n: file for n, file in plan.manifest["data"].items() if "in_scenario" not in file}
    shipped = None
    if ship:
        shipped = {name: Path(require_unchanged(file)).read_bytes() for name, file in files.items()}
    return cloudpickle.dumps((plan, shipped))


_one_at_a_time = threading.Lock()
"""An oracle, and the limit on BLAS's threads, cannot be shared by a worker's threads."""


def execute(parcel: bytes, run: int) -> Outcome:
    with _one_at_a_time:
        return _opened(parcel)(run)


@lru_cache(maxsize=2)
def _opened(parcel: bytes) -> Worker:
    plan, shipped = cloudpickle.loads(parcel)
    ours, theirs = versions()["strategic-abm"], plan.manifest["versions"]["strategic-abm"]
    if ours != theirs:
        raise RunError(f"a worker has strategic-abm {ours}, and the sweep {theirs}")
    return Worker(plan, shipped)
