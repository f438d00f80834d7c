"""Who manipulated what: any agent of any period, whether or not it was stored."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abm.errors import InputError, require_count, unknown
from abm.results.allocations import statistics_of
from abm.results.grid_values import matches
from abm.results.records import SAMPLE, Record, stack
from abm.results.replay import rebuild
from abm.results.sources import scenario_of
from abm.results.tables import RunTables
from abm.scenario.loading import ScenarioLike

type Some[T] = T | Iterable[T] | None

STATISTIC = "_statistic"
"""Ends the name of a statistic's column, if agents have a column of that name, such as `cost`."""


def trace(
    results: RunTables | str | Path,
    learner: Some[str] = None,
    *,
    period: Some[int] = None,
    agent: Some[int] = None,
    top: int | None = None,
    by: str = "manipulation",
    group: Some[str] = None,
    where: str | None = None,
    everyone: bool = False,
    replicate: int | None = None,
    cell: Mapping[str, Any] | None = None,
    run: int | None = None,
    scenario: ScenarioLike | None = None,
) -> pd.DataFrame:
    """Show what single agents did: their types, beliefs, reports, scores and outcomes.

    Agents are the stored sample, unless `agent`, `top`, `group`, `where` or `everyone` picks among
    all of them. Those who were not stored are rebuilt, which runs the scenario's file.

    Args:
        results: `Results`, or the folder of a run or a sweep.
        learner: A name, or several. By default the last learner.
        period: A number from 1, or several. By default the last, or all for a returning `agent`.
        agent: An id from 0, or several.
        top: Keep only so many of each period, with the largest values of `by`.
        by: The column by which `top` ranks.
        group: The name of a group of the population, or several.
        where: A pandas query, such as "gain > 0".
        everyone: Whether to take all agents.
        replicate: Which one, from 0. By default the first.
        cell: The values of a sweep's keys. By default the first cell.
        run: A run's number, in place of `learner`, `replicate` and `cell`.
        scenario: What to rebuild agents from, if the file has moved or the scenario was not a file.

    Returns:
        A row for each chosen agent, learner and period, with the columns of `Results.agents` and
        the allocation's statistics in that period.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3)
        abm.trace(results, top=5)[["agent", "manipulation", "gain"]]
    """
    results = results if isinstance(results, RunTables) else RunTables.from_folder(results)
    agents, periods = _counts("agent", agent, 0), _counts("period", period, 1)
    groups: list[str] | None = _listed(group)
    if top is not None:
        require_count("top", top)
    among_all = bool(everyone or top or where or groups)
    found = []
    for row in _runs(results, _listed(learner), replicate, cell or {}, run):
        last = row["periods"]
        if periods and periods[-1] > last:
            raise InputError(f"The run has periods 1 to {last}; got {periods[-1]}.")
        wanted = periods or (range(1, last + 1) if agents and row["returning"] else [last])
        kept: dict[int, list[pd.DataFrame]] = {}
        seen: dict[str, None] = {}
        met: set[int] = set()
        statistics = _statistics(results, row)
        for table in _tables(results, row, wanted, agents, among_all, scenario):
            frame = table.to_pandas()
            seen |= dict.fromkeys(frame["group"].unique())
            met.update(frame["agent"] if agents else ())
            if frame.empty:
                continue
            if statistics is not None:
                frame = frame.merge(statistics, on="period", suffixes=("", STATISTIC))
            pieces = kept.setdefault(frame["period"].iloc[0], [])
            pieces.append(_matching(frame, groups, where))
            if top:
                pieces[:] = [_largest(pd.concat(pieces), top, by)]
        for missing in sorted(set(agents or ()) - met):
            when = f"period {wanted[0]}" if len(wanted) == 1 else "those periods"
            hint = "" if row["returning"] else " They are numbered from 0 in each period."
            raise InputError(f"There is no agent {missing} in {when}.{hint}")
        for name in groups or ():
            if name not in seen and not agents:
                raise unknown("group", name, seen)
        found += [piece for number in sorted(kept) for piece in kept[number]]
    return pd.concat(found, ignore_index=True)


