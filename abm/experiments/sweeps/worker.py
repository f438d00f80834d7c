"""Doing the runs of a plan, in whichever process."""

import os
import sys
import tempfile
import threading
import traceback
import uuid
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cloudpickle

from abm._io.imports import is_users
from abm._io.neighbours import as_written
from abm.errors import Error, InputError, RunError
from abm.experiments.runner import Runner
from abm.experiments.sweeps.plan import Plan
from abm.experiments.sweeps.reads import Reads, recording
from abm.experiments.sweeps.snapshots import Snapshot
from abm.oracle.regret import RegretEvaluator
from abm.results.data_files import require_unchanged, with_sheet
from abm.results.manifest import versions
from abm.results.records import Record
from abm.scenario.file import ScenarioFile

ORACLES_KEPT = 3


class Failure(NamedTuple):
    error: str
    traceback: str = ""


class Finished(NamedTuple):
    record: bytes
    """A packed `Record`."""
    reads: Reads
    """The files that were read for it."""


type Outcome = Finished | Failure


class Worker:
    """Does runs. It keeps the latest cell's `Runner`, and the last few `RegretEvaluator`s, whose
    optima are costly to find."""

    def __init__(self, plan: Plan, shipped: Mapping[str, bytes] | None = None) -> None:
        self._plan = plan
        self.reads: Reads = {}
        """The files read before the first run, which the first to finish reports."""
        self._evaluators: OrderedDict[tuple[int, ...], RegretEvaluator] = OrderedDict()
        self._latest: tuple[int, Runner] | None = None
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
        plan, reads = self._plan, dict(self.reads)
        try:
            with recording(reads):
                runner = self._runner(run)
                job = plan.job(run, runner.setup)
                runner.choose(job.learner, job.agents)
                (record,) = runner.records({run: job}, plan.options.sample, plan.options.threads)
            packed = Record(plan.keys(run) | record.row, record.tables).pack()
        except (Exception, SystemExit) as error:
            # Nothing that it read is used again, so its files may be mended before a resumption.
            self._latest = None
            return Failure(self._cause(error), traceback.format_exc())
        self.reads = {}
        return Finished(packed, {name: it for name, it in reads.items() if not self._is_copy(name)})

    def _is_copy(self, name: str) -> bool:
        return self._paths is not None and name.startswith(self._copies.name)

    def _runner(self, run: int) -> Runner:
        cell, scenario_key = run // self._plan.per_cell, self._plan.scenario_key(run)
        if self._latest is None or self._latest[0] != cell:
            runner = Runner(self._plan.setup(run, self._paths), self._plan.options.oracle)
            runner.evaluator = self._evaluators[scenario_key] = self._evaluators.pop(
                scenario_key, runner.evaluator
            )
            if len(self._evaluators) > ORACLES_KEPT:
                self._evaluators.popitem(last=False)
            self._latest = cell, runner
        return self._latest[1]

    def _cause(self, error: BaseException) -> str:
        """The message, and the line of the user's file if it was there."""
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        cause, source = as_written(cause), self._plan.source
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if isinstance(source, ScenarioFile) and frame.filename == str(source.path):
                return f"{cause} ({source.path.name}, line {frame.lineno}: {frame.line})"
        return cause


class _Payload(NamedTuple):
    version: str
    sender: tuple[str, int]
    file: ScenarioFile | None
    before: Snapshot
    after: Snapshot
    plan: bytes
    """Opened last, because it may refer to the user's modules."""
    shipped: dict[str, bytes] | None
    import_path: list[str]
    """The user's own folders on the sender's import path."""


_SESSION = uuid.uuid4().hex


def _this_process() -> tuple[str, int]:
    return _SESSION, os.getpid()


def pack_plan(plan: Plan, ship: bool) -> bytes:
    """All that another process needs; with `ship`, even if it has none of the user's files."""
    files = {n: file for n, file in plan.manifest["data"].items() if "in_scenario" not in file}
    shipped = None
    if ship:
        shipped = {name: Path(require_unchanged(file)).read_bytes() for name, file in files.items()}
    assert plan.first_cell is not None
    before, after = plan.first_cell.before, plan.first_cell.after
    try:
        pickled = after.dumps(replace(plan, first_cell=None))
    except Exception as error:  # each class refuses in its own way
        raise InputError(
            f"The scenario, its settings or a learner cannot be sent to a worker: {error}."
            " Make that object in a scenario file, or use workers=0."
        ) from error
    file = plan.source if isinstance(plan.source, ScenarioFile) else None
    version = versions()["strategic-abm"]
    folders = [str(it) for entry in sys.path if is_users(it := Path(entry).absolute())]
    return cloudpickle.dumps(
        _Payload(version, _this_process(), file, before, after, pickled, shipped, folders)
    )


_one_at_a_time = threading.Lock()
"""An oracle, and the limit on BLAS's threads, cannot be shared by a worker's threads."""


def execute(packed: bytes, run: int) -> Outcome:
    """Do one run of the plan that `pack_plan` packed."""
    with _one_at_a_time, _also_importing_from(_unpacked(packed).import_path):
        return _worker_for(packed)(run)


@contextmanager
def _also_importing_from(folders: list[str]) -> Iterator[None]:
    """A dask worker that shares the sender's disk finds the sender's modules, after its own."""
    added = [folder for folder in folders if folder not in sys.path]
    sys.path += added
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in added]


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> _Payload:
    return cloudpickle.loads(packed)


@lru_cache(maxsize=1)  # the user's modules can be in the state of one sweep only
def _worker_for(packed: bytes) -> Worker:
    payload = _unpacked(packed)
    if (ours := versions()["strategic-abm"]) != payload.version:
        raise RunError(f"a worker has strategic-abm {ours}, and the sweep {payload.version}")
    reads: Reads = {}
    if payload.sender != _this_process():  # dask's workers may be threads of the sender
        with recording(reads):
            _load_users_code(payload)
    worker = Worker(payload.after.loads(payload.plan), payload.shipped)
    worker.reads |= reads
    return worker


def _load_users_code(payload: _Payload) -> None:
    """Repeat the steps of the sweep's own process, whatever an earlier sweep has left here."""
    imported = payload.file.imported_as().values() if payload.file else ()
    for module in {*payload.before.modules, *payload.after.modules, *imported}:
        sys.modules.pop(module, None)
    if payload.file:
        payload.file.forget()
        payload.before.restore()
        payload.file.function()
    payload.after.restore()
