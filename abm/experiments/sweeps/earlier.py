"""What a folder holds of an earlier sweep, and where its runs belong in today's plan."""

import itertools
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from abm.errors import InputError
from abm.experiments.sweeps.layout import ENTRIES, Layout
from abm.experiments.sweeps.plan import VERSION, Plan
from abm.experiments.sweeps.reads import changed
from abm.results.locks import is_vacant
from abm.results.manifest import differences, parts_folder, read_manifest
from abm.results.parquet import row_groups
from abm.results.records import KEYS, SAMPLE, TABLES, Record, sampled, stack
from abm.results.sources import bundled_file
from abm.results.table_files import read_runs, table_file
from abm.scenario.file import ScenarioFile


@dataclass(frozen=True)
class Earlier:
    """A sweep that has finished some runs, or all. Its runs have the numbers that it gave them."""

    path: Path
    manifest: dict[str, Any]

    @classmethod
    def find(cls, path: Path) -> Self | None:
        """None if nothing in the folder has to be kept. What is no sweep's is refused."""
        if is_vacant(path):
            return None
        manifest = read_manifest(path) if (path / "manifest.json").is_file() else {}
        if "plan" not in manifest:
            raise InputError(f"'{path}' is neither empty nor a sweep's, and is never overwritten.")
        if manifest["state"] == "running" and not any(parts_folder(path, manifest).glob("*.zip")):
            return None  # it finished nothing, so a scenario that is mended may start here afresh
        return cls(path, manifest)

    @property
    def is_released(self) -> bool:
        """Whether version 0.1 wrote it."""
        return self.manifest["format"] == 1

    @property
    def in_parts(self) -> bool:
        """Whether its runs are in a file each, and not only in the tables."""
        parts = parts_folder(self.path, self.manifest)
        return self.manifest["state"] != "complete" and parts.is_dir()

    def has_the_runs_of(self, plan: Plan) -> bool:
        """Whether it planned the same runs, in the same order."""
        return set(ENTRIES).isdisjoint(differences(self.manifest["plan"], plan.manifest["plan"]))

    def numbers_in(self, plan: Plan) -> dict[int, int]:
        """Each finished run's number in `plan`. A plan that lacks one, or would do it differently,
        is refused."""
        if changes := self._changes(plan):
            raise different_sweep(self.path, changes)
        then, now = Layout.of(self.manifest["plan"]), Layout.of(plan.manifest["plan"])
        cells = {now.content(cell): cell for cell in range(now.cells)}
        numbers = {}
        for run in self._finished():
            cell, replicate, learner = then.split(run)
            same_cell = cells.get(then.content(cell))
            lacks = {
                "points" if then.scattered or now.scattered else "grid": same_cell is None,
                "replicates": replicate >= now.replicates,
                "learners": learner not in now.learners,
            }
            if same_cell is None or any(lacks.values()):
                advice = "A sweep can be extended only by one that includes its finished runs. "
                raise different_sweep(self.path, [name for name in lacks if lacks[name]], advice)
            numbers[run] = now.number(same_cell, replicate, learner)
        return numbers

    def records(self) -> Iterator[Record]:
        """The finished runs, one at a time, with the agents that each had sampled."""
        if self.in_parts:
            return map(Record.unpack, intact_parts(parts_folder(self.path, self.manifest)))
        rows = read_runs(self.path).to_dict("records")
        tables = zip(*(self._by_run(name, rows) for name in TABLES), strict=True)
        return (
            Record(row, dict(zip(TABLES, own, strict=True)))
            for row, own in zip(rows, tables, strict=True)
        )

    def _finished(self) -> list[int]:
        if self.in_parts:
            return sorted(
                int(it.stem) for it in parts_folder(self.path, self.manifest).glob("*.zip")
            )
        return read_runs(self.path)["run"].tolist()

    def _changes(self, plan: Plan) -> list[str]:
        """What would make the same run come out differently."""
        then, now = self.manifest["plan"], plan.manifest["plan"]
        harmless = set(ENTRIES)
        named = (name for name, it in plan.manifest["data"].items() if "in_scenario" not in it)
        harmless |= {f"data file {name}" for name in named} - then.keys()  # those of new cells
        if self.is_released:  # which recorded less, and whose seeded results still hold
            harmless |= {VERSION} | (now.keys() - then.keys() - {"oracle"})
            bundled = bundled_file(self.manifest)
            if bundled and ScenarioFile.find(bundled).digest == now["scenario"]:
                harmless.add("scenario")
        changes = [name for name in differences(then, now) if name not in harmless]
        names, objects = then["learners"]
        if set(names) & set(now["learners"][0]) & set(differences(objects, now["learners"][1])):
            changes.append("learners")
        return changes or [f"data file {name}" for name in changed(self.manifest.get("reads", {}))]

    def _by_run(self, name: str, rows: list[dict[str, Any]]) -> Iterator[pa.Table]:
        """Each run's part of a table, which is read through once."""
        file = table_file(self.path, name)
        has_everyone = name == "agents" and self.manifest["trace"] == "all"
        groups = itertools.groupby(_slices(file), itemgetter(0))
        nothing, (run, slices) = pq.read_schema(file).empty_table(), next(groups, (None, iter(())))
        for row in rows:
            own = nothing
            if run == row["run"]:
                pieces = (piece for _, piece in slices)
                if has_everyone:
                    own = _sample(stack([_sample(it, row) for it in pieces]), row)
                else:
                    own = stack(list(pieces))
                run, slices = next(groups, (None, iter(())))
            yield own.drop_columns(list(KEYS))


def _slices(file: Path) -> Iterator[tuple[int, pa.Table]]:
    """Stretches of a table that are of one run, each after that run's number."""
    for group in row_groups(file):
        runs = group["run"].to_numpy()
        edges = [*np.flatnonzero(np.diff(runs, prepend=-1)).tolist(), len(runs)]
        for first, last in itertools.pairwise(edges):
            yield int(runs[first]), group.slice(first, last - first)


def _sample(agents: pa.Table, row: dict[str, Any]) -> pa.Table:
    """Those of the `agents` that the run in this `row` sampled, before everybody was stored."""
    periods = sorted(sampled(row["periods"]))
    by_period = (agents.filter(pc.field("period") == period) for period in periods)
    return stack([own.take(np.arange(min(len(own), SAMPLE))) for own in by_period])


def intact_parts(parts: Path) -> Iterator[Path]:
    """The files of finished runs, in order. One that is damaged does not count."""
    for part in sorted(parts.glob("*.zip")):
        try:
            with zipfile.ZipFile(part) as archive:
                intact = archive.testzip() is None
        except zipfile.BadZipFile:
            intact = False
        if intact:
            yield part


def different_sweep(path: Path, changes: list[str], advice: str = "") -> InputError:
    return InputError(
        f"'{path}' holds another sweep, and results are never mixed. What has changed:"
        f" {', '.join(changes)}. {advice}Choose a new folder with --out."
    )
