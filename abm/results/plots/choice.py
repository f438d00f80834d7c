"""Choosing what to show: one point of a grid, and only as much of its tables as a figure needs."""

import copy
import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import dataset

from abm.errors import InputError, unknown
from abm.results.allocations import statistics_of, tiers_of
from abm.results.effects import effects
from abm.results.grid_values import label, matches, numeric, short
from abm.results.metrics import chosen_measure, half_width
from abm.results.plots.palette import learner_colours
from abm.results.records import sampled
from abm.results.standings import Verdict, verdicts, with_final_violations
from abm.results.table_files import table_file
from abm.results.tables import RunTables

type GridValues = Mapping[str, Any] | None
type Source = RunTables | GridPoint

PATHS, POOLED, AGENTS = 100, 10, 2000
"""The most replicates in a path, replicates whose agents are pooled, and agents from each."""


class GridPoint:
    """The runs at one point of the grid. A key that `at` leaves out takes its first value."""

    def __init__(self, results: RunTables, at: GridValues = None) -> None:
        if results.runs.empty:
            raise InputError("No run finished, so there is nothing to show.")
        results = with_final_violations(results)
        self.results, self.grid = results, list(results.manifest["grid"])
        self.labels = results.runs[self.grid].map(label)
        """Each run's grid values, as text."""
        self.runs = results.runs
        for key, value in (at or {}).items():
            if key not in self.grid:
                raise unknown("grid key", key, self.grid)
            values = self.labels[key].loc[self.runs.index]
            found = matches(self.runs[key], value) | (values == label(value))
            # A report shows a long number cut short, and a reader may type that.
            self.runs = self.runs[found if found.any() else values.map(short) == label(value)]
            if self.runs.empty:
                raise unknown(f"value of {key}", label(value), values.unique())
        self.palette = learner_colours(results.runs["learner"].unique())
        self._measure = chosen_measure(results.runs)
        self.point: dict[str, str] = self.labels.loc[self.runs.index[0]].to_dict()
        self.runs = self.across()

    def every_point(self) -> Iterator["GridPoint"]:
        """This point and the others, in the order in which they were run."""
        places = self.labels.groupby(self.grid, sort=False).ngroup()
        for _, runs in self.results.runs.groupby(places):
            other = copy.copy(self)
            for name, member in vars(GridPoint).items():
                if isinstance(member, cached_property):
                    vars(other).pop(name, None)
            other.runs, other.point = runs, self.labels.loc[runs.index[0]].to_dict()
            yield other

    @property
    def name(self) -> str:
        return ", ".join(f"{key} = {short(value)}" for key, value in self.point.items())

    @cached_property
    def learners(self) -> list[str]:
        return list(self.runs["learner"].unique())

    @cached_property
    def scattered(self) -> bool:
        """Whether the points are no grid: they were drawn or listed, and leave gaps in one."""
        keys = self.results.manifest.get("scattered", [])
        points = pd.concat([self.labels[keys], self.results.failures[keys].map(label)])
        combinations = math.prod(points.nunique().tolist())
        return len(keys) > 1 and len(points.drop_duplicates()) < combinations

    def effects(self, measure: str | None = None) -> pd.DataFrame:
        """The table of `Results.effects`, which is over all points."""
        scattered = self.results.manifest.get("scattered", ())
        return effects(self.results.runs, self.grid, scattered, measure)

    def across(self, *keys: str) -> pd.DataFrame:
        """The runs that differ from this point only in `keys`, which become text."""
        for key in keys:
            if key not in self.grid:
                raise unknown("grid key", key, self.grid)
        held = [key for key in self.grid if key not in keys]
        same = (self.labels[held] == pd.Series(self.point)[held]).all(axis="columns")
        return self.results.runs.assign(**{key: self.labels[key] for key in keys})[same]

    def values(self, key: str) -> list[str]:
        """A key's values: in order of size if they are numbers, or else as they were given."""
        values = list(self.labels[key].unique())
        return sorted(values, key=float) if numeric(values) else values

    def measure(self, name: str | None = None) -> str:
        return chosen_measure(self.results.runs, name) if name else self._measure

    @cached_property
    def verdict(self) -> Verdict:
        return verdicts(self.runs, [], self.measure())[0]

    @property
    def best(self) -> str:
        return self.verdict.best.learner

    @cached_property
    def periods(self) -> pd.DataFrame:
        runs = self.runs.groupby("learner").head(PATHS)["run"]
        return self.results.read("periods", run=runs).to_pandas()

    @property
    def statistics(self) -> list[str]:
        """The names of the statistics, but for `cutoff`."""
        return statistics_of(self.runs.iloc[0])

    def tiers(self, agents: pd.DataFrame) -> tuple[float, ...]:
        """The treatments open to some `agents` of one period, as `tiers_of` gives them."""
        return tiers_of(self.runs.iloc[0], agents["period"].iloc[0], has(agents, "cutoff"))

    @cached_property
    def stored(self) -> list[int]:
        """Periods whose agents are stored, if any are; a spread of them if all are."""
        last = int(self.runs["periods"].iloc[0])
        usual = sampled(last)
        if self.results.manifest["trace"] == "all":
            usual |= set(np.geomspace(1, last, 6).round().astype(int).tolist())
        return sorted(usual) if self.results.manifest["trace"] != 0 else []

    def agents(self, learner: str, period: int | None = None, replicates: int = 1) -> pd.DataFrame:
        """The first stored agents, a random sample, of a learner's first `replicates` runs."""
        if learner not in self.learners:
            raise unknown("learner", learner, self.learners)
        if not self.stored:
            raise InputError("These results hold no agents: they were run with trace=0.")
        period = self.stored[-1] if period is None else period
        runs = self.runs.loc[self.runs["learner"] == learner, "run"].head(replicates)
        found = pd.concat([self._sample(run, period) for run in runs], ignore_index=True)
        if found.empty:
            stored = ", ".join(map(str, self.stored))
            raise InputError(f"No agents of period {period} are stored. Choose from: {stored}.")
        return found

    def pooled(self, period: int | None = None) -> pd.DataFrame:
        """Every learner's agents, from several replicates."""
        each = [self.agents(learner, period, POOLED) for learner in self.learners]
        return pd.concat(each, ignore_index=True)

    def _sample(self, run: int, period: int) -> pd.DataFrame:
        if (run, period) not in self._agents:
            wanted = (dataset.field("run") == run) & (dataset.field("period") == period)
            try:
                self._agents[run, period] = self._source.head(AGENTS, filter=wanted).to_pandas()
            except pa.ArrowException as error:
                raise InputError(f"The table of agents is damaged: {error}") from error
        return self._agents[run, period]

    @cached_property
    def _agents(self) -> dict[tuple[int, int], pd.DataFrame]:
        return {}

    @cached_property
    def _source(self) -> dataset.Dataset:
        """The file may hold millions of agents a period, so it is only ever read in part."""
        if self.results.records:
            runs = self.runs.groupby("learner").head(POOLED)["run"]
            return dataset.dataset(self.results.read("agents", run=runs))
        assert self.results.folder is not None
        return dataset.dataset(table_file(self.results.folder, "agents"))


def choose(results: Source, at: GridValues) -> GridPoint:
    """A report passes its own `GridPoint` to every plot, so that the tables are read once."""
    return results if isinstance(results, GridPoint) else GridPoint(results, at)


def has(table: pd.DataFrame, column: str) -> bool:
    return column in table and bool(table[column].notna().any())


def intervals(runs: pd.DataFrame, by: list[str], measure: str) -> pd.DataFrame:
    """The `mean` over replicates, and `half` the width of its 95% interval (NaN if only one)."""
    groups = runs.groupby(by, sort=False)[measure]
    return pd.DataFrame({"mean": groups.mean(), "half": half_width(groups)})
