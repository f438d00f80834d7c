"""What one run leaves behind: its row, its periods, a sample of agents, and how to replay it."""

import io
import json
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from abm._numerics.blocks import blocks
from abm.core.clearing import ROUNDING, Boundary, Clearing
from abm.core.offer import Offer
from abm.errors import InputError
from abm.simulation.period import Period
from abm.simulation.timeline import PublicRecord

type Keep = int | Literal["all"]
"""How many agents to store in each sampled period, or everybody in every period."""

SAMPLE = 200
KEYS = ("run", "learner", "seed", "replicate")
TABLES = ("periods", "agents", "replay")

_NOBODY = pa.schema({"period": pa.int64(), "agent": pa.int64()})
_VECTOR = pa.list_(pa.float64())
_REPLAY = pa.schema(
    {
        "period": pa.int64(),
        "params": _VECTOR,
        "spread": _VECTOR,
        "cutoff_spread": _VECTOR,
        "levels": pa.list_(pa.int8()),
        "announced_cutoff": pa.float64(),
        "one_at_a_time": pa.bool_(),
        "expected": _VECTOR,
        "statistics": _VECTOR,
        "boundaries": _VECTOR,
        "lottery": pa.int64(),
        "declared": _VECTOR,
        "fitted_on": pa.list_(pa.int64()),
    }
)


class Record(NamedTuple):
    """A row of the run table, and that run's part of each of `TABLES`."""

    row: dict[str, Any]
    tables: dict[str, pa.Table]

    def table(self, name: str) -> pa.Table:
        return keyed(self.tables[name], self.row)

    def pack(self) -> bytes:
        """A zip of JSON and Arrow files: checksummed, and safe to read whoever wrote it."""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("run.json", json.dumps(self.row))
            for name, table in self.tables.items():
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, table.schema) as stream:
                    stream.write_table(table)
                archive.writestr(f"{name}.arrows", sink.getvalue().to_pybytes())
        return packed.getvalue()

    def __reduce__(self) -> tuple[Any, ...]:
        """Arrow pickles a table column by column, which takes four times as long as this."""
        return Record.unpack, (io.BytesIO(self.pack()),)

    @classmethod
    def unpack(cls, path: Path | io.BytesIO, names: tuple[str, ...] = TABLES) -> "Record":
        try:
            with zipfile.ZipFile(path) as archive:
                streams = {name: archive.read(f"{name}.arrows") for name in names}
                row = json.loads(archive.read("run.json"))
        except (zipfile.BadZipFile, KeyError):
            raise InputError(f"{path} is damaged: run the sweep again to replace it.") from None
        return cls(row, {name: pa.ipc.open_stream(it).read_all() for name, it in streams.items()})


def keyed(table: pa.Table, row: dict[str, Any]) -> pa.Table:
    """`table` behind the columns that say which run it is of."""
    for place, name in enumerate(KEYS):
        table = table.add_column(place, name, pa.repeat(row[name], len(table)))
    return table


def arrow(table: pd.DataFrame | Mapping[str, Any]) -> pa.Table:
    """NaN becomes null, and objects that no column can hold become text."""
    columns = {}
    for name, values in table.items():
        try:
            columns[str(name)] = pa.array(getattr(values, "values", values), from_pandas=True)
        except pa.ArrowException:
            columns[str(name)] = pa.array(list(map(str, values)))
    return pa.table(columns)


def stack(tables: list[pa.Table]) -> pa.Table:
    """One table of several, whose columns may differ."""
    return pa.concat_tables(tables, promote_options="permissive")


def agent_rows(
    period: Period, most: int | None = None, among: list[slice] | None = None
) -> Iterator[pa.Table]:
    """A period's agents, a block at a time: those `among` some blocks, or the first `most`, who are
    a random sample."""
    for block in blocks(period.agents) if among is None else among:
        if most is not None and block.start >= most:
            return
        columns = period.columns(block)
        if most is not None and block.stop > most:  # a view would pin the whole block
            columns = {name: it[: most - block.start].copy() for name, it in columns.items()}
        yield _of_period(period, columns)


