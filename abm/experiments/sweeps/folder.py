"""A sweep's folder. It is consistent at every moment, so a sweep can be killed at any time.

The manifest is written first. Each finished run then becomes one file under `parts/`. At the end
the parts are joined into tables, the manifest says so, and only then are the parts removed.
"""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from abm._io.files import DRAFTS, atomically
from abm.errors import InputError
from abm.experiments.sweeps.plan import SAMPLE, Plan
from abm.experiments.sweeps.reads import changed
from abm.results.locks import is_vacant, locked
from abm.results.manifest import differences, read_manifest, write_manifest
from abm.results.records import TABLES, Record
from abm.results.saving import store_everyone
from abm.results.store import load
from abm.results.table_files import PARTS, write_tables


class SweepFolder:
    """The folder of one sweep while it runs. Make it with `open_folder`."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self._plan, self._parts = path, plan, path / PARTS
        self._manifest = _earlier(path, plan) or plan.manifest | {"state": "running"}
        if self._manifest["state"] != "complete":  # the runs to come are of today's format
            self._manifest["format"] = plan.manifest["format"]
        self.reads = self._manifest.get("reads", {}) | plan.manifest["reads"]
        """The files that the runs have read. Those added here are stored with the next run."""
        self._require_same_agents()
        for draft in (*path.glob(DRAFTS), *self._parts.glob(DRAFTS)):
            draft.unlink()
        if self._manifest["state"] == "complete":
            self._clear()
        else:
            self._update_manifest(state="running", failures=[], trace=plan.manifest["trace"])
            self._parts.mkdir(exist_ok=True)

    def missing(self) -> list[int]:
        if self._manifest["state"] == "complete":
            return []
        done = {int(part.stem) for part in self._parts.glob("*.zip") if _is_intact(part)}
        return [run for run in range(self._plan.size) if run not in done]

    def add(self, run: int, packed: bytes) -> None:
        if self.reads != self._manifest.get("reads"):
            self._update_manifest(reads=dict(self.reads))
        with atomically(self._part(run)) as draft:
            draft.write_bytes(packed)

    def discard(self, runs: list[int]) -> None:
        for run in runs:
            self._part(run).unlink(missing_ok=True)

    def finish(self, failures: list[dict[str, Any]]) -> None:
        """Write the tables. The parts stay if any run failed, for the next attempt to add to."""
        if self._manifest["state"] == "complete":
            return
        failed = {failure["run"] for failure in failures}
        self._update_manifest(failures=failures)
        if len(failed) == self._plan.size:
            return

        def records(*names: str) -> Iterator[Record]:
            runs = (run for run in range(self._plan.size) if run not in failed)
            return (Record.unpack(self._part(run), names) for run in runs)

        runs, trace = pd.DataFrame(record.row for record in records()), self._plan.options.trace
        write_tables(self.path, runs, lambda name: (it.table(name) for it in records(name)))
        if trace == "all":
            self._update_manifest(state="partial")
            store_everyone(self.path, records(*TABLES), self._plan.setup)
            self._manifest["trace"] = trace
        self._update_manifest(state="partial" if failed else "complete")
        if not failed:
            self._clear()

    def _require_same_agents(self) -> None:
        first_cell = self._plan.first_cell
        assert first_cell is not None
        if self._manifest["state"] == "complete":
            results = load(self.path)
            row = results.runs.iloc[first_cell.run].to_dict()
            agents = results.read("agents", run=first_cell.run, period=1)[:SAMPLE]
            record = Record(
                row, {"agents": agents, "replay": results.read("replay", run=first_cell.run)}
            )
        elif (part := self._part(first_cell.run)).is_file() and _is_intact(part):
            record = Record.unpack(part)
        else:
            return
        if not first_cell.agrees_with(record):
            raise _different_sweep(
                self.path, ["the agents, through something that the scenario reads"]
            )

    def _part(self, run: int) -> Path:
        return self._parts / f"{run:07}.zip"

    def _update_manifest(self, **changes: Any) -> None:
        self._manifest |= changes
        write_manifest(self.path, self._manifest, self._plan.text)

    def _clear(self) -> None:
        shutil.rmtree(self._parts, ignore_errors=True)


@contextmanager
def open_folder(path: Path, plan: Plan) -> Iterator[SweepFolder]:
    """A new folder or this plan's own, held against other sweeps and runs."""
    _earlier(path, plan)  # so that no lock is left in a folder that is not ours
    path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        yield SweepFolder(path, plan)


def _earlier(path: Path, plan: Plan) -> dict[str, Any] | None:
    """The manifest of an earlier attempt at this very sweep. Anything else there is refused."""
    if is_vacant(path):
        return None
    then = read_manifest(path) if (path / "manifest.json").is_file() else {}
    if "plan" not in then:
        raise InputError(f"'{path}' is neither empty nor a sweep's, and is never overwritten.")
    if then["state"] == "running" and not any((path / PARTS).glob("*.zip")):
        return None  # it finished nothing, so a scenario that is mended may start here afresh
    if changes := differences(then["plan"], plan.manifest["plan"]):
        raise _different_sweep(path, changes)
    if files := changed(then.get("reads", {})):
        raise _different_sweep(path, [f"data file {name}" for name in files])
    return then


def _different_sweep(path: Path, changes: list[str]) -> InputError:
    return InputError(
        f"'{path}' holds another sweep, and results are never mixed. What has changed:"
        f" {', '.join(changes)}. Choose a new folder with --out."
    )


def _is_intact(part: Path) -> bool:
    try:
        with zipfile.ZipFile(part) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False