def _runs(
    results: RunTables,
    learners: list[str] | None,
    replicate: int | None,
    cell: Mapping[str, Any],
    run: int | None,
) -> list[dict[str, Any]]:
    """The chosen rows of the run table: one for each learner, all on the same people."""
    runs, grid = results.runs, results.manifest["grid"]
    for name in cell.keys() - grid.keys():
        raise unknown("key of the grid", name, grid)
    for name, value in ({"run": run, "replicate": replicate} | dict(cell)).items():
        if value is not None or name in cell:
            chosen = runs[matches(runs[name], value)]
            if chosen.empty:
                known = [str(each) for each in runs[name].unique()]
                listed = ", ".join(known if len(known) <= 12 else [*known[:3], "...", known[-1]])
                raise InputError(f"No run has {name} {value}. Choose from: {listed}.")
            runs = chosen
    known = list(runs["learner"].unique())
    for name in learners or ():
        if name not in known:
            raise unknown("learner", name, known)
    known.sort(key=lambda name: name != "oracle")
    names = learners or known[-1:]
    # Where runs have failed, one learner's first may be in another cell than another's.
    for _, together in runs[runs["learner"].isin(names)].groupby([*grid, "replicate"], sort=False):
        if len(together) == len(names):
            rows = {row["learner"]: row for row in together.to_dict("records")}
            return [rows[name] for name in names]
    raise InputError(f"No cell and replicate has a finished run of each of {', '.join(names)}.")


def _statistics(results: RunTables, row: dict[str, Any]) -> pd.DataFrame | None:
    """The statistics of a run's allocation by period, if it has others than a cutoff."""
    if not (names := statistics_of(row)):
        return None
    return results.read("periods", run=row["run"]).to_pandas()[["period", *names]]


def _tables(
    results: RunTables,
    row: dict[str, Any],
    periods: Iterable[int],
    agents: list[int] | None,
    among_all: bool,
    source: ScenarioLike | None,
) -> Iterator[pa.Table]:
    """Pieces of one period each: read where what is stored is enough, and otherwise rebuilt."""
    run, periods, manifest = row["run"], list(periods), results.manifest
    if manifest["trace"] == "all":
        if agents:  # a history, which must not open the file once for every period
            stored = results.read("agents", run=run, period=periods, agent=agents)
            numbers = stored["period"].to_numpy()
            _, starts, counts = np.unique(numbers, return_index=True, return_counts=True)
            yield from map(stored.slice, starts, counts)
        else:
            most = None if among_all else SAMPLE
            yield from (results.read("agents", run=run, period=p)[:most] for p in periods)
        return
    sample = results.read("agents", run=run)
    sizes = results.read("periods", run=run)["agents"].to_numpy()
    numbers = sample["period"].to_numpy()
    lacking = set(periods) - set(numbers)
    for period in sorted(set(periods) - lacking):
        stored = sample.filter(numbers == period)
        whole = len(stored) == sizes[period - 1]
        if agents:
            stored = stored.filter(pc.field("agent").isin(agents))
        if whole or (len(stored) == len(agents) if agents else not among_all):
            yield stored
        else:
            lacking.add(period)
    if not lacking:
        return
    try:
        scenario = scenario_of(results, row, source)
    except InputError as error:
        raise InputError(f"That was not stored, and cannot be rebuilt. {error}") from error
    record = Record(row, {"agents": sample, "replay": results.read("replay", run=run)})
    most = None if among_all else manifest["trace"] or SAMPLE
    for table in rebuild(record, scenario, lacking, agents, most):
        yield stack([sample[:0], table])  # with the stored columns, in their order


def _matching(frame: pd.DataFrame, groups: list[str] | None, where: str | None) -> pd.DataFrame:
    frame = frame[frame["group"].isin(groups)] if groups else frame
    if not where:
        return frame
    try:
        holds = frame.eval(where, local_dict={}, global_dict={})
    except Exception as error:  # pandas raises a dozen kinds
        raise InputError(
            f"Cannot use the filter '{where}': {error}. The columns are: {', '.join(frame)}."
        ) from None
    if not (isinstance(holds, pd.Series) and pd.api.types.is_bool_dtype(holds)):
        raise InputError(f"A filter is true or false for each agent, as `gain > 0`; got '{where}'.")
    return frame[holds]


def _largest(frame: pd.DataFrame, top: int, by: str) -> pd.DataFrame:
    if by not in (numeric := frame.select_dtypes("number").columns):
        raise unknown("column of numbers", by, numeric)
    return frame.sort_values(by, ascending=False, kind="stable").head(top)


def _listed(some: Any) -> list[Any] | None:
    if some is None:
        return None
    values: Any = some if pd.api.types.is_list_like(some) else [some]
    if not (values := list(dict.fromkeys(values))):
        raise InputError("An empty list chooses nobody: leave it out.")
    return values


def _counts(name: str, some: Some[int], least: int) -> list[int] | None:
    values = _listed(some)
    for value in values or ():
        require_count(name, value, least)
        if value >= 1 << 63:
            raise InputError(f"There is no {name} {value}.")
    return values and sorted(map(int, values))