def _of_period(period: Period, columns: Mapping[str, Any]) -> pa.Table:
    table = arrow(columns)
    return table.add_column(0, "period", pa.repeat(period.number, len(table)))


def sampled(periods: int) -> set[int]:
    """The periods from which a run stores agents."""
    return {1, (periods + 1) // 2, periods}


class AgentSampler:
    """Watches so many `runs` in lockstep, and keeps a `sample` of each one's agents in the first,
    middle and last periods."""

    def __init__(self, periods: int, sample: int = SAMPLE, runs: int = 1) -> None:
        self._sampled, self._sample = sampled(periods), sample
        self._agents: list[list[pa.Table]] = [[] for _ in range(runs)]

    def __call__(self, period: Period) -> None:
        if period.number in self._sampled and self._sample:
            try:
                self._keep(period)
            except Exception as error:
                error.add_note("Describing agents for the trace failed; --trace 0 stores none.")
                raise

    def tables(self) -> list[pa.Table]:
        """One for each run."""
        return [stack(own) if own else _NOBODY.empty_table() for own in self._agents]

    def _keep(self, period: Period) -> None:
        if len(self._agents) == 1:
            self._agents[0].extend(agent_rows(period, self._sample))
            return
        size, runs = period.agents // len(self._agents), len(self._agents)
        positions = np.arange(min(self._sample, size))
        rows = np.add.outer(size * np.arange(runs), positions).ravel()
        columns = {name: it[rows] for name, it in period.columns().items()}
        table = _of_period(period, columns | {"agent": np.tile(positions, runs)})
        for run, own in enumerate(self._agents):
            own.append(table.slice(run * len(positions), len(positions)))


def replay(history: Sequence[PublicRecord]) -> pa.Table:
    """For every period of a run, the few numbers from which any of its agents can be rebuilt."""
    rows = [
        (
            period,
            offer.params.tolist(),
            None if offer.spread is None else offer.spread.ravel().tolist(),
            None if offer.cutoff_spread is None else offer.cutoff_spread.tolist(),
            offer.levels,
            offer.cutoff,
            offer.one_at_a_time,
            expected,
            clearing.statistics,
            [number for boundary in clearing.boundaries for number in boundary],
            clearing.lottery,
            declared,
            fitted_on,
        )
        for period, (offer, expected, clearing, declared, fitted_on) in enumerate(history, 1)
    ]
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=_REPLAY)


def history(table: pa.Table, noisy: bool) -> list[PublicRecord]:
    """The inverse of `replay`, for a run whose scores were `noisy`, or were not."""
    found = []
    for row in table.to_pylist():
        if row.get("statistics") is None:
            row |= _from_format_1(row, noisy)
        params, spread, shifts = np.array(row["params"]), row["spread"], row["cutoff_spread"]
        offer = Offer(
            params,
            None if spread is None else np.reshape(spread, (len(params), -1)),
            None if shifts is None else np.array(shifts),
            tuple(row["levels"]),
            row["announced_cutoff"],
            bool(row.get("one_at_a_time")),
        )
        boundaries = (Boundary(*each) for each in batched(row["boundaries"], len(Boundary._fields)))
        clearing = Clearing(tuple(row["statistics"]), tuple(boundaries), row["lottery"])
        declared, fitted_on = row.get("declared") or (), tuple(row.get("fitted_on") or ())
        found.append(PublicRecord(offer, tuple(row["expected"]), clearing, declared, fitted_on))
    return found


def _from_format_1(row: dict[str, Any], noisy: bool) -> dict[str, Any]:
    """Its only statistic was a capacity's cutoff, and only scores equal to that were tied. Without
    noise, agents may have stood a last digit below it, so no room is left for rounding."""
    if (score := row["cutoff"]) is None:
        return {"expected": [], "statistics": [], "boundaries": [], "lottery": 0}
    cutoff = score - ROUNDING * abs(score) if noisy else math.nextafter(score, math.inf)
    boundary = Boundary(score, 0.0, row["last_ticket"], cutoff)
    return {"expected": [row["expected_cutoff"]], "statistics": [cutoff], "boundaries": boundary}
