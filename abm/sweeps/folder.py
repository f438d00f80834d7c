"""A sweep's folder. It is sound at every moment, so a sweep can be killed at any.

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

from abm.errors import InputError
from abm.files import DRAFTS, atomically
from abm.results.locks import is_vacant, locked
from abm.results.records import TABLES, Record
from abm.results.replay import store_everyone
from abm.results.sources import differences
from abm.results.store import PARTS, read_manifest, write_manifest, write_tables
from abm.sweeps.plan import Plan


class Folder:
    """Use `opened`."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self._plan, self._parts = path, plan, path / PARTS
        self._manifest = _earlier(path, plan) or plan.manifest | {"state": "running"}
        for draft in (*path.glob(DRAFTS), *self._parts.glob(DRAFTS)):
            draft.unlink()
        if self._manifest["state"] == "complete":
            self._clear()
        else:
            self._note(state="running", failures=[], trace=plan.manifest["trace"])
            self._parts.mkdir(exist_ok=True)

    def missing(self) -> list[int]:
        if self._manifest["state"] == "complete":
            return []
        done = {int(part.stem) for part in self._parts.glob("*.zip") if _sound(part)}
        return [run for run in range(self._plan.size) if run not in done]

    def add(self, run: int, packed: bytes) -> None:
        with atomically(self._part(run)) as draft:
            draft.write_bytes(packed)

    def finish(self, failures: list[dict[str, Any]]) -> None:
        """Write the tables. The parts stay if any run failed, for the next attempt to add to."""
        if self._manifest["state"] == "complete":
            return
        failed = {failure["run"] for failure in failures}
        self._note(failures=failures)
        if len(failed) == self._plan.size:
            return

        def records(*names: str) -> Iterator[Record]:
            runs = (run for run in range(self._plan.size) if run not in failed)
            return (Record.unpack(self._part(run), names) for run in runs)

        runs, trace = pd.DataFrame(record.row for record in records()), self._plan.options.trace
        write_tables(self.path, runs, lambda name: (it.table(name) for it in records(name)))
        if trace == "all":
            self._note(state="partial")
            store_everyone(self.path, records(*TABLES), self._plan.setup)
            self._manifest["trace"] = trace
        self._note(state="partial" if failed else "complete")
        if not failed:
            self._clear()

    def _part(self, run: int) -> Path:
        return self._parts / f"{run:07}.zip"

    def _note(self, **news: Any) -> None:
        self._manifest |= news
        write_manifest(self.path, self._manifest, self._plan.text)

    def _clear(self) -> None:
        shutil.rmtree(self._parts, ignore_errors=True)


@contextmanager
def opened(path: Path, plan: Plan) -> Iterator[Folder]:
    """A new folder or this plan's own, held against other sweeps and runs."""
    _earlier(path, plan)  # so that no lock is left in a folder that is not ours
    path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        yield Folder(path, plan)


def _earlier(path: Path, plan: Plan) -> dict[str, Any] | None:
    """The manifest of an earlier attempt at this very sweep. Anything else there is refused."""
    if is_vacant(path):
        return None
    then = read_manifest(path) if (path / "manifest.json").is_file() else {}
    if "plan" not in then:
        raise InputError(f"'{path}' is neither empty nor a sweep's, and is never overwritten.")
    if then["state"] == "running" and not any((path / PARTS).glob("*.zip")):
        return None  # it finished nothing, so a scenario that is mended may start here afresh
    if changed := differences(then["plan"], plan.manifest["plan"]):
        raise InputError(
            f"'{path}' holds another sweep, and results are never mixed. What has changed:"
            f" {', '.join(changed)}. Choose a new folder."
        )
    return then


def _sound(part: Path) -> bool:
    try:
        with zipfile.ZipFile(part) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False
