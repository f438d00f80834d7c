"""Rebuilding the agents of a past run from its keyed streams."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abm._numerics.arrays import Array
from abm._numerics.blocks import blocks
from abm.errors import RunError
from abm.results.records import Record, agent_rows, history, keyed, stack
from abm.scenario.scenario import Scenario
from abm.simulation.period import Period
from abm.simulation.timeline import revisit
from abm.simulation.trial import public_problem

SEARCH_ACCURACY = 1e-5
"""How far two machines' best responses may differ, as a share of their standard deviation."""


def rebuild(
    record: Record,
    scenario: Scenario,
    periods: Collection[int],
    agents: Collection[int] | None = None,
    most: int | None = None,
) -> Iterator[pa.Table]:
    """The agents of `periods`, a block at a time: those with the ids `agents`, or the first `most`.

    The stored sample of period 1, and of any other that is wanted, is rebuilt too. If it comes out
    differently, then so would the rest.
    """
    row, wanted, checked = record.row, set(periods), {1}
    replay = record.tables["replay"]
    if _refits(replay.slice(0, max(wanted))):  # period 1 cannot show that the models are the same
        stored_periods = record.tables["agents"]["period"].unique().to_pylist()
        checked.add(min((n for n in stored_periods if n >= max(wanted)), default=1))
    past = replayed(row, replay, scenario, wanted | checked, _blocks_needed(record, agents, most))
    sample = record.tables["agents"]
    samples = {
        n: sample.filter(pc.field("period") == n) for n in sample["period"].unique().to_pylist()
    }
    with past as periods_again:
        for period in periods_again:
            if stored := samples.get(period.number):
                _require_same(period, stored)
            if period.number not in wanted:
                continue
            if agents is None:
                yield from (keyed(table, row) for table in agent_rows(period, most))
                continue
            for table in agent_rows(period, among=_blocks_of(period, list(agents))):
                yield keyed(table.filter(pc.field("agent").isin(list(agents))), row)


def replayed(
    run: Mapping[str, Any],
    replay: pa.Table,
    scenario: Scenario,
    periods: set[int],
    only: list[slice] | None = None,
) -> AbstractContextManager[Iterator[Period]]:
    """Some `periods` of a `run` played again from its `replay` table, with all blocks or `only`
    some. Nothing is compared with what was stored."""
    replay = replay.slice(0, max(periods))
    past = revisit(
        scenario,
        history(replay, scenario.policy.noise is not None),
        agents=run["agents"],
        seed=run["seed"],
        replicate=run["replicate"],
        periods=periods,
        only=only,
        problem=public_problem(scenario) if _refits(replay) else None,
    )
    return closing(past)  # type: ignore[type-var]


def _refits(replay: pa.Table) -> bool:
    """Whether any period's rule was a model that the learner had fitted again."""
    return "fitted_on" in replay.column_names and any(replay["fitted_on"].to_pylist())


def _blocks_needed(
    record: Record, ids: Collection[int] | None, most: int | None
) -> list[slice] | None:
    """Those of the stored sample, and those of the `ids` or of the first `most`. None for all."""
    size, stored = record.row["agents"], record.tables["agents"]["period"]
    if ids is None and most is None:
        return None
    first = max(most or 0, *(each["counts"] for each in pc.value_counts(stored).to_pylist()), 0)
    positions = [agent % size for agent in ids or ()]  # a returning agent keeps its position
    return [
        block
        for block in blocks(size)
        if block.start < first or any(block.start <= place < block.stop for place in positions)
    ]


def _blocks_of(period: Period, ids: list[int]) -> list[slice]:
    def holds(block: slice) -> bool:
        if period.residents is None:
            return any(block.start <= agent < block.stop for agent in ids)
        parts = period.residents[block.start]
        return any(part.ids is not None and np.isin(part.ids, ids).any() for part in parts)

    return list(filter(holds, blocks(period.agents)))


def _require_same(period: Period, stored: pa.Table) -> None:
    again = stack(list(agent_rows(period, len(stored))))
    stored_names = set(stored.column_names)
    for name in again.column_names:
        then = stored[name].to_numpy() if name in stored_names else np.empty(0)
        if not _same(again[name].to_numpy(), then):
            raise RunError(
                f"Rebuilt agents differ from the stored ones, in '{name}' of period"
                f" {period.number}, so only stored agents can be shown. Either the scenario reads"
                " something that has changed, or draws numbers that do not come from `random`; or"
                " the scenario is as it was, and the run was made on another machine or with other"
                " `versions` than these (see manifest.json). Trace it where it was made, or run it"
                " again."
            )


def _same(now: Array, then: Array) -> bool:
    """To rounding, and to the accuracy of a search for a best response, which rounding steers."""
    if now.shape != then.shape or now.dtype.kind != "f":
        return np.array_equal(now, then)
    finite = now[np.isfinite(now)]
    slack = 1e-9 + SEARCH_ACCURACY * (finite.std() if len(finite) else 0)
    return np.allclose(now, then, rtol=1e-7, atol=slack, equal_nan=True)
