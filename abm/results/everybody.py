"""All the agents of past runs, a group and a block at a time: rebuilt, or else as stored."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.blocks import BLOCK, available_cores, computing
from abm.agents.fields import fields_of
from abm.errors import InputError, RunError
from abm.results.manifest import Categories, category_names
from abm.results.records import Record, sampled
from abm.results.replay import rebuild, replayed
from abm.results.sources import scenario_of
from abm.results.tables import RunTables
from abm.scenario.loading import ScenarioLike
from abm.scenario.scenario import Scenario
from abm.simulation.people import People, named_columns

type Run = Mapping[str, Any]
"""A row of the run table."""

COLUMNS = ("manipulation", "honest_score", "score", "cutoff", "treatment", "cost", "gain")
AGREEMENT = 1e-3
"""How far a rebuilt period's objective may be from the recorded one, as a share of the size of an
agent's. Another machine's rounding can flip the odd treatment."""


class Part(NamedTuple):
    """Some members of one group in one period."""

    period: int
    group: str
    positions: Array
    columns: dict[str, Array]
    """As in the table of agents: the id, type, features and outcomes, and any others asked for."""
    frame: Callable[[], pd.DataFrame]
    """Gives every column, which takes longer."""

    def named(self, prefix: str) -> dict[str, Array]:
        """The columns whose names begin with `prefix`."""
        return {name: values for name, values in self.columns.items() if name.startswith(prefix)}


class _NotRebuilt(Exception):
    """The scenario failed, or made other people than it did in the run."""


class Everybody:
    """The agents of the `runs` at one point of a grid, which share a scenario.

    That is found as `abm.trace` finds it, or is the `source` given. If it cannot be had, `obstacle`
    says why, and only the stored agents are left.
    """

    def __init__(
        self, results: RunTables, runs: pd.DataFrame, source: ScenarioLike | None = None
    ) -> None:
        self.results = results
        self.runs: list[Run] = runs.to_dict("records")
        self.scenario: Scenario | None = None
        self.obstacle = ""
        self.quotes_the_scenario = False
        """Whether `obstacle` has a message of the user's own code, which could hold a record."""
        try:
            self.scenario = self._find(source)
        except Exception as error:
            if source is not None:
                raise
            self._give_up(error)

    @property
    def categories(self) -> Categories:
        if self.scenario:  # in a sweep, the manifest's are those of the first cell
            return category_names(self.scenario.policy)
        return self.results.manifest.get("categories", {})

    def has(self, periods: Collection[int]) -> bool:
        """Whether `parts` gives all the agents of these `periods`."""
        trace = self.results.manifest["trace"]
        if not self.obstacle or trace == "all":
            return True
        return set(periods) <= sampled(self.runs[0]["periods"]) and trace >= self._largest

    def parts(
        self, run: Run, periods: Collection[int], columns: Collection[str] = COLUMNS
    ) -> Iterator[Part]:
        """The agents of a run's `periods`, in order. Call it within `attempt`."""
        return self._stored(run, periods) if self.obstacle else self._rebuilt(run, periods, columns)

    def attempt[T](self, work: Callable[[], T]) -> T:
        """The result of `work`, which is done again with the stored agents if rebuilding fails."""
        try:
            return work()
        except _NotRebuilt as failure:
            assert isinstance(failure.__cause__, Exception)
            self._give_up(failure.__cause__)
            return work()

    def each[T](self, work: Callable[[Run], T], runs: Sequence[Run]) -> list[T]:
        """What `work` gives for each of the `runs`. Large ones go side by side, on threads."""
        if runs[0]["agents"] <= BLOCK:
            return list(map(work, runs))
        with computing(), ThreadPoolExecutor(available_cores()) as pool:
            return list(pool.map(work, runs))

    def _find(self, source: ScenarioLike | None) -> Scenario:
        results, file = self.results, self.results.manifest["file"]
        # A folder that came from somebody else must not get to run code that came with it.
        if file and results.folder and source is None and not results.setup:
            path = Path(file["path"]).resolve()
            if path.is_relative_to(results.folder):
                raise InputError(f"{path.name} is run only if you name it with --scenario.")
        return scenario_of(results, self.runs[0], source)

    def _give_up(self, error: Exception) -> None:
        self.obstacle = str(error).replace("abm.trace", "abm.report") or type(error).__name__
        self.quotes_the_scenario = not _raised_here(error)

    def _rebuilt(
        self, run: Run, periods: Collection[int], columns: Collection[str]
    ) -> Iterator[Part]:
        assert self.scenario is not None
        read, wanted = self.results.read, set(periods)
        replay = read("replay", run=run["run"])
        recorded = read("periods", run=run["run"])["realised_objective"].to_numpy()
        checked = run["run"] == self.runs[0]["run"] and self.results.manifest["trace"] != "all"
        stored = read("agents", run=run["run"], period=1) if checked else None
        try:
            if stored:
                record = Record(dict(run), {"agents": stored, "replay": replay})
                list(rebuild(record, self.scenario, [1], most=1))
            with replayed(run, replay, self.scenario, wanted) as past:
                for period in past:
                    total = size = 0.0
                    for people in period.people():
                        total, size = total + people.value.sum(), size + np.abs(people.value).sum()
                        yield _part(period.number, people, columns)
                    then = recorded[period.number - 1] * period.agents
                    if not math.isclose(total, then, abs_tol=AGREEMENT * size):
                        raise RunError(
                            f"The scenario now gives period {period.number} another objective than"
                            " the run recorded. It may read something that has changed, or draw"
                            " numbers that do not come from `random`."
                        )
        except Exception as error:  # the user's own code may raise anything
            raise _NotRebuilt from error

    def _stored(self, run: Run, periods: Collection[int]) -> Iterator[Part]:
        held = sorted(periods)
        if self.results.manifest["trace"] != "all":
            held = sorted(sampled(run["periods"]).intersection(held))
        for period in held if self.results.manifest["trace"] else ():
            agents = self.results.read("agents", run=run["run"], period=period).to_pandas()
            # In a sweep, other points may have other columns.
            agents = agents[[c for c in agents if c in COLUMNS or agents[c].notna().any()]]
            for group, own in agents.groupby("group", sort=False):
                columns = {name: own[name].to_numpy() for name in own}
                yield Part(period, group, own.index.to_numpy(), columns, own.copy)

    @cached_property
    def _largest(self) -> int:
        runs = [run["run"] for run in self.runs]
        return int(self.results.read("periods", run=runs)["agents"].to_numpy().max())


def _part(period: int, people: People, names: Collection[str]) -> Part:
    features = people.context.world.policy.features
    columns = {"agent": people.ids} | {name: getattr(people, name) for name in names}
    for name, values in fields_of(people.agents).items():
        columns |= named_columns(f"type_{name}", values)
    for side, rows in (("true", people.truth), ("report", people.responses.report)):
        columns |= {f"{side}_{name}": row for name, row in zip(features, rows, strict=True)}
    columns |= named_columns("outcome", people.outcome)
    if people.responses.opted_out is not None:
        columns["opted_out"] = people.opted_out
    return Part(period, people.group, people.positions, columns, people.frame)


def _raised_here(error: Exception) -> bool:
    """Whether the package `results` wrote the message, and not code that has seen the data."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return bool(trace and trace.tb_frame.f_globals["__name__"].startswith("abm.results."))
