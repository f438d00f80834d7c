"""A sweep's folder. It is consistent at every moment, so a sweep can be killed at any time.

The manifest is written first. Each finished run then becomes one file in the folder of parts that
it names. At the end the parts are joined into tables, the manifest says so, and only then are the
parts removed.

A larger sweep numbers its runs afresh. So to extend one, its finished runs are copied to a spare
folder of parts under their new numbers, and then one write of the manifest switches to both the new
plan and that folder. From there on it is an interrupted sweep like any other.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from abm._io.files import DRAFTS, atomically
from abm.experiments.sweeps.earlier import Earlier, different_sweep, intact_parts
from abm.experiments.sweeps.plan import Plan
from abm.experiments.sweeps.upgrade import Upgrade
from abm.results.locks import locked
from abm.results.manifest import PARTS, SPARE_PARTS, parts_folder, write_manifest
from abm.results.records import TABLES, Record
from abm.results.saving import store_everyone
from abm.results.table_files import write_tables

RELEASED_COPY = "version-0.1"
"""The subfolder that keeps a sweep of that version as it was, if its runs have to change."""

type Notify = Callable[[str], None]


class SweepFolder:
    """The folder of one sweep while it runs. Make it with `open_folder`."""

    def __init__(self, path: Path, plan: Plan, notify: Notify) -> None:
        self.path, self._plan, self._notify = path, plan, notify
        earlier = Earlier.find(path)
        self._manifest = dict(earlier.manifest if earlier else plan.manifest | {"state": "running"})
        self.reads = self._manifest.get("reads", {}) | plan.manifest["reads"]
        """The files that the runs have read. Those added here are stored with the next run."""
        for draft in (*path.glob(DRAFTS), *self._parts.glob(DRAFTS)):
            draft.unlink()
        _remove(self._spare)
        if earlier:
            self._take_over(earlier)
        if self._manifest["state"] == "complete":
            _remove(self._parts)
        else:
            self._update_manifest(state="running", failures=[], trace=plan.manifest["trace"])
            self._parts.mkdir(exist_ok=True)

    def missing(self) -> list[int]:
        if self._manifest["state"] == "complete":
            return []
        done = {int(part.stem) for part in intact_parts(self._parts)}
        return [run for run in range(self._plan.size) if run not in done]

    def add(self, run: int, packed: bytes) -> None:
        if self.reads != self._manifest.get("reads"):
            self._update_manifest(reads=dict(self.reads))
        _write_part(self._parts, run, packed)

    def discard(self, runs: list[int]) -> None:
        for run in runs:
            _part(self._parts, run).unlink(missing_ok=True)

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
            return (Record.unpack(_part(self._parts, run), names) for run in runs)

        runs, trace = pd.DataFrame(record.row for record in records()), self._plan.options.trace
        write_tables(self.path, runs, lambda name: (it.table(name) for it in records(name)))
        if trace == "all":
            self._update_manifest(state="partial")
            store_everyone(self.path, records(*TABLES), self._plan.setup)
            self._manifest["trace"] = trace
        self._update_manifest(state="partial" if failed else "complete")
        if not failed:
            _remove(self._parts)

    @property
    def _parts(self) -> Path:
        return parts_folder(self.path, self._manifest)

    @property
    def _spare(self) -> Path:
        return self.path / (SPARE_PARTS if self._parts.name == PARTS else PARTS)

    def _take_over(self, earlier: Earlier) -> None:
        """Make the `earlier` sweep's finished runs this one's."""
        plan, numbers = self._plan, earlier.numbers_in(self._plan)
        self._require_same_agents(earlier, numbers)
        is_complete = earlier.manifest["state"] == "complete"
        can_resume = earlier.in_parts and not earlier.is_released
        if earlier.has_the_runs_of(plan) and (is_complete or can_resume):
            return
        old_parts, new_parts, upgrade = self._parts, self._spare, Upgrade(plan)
        new_parts.mkdir()
        for record in earlier.records():
            keys = plan.keys(numbers[record.row["run"]])
            renumbered = Record(keys | record.row | keys, record.tables)  # its keys come first
            if kept := upgrade(renumbered) if earlier.is_released else renumbered:
                _write_part(new_parts, keys["run"], kept.pack())
        if changes := upgrade.changes():
            copy = self._keep_a_copy()
            self._notify(f"{' '.join(changes)} The sweep as version 0.1 left it is in {copy}.")
        self._manifest = dict(plan.manifest)
        self._update_manifest(
            state="running", failures=[], reads=dict(self.reads), parts=new_parts.name
        )
        _remove(old_parts)

    def _keep_a_copy(self) -> Path:
        copy, draft = self.path / RELEASED_COPY, self._spare / RELEASED_COPY
        if not copy.exists():
            shutil.copytree(self.path, draft, ignore=shutil.ignore_patterns(".*", self._spare.name))
            draft.rename(copy)
        return copy

    def _require_same_agents(self, earlier: Earlier, numbers: dict[int, int]) -> None:
        first_cell = self._plan.first_cell
        assert first_cell is not None
        if (record := next(earlier.records(), None)) is None:
            return
        if (run := numbers[record.row["run"]]) != first_cell.run:
            first_cell = first_cell._replace(setup=self._plan.setup(run))
        if not first_cell.agrees_with(record):
            raise different_sweep(
                self.path, ["the agents, through something that the scenario reads"]
            )

    def _update_manifest(self, **changes: Any) -> None:
        self._manifest |= changes
        write_manifest(self.path, self._manifest, self._plan.text)


@contextmanager
def open_folder(path: Path, plan: Plan, notify: Notify) -> Iterator[SweepFolder]:
    """A new folder, or that of a sweep which this plan includes, held against other sweeps and
    runs. `notify` is told if finished runs have to change."""
    Earlier.find(path)  # so that no lock is left in a folder that is not ours
    path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        yield SweepFolder(path, plan, notify)


def _part(parts: Path, run: int) -> Path:
    return parts / f"{run:07}.zip"


def _write_part(parts: Path, run: int, packed: bytes) -> None:
    with atomically(_part(parts, run)) as draft:
        draft.write_bytes(packed)


def _remove(parts: Path) -> None:
    shutil.rmtree(parts, ignore_errors=True)
