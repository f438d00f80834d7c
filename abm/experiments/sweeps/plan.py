"""The runs of a sweep: checked, numbered, and described for its manifest."""

import hashlib
import json
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from abm.errors import InputError, RunError, require_count
from abm.experiments.run import Options
from abm.experiments.runner import COLUMNS, Job, Learners, Runner, split_learners
from abm.experiments.sweeps.layout import SIZES, Layout
from abm.experiments.sweeps.points import Points, known_keys, read_points
from abm.experiments.sweeps.reads import Reads, recording
from abm.experiments.sweeps.sampling import Sample
from abm.experiments.sweeps.snapshots import Snapshot
from abm.experiments.sweeps.values import as_labels, comparable, hashable
from abm.learning.learner import Learner
from abm.results.data_files import data_files, relocated, unchanged_data
from abm.results.manifest import versions
from abm.results.records import Record
from abm.results.replay import rebuild
from abm.scenario.file import ScenarioFile
from abm.scenario.loading import ScenarioLike, Setup, with_estimates

VERSION = "version of strategic-abm"


class FirstCell(NamedTuple):
    """The first cell that works, as this process built it."""

    run: int
    setup: Setup
    before: Snapshot
    """The user's modules before the scenario's file was run."""
    after: Snapshot

    def agrees_with(self, record: Record) -> bool:
        """Whether the stored agents of the `record` of this run begin as they would here. That
        shows a difference whatever its cause, such as a variable of the environment."""
        try:
            list(rebuild(record, self.setup.scenario, [1], most=1))
        except RunError:
            return False
        return True


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that a worker needs to know. `checked` completes one."""

    source: ScenarioLike
    grid: Mapping[str, Any]
    """Once it is checked, the keys that the points set are here too, with their distinct values."""
    settings: Mapping[str, Any]
    options: Options
    points: Sequence[Sequence[int]] = ((),)
    """As a `Layout` has them."""
    learners: tuple[str, ...] = ()
    own_learners: Mapping[str, Learner] = field(default_factory=dict)
    manifest: dict[str, Any] = field(default_factory=dict)
    agent_periods: float = 0
    """About how many rows it takes to store everybody."""
    first_cell: FirstCell | None = None

    def checked(self, learners: Learners, points: Points = None) -> "Plan":
        """Refuses what no run could survive. A fault of some cells is left for their runs."""
        if not isinstance(self.grid, Mapping):
            raise InputError(f"A grid is a dict from names to lists of values; got {self.grid!r}.")
        source, settings, _ = with_estimates(self.source, self.settings)
        own, names = split_learners(learners)
        plan = replace(
            self,
            source=source,
            settings=settings,
            grid={name: self._values(name, values) for name, values in self.grid.items()},
            own_learners=own,
        )
        before = Snapshot([*plan._code, _objects(points)] if plan.text else None)
        reads: Reads = {}
        if isinstance(plan.source, ScenarioFile):
            with recording(reads):
                plan.source.function()
        columns = {}
        if isinstance(points, Sample):
            columns = points.columns(int(self.options.seed))
        elif points is not None:
            columns = read_points(points, known_keys(plan.source, own))
        # What is swept replaces a calibration's estimate.
        swept = {*self.grid, *columns} - {*self.settings}
        plan = replace(plan, settings={n: v for n, v in settings.items() if n not in swept})
        plan = plan._at_points(columns) if columns else plan
        cell, setup, names = plan._first_working_cell(names, reads)
        plan = replace(plan, learners=tuple(names))
        first_cell = FirstCell(cell * plan.per_cell, setup, before, Snapshot(plan._code))
        manifest = plan._manifest(first_cell, reads, points)
        given = vars(plan.options) | dict(plan.grid)
        sizes = [given[name] or getattr(setup.scenario, name) for name in SIZES]
        rows = plan.size * math.prod(float(np.mean(size)) for size in sizes)
        return replace(plan, manifest=manifest, agent_periods=rows, first_cell=first_cell)

    @property
    def text(self) -> str | None:
        """The scenario file's."""
        return self.source.text if isinstance(self.source, ScenarioFile) else None

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.grid, self.points, int(self.options.replicates), self.learners)

    @property
    def per_cell(self) -> int:
        return self.layout.per_cell

    @property
    def size(self) -> int:
        return self.layout.cells * self.per_cell

    @property
    def name(self) -> str:
        """The same for the same sweep, and different once anything in it has changed."""
        sha256 = hashlib.sha256(json.dumps(self.manifest["plan"]).encode()).hexdigest()
        return f"{self.manifest['scenario']}-sweep-{sha256[:10]}"

    def scenario_key(self, run: int) -> tuple[int, ...]:
        """Equal for the runs that have the same scenario, and so can share its oracle."""
        places = self.places(run).items()
        return tuple(place for name, place in places if name not in SIZES and "." not in name)

    def places(self, run: int) -> dict[str, int]:
        """Which of each key's values a run has."""
        return self.layout.places(run // self.per_cell)

    def setup(self, run: int, paths: Mapping[str, str] | None = None) -> Setup:
        """`paths` says where a worker has copies of the data files, if it was sent any."""
        given = {name: value for name, value in self._cell(run).items() if name not in SIZES}
        given = {**self.settings, **given}
        moved = relocated(self.manifest.get("settings", {}) | given, paths or {})
        setup = Setup(self.source, given | moved, self.own_learners)
        if self.manifest and paths is None:
            unchanged_data(self.manifest, setup.settings)
        # Results name the files as the user did, wherever they were read.
        setup.settings |= {n: given.get(n, self.manifest["settings"].get(n)) for n in moved}
        return setup

    def job(self, run: int, setup: Setup) -> Job:
        sizes = {name: value for name, value in self._cell(run).items() if name in SIZES}
        keys = self.keys(run)
        return replace(self.options, **sizes).job(
            setup.scenario, keys["learner"], keys["replicate"]
        )

    def keys(self, run: int) -> dict[str, Any]:
        """The columns that say which run this is."""
        _, replicate, learner = self.layout.split(run)
        labels = zip(self._labels.items(), self.places(run).values(), strict=True)
        return {
            "run": run,
            "learner": learner,
            "seed": int(self.options.seed),
            "replicate": replicate,
        } | {column: values[place] for (column, values), place in labels}

    @property
    def _code(self) -> list[Any]:
        """Everything of the user's through which a run may reach the user's modules."""
        source: Any = self.source
        if isinstance(source, ScenarioFile):
            source = source.code()
        return [source, dict(self.settings), self.grid, dict(self.own_learners)]

    def _cell(self, run: int) -> dict[str, Any]:
        return {name: self.grid[name][place] for name, place in self.places(run).items()}

    def _at_points(self, columns: Mapping[str, list[Any]]) -> "Plan":
        """This plan's grid at each of some points. One that is there twice is run once."""
        values, places = {}, []
        for name, column in columns.items():
            if name in self.grid:
                raise InputError(f"'{name}' is set both by the points and by the grid: choose one.")
            marks = [hashable(comparable(value)) for value in column]
            distinct: dict[Hashable, Any] = dict(zip(marks, column, strict=True))
            values[name] = self._values(name, list(distinct.values()), "the points")
            place = {mark: number for number, mark in enumerate(distinct)}
            places.append([place[mark] for mark in marks])
        points = list(dict.fromkeys(zip(*places, strict=True)))
        return replace(self, grid=values | dict(self.grid), points=points)

    def _values(self, name: str, values: Any, where: str = "the grid") -> list[Any]:
        if name in self.settings or (name in SIZES and getattr(self.options, name) is not None):
            raise InputError(f"'{name}' is both fixed and in {where}: choose one.")
        if not pd.api.types.is_list_like(values, allow_sets=False) or isinstance(values, Mapping):
            raise InputError(f"The grid needs a list of values for '{name}'; got {values!r}.")
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
        if not values:
            raise InputError(f"The grid has no value for '{name}'.")
        if len(set(as_labels(values))) < len(values):
            raise InputError(f"The grid has a value of '{name}' twice.")
        for value in values if name in SIZES else ():
            require_count(name, value)
        return values

    def _first_working_cell(
        self, learners: list[str] | None, reads: Reads
    ) -> tuple[int, Setup, list[str]]:
        """Its number, its setup and the learners' names. Its files are added to `reads`."""
        first: Exception | None = None
        # Evenly spread, so that a misspelt name is refused quickly however large the grid.
        for cell in sorted({(self.layout.cells - 1) * step // 99 for step in range(100)}):
            try:
                with recording(reads):
                    setup = self.setup(cell * self.per_cell)
                    job = self.job(cell * self.per_cell, setup)
                    return (
                        cell,
                        setup,
                        Runner(setup, self.options.oracle).choose(learners, job.agents),
                    )
            except Exception as error:
                first = first or error
        assert first is not None
        raise first

    @cached_property
    def _labels(self) -> dict[str, list[Any]]:
        """The grid as the run table has it."""
        taken = {*COLUMNS, "error", "traceback", "replicates"} - set(SIZES)
        return {
            f"setting_{name}" if name in taken else name: as_labels(values)
            for name, values in self.grid.items()
        }

    def _manifest(self, first_cell: FirstCell, reads: Reads, points: Points) -> dict[str, Any]:
        manifest = self.options.manifest(first_cell.setup, [*self.settings, *self.grid], self.size)
        manifest["data"] |= data_files(self.grid.values())
        for name in self.grid:
            manifest["settings"].pop(name, None)
        return manifest | {
            "grid": self._labels,
            "plan": self._identity(manifest, first_cell),
            "reads": reads,
            "scattered": list(self._labels)[: len(self.layout.scattered)],
            "sample": points.described() if isinstance(points, Sample) else None,
        }

    def _identity(self, manifest: Mapping[str, Any], first_cell: FirstCell) -> dict[str, Any]:
        """What must be the same for two runs to belong in one table."""
        source = self.source
        return {
            "scenario": source.digest if isinstance(source, ScenarioFile) else comparable(source),
            "settings": comparable(dict(sorted(self.settings.items()))),
            "grid": comparable(list(self.grid.items())),
            **({"points": comparable(self.points)} if self.layout.scattered else {}),
            "learners": comparable([self.learners, self.own_learners]),
            VERSION: versions()["strategic-abm"],
            **{
                name: comparable(it)
                for name, it in vars(self.options).items()
                if name != "threads" and (name, it) != ("oracle", True)
            },
            **{f"module {name}": sha256 for name, sha256 in manifest["modules"].items()},
            **{f"data file {name}": it["sha256"] for name, it in sorted(manifest["data"].items())},
            **{str(variable): sha256 for variable, sha256 in first_cell.after.fingerprints.items()},
        }


def _objects(points: Points) -> list[Any]:
    """The cells of a table of points that may be the user's own objects."""
    if not isinstance(points, pd.DataFrame):
        return []
    return [cell for _, column in points.items() if column.dtype == object for cell in column]
