"""The tables of a set of runs, in memory or in a folder: all that traces and figures read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abm._numerics.arrays import Array
from abm.errors import InputError, unknown
from abm.results import metrics
from abm.results.manifest import parts_folder, read_manifest
from abm.results.records import KEYS, TABLES, Record, stack
from abm.results.table_files import read_rows, read_runs
from abm.scenario.loading import Setup

_NONE = pc.scalar(False)


@dataclass(eq=False, repr=False)
class RunTables:
    """The data of `abm.Results`, which describes these attributes."""

    manifest: dict[str, Any]
    runs: pd.DataFrame
    folder: Path | None = None
    records: Sequence[Record] = ()
    """The runs, if they are in memory."""
    setup: Callable[[int], Setup] | None = None
    """What each run was run on, if that is still at hand."""

    def __post_init__(self) -> None:
        """Runs from version 0.1 did not record the oracle's errors."""
        absent = [name for name in (*metrics.ORACLE_ERRORS, "unresolved") if name not in self.runs]
        self.runs = self.runs.assign(**dict.fromkeys(absent, np.nan))
        self.runs["unresolved"] = self.runs["unresolved"].astype(object).fillna("").astype(str)

    @classmethod
    def from_records(
        cls,
        manifest: dict[str, Any],
        records: Sequence[Record],
        setup: Callable[[int], Setup] | None = None,
    ) -> Self:
        """The tables of `records` that are in memory."""
        return cls(manifest, pd.DataFrame([each.row for each in records]), None, records, setup)

    @classmethod
    def from_folder(cls, folder: str | Path) -> Self:
        """The tables in `folder`; of an unfinished sweep, those of the runs so far."""
        folder = Path(folder)
        manifest = read_manifest(folder)
        if manifest["state"] != "running":
            return cls(manifest, read_runs(folder), folder.resolve())
        records = list(map(Record.unpack, sorted(parts_folder(folder, manifest).glob("*.zip"))))
        if not records:
            raise InputError(f"The sweep in '{folder}' has no finished run.")
        return replace(cls.from_records(manifest, records), folder=folder.resolve())

    @cached_property
    def periods(self) -> pd.DataFrame:
        """A row for each period of each run: the rule, the statistics and the objective."""
        return self.read("periods").to_pandas()

    @cached_property
    def agents(self) -> pd.DataFrame:
        """A row for each stored agent. `abm.trace` can rebuild the others."""
        return self.read("agents").to_pandas()

    @property
    def failures(self) -> pd.DataFrame:
        """A row for each run of a sweep that failed, with its `error`."""
        columns = dict.fromkeys([*KEYS, *self.manifest["grid"], "error"])
        return pd.DataFrame(self.manifest.get("failures", []), columns=list(columns))

    def read(self, table: str, **wanted: Any) -> pa.Table:
        """Read some rows of a table, and hold no others in memory.

        Args:
            table: "periods", "agents" or "replay".
            **wanted: For any column, the value or values that a row must have.

        Returns:
            An Arrow table.

        Example:
            results = abm.run("pricing", "naive", agents=100, periods=3)
            results.read("agents", run=0, period=[1, 3]).to_pandas()
        """
        if table not in TABLES:
            raise unknown("table", table, TABLES)
        test = pc.scalar(True)
        wanted = {n: list(v) if pd.api.types.is_list_like(v) else [v] for n, v in wanted.items()}
        for column, values in wanted.items():
            it = pc.field(column)
            # The range lets Parquet skip row groups.
            test &= it.isin(values) & (it >= min(values)) & (it <= max(values)) if values else _NONE
        if self.records:
            chosen = np.flatnonzero(np.isin(self._numbers, wanted.get("run", self._numbers)))
            pieces = [self.records[place].table(table) for place in chosen.tolist() or [0]]
            return stack(pieces).filter(test)
        assert self.folder is not None
        return read_rows(self.folder, table, test)

    @cached_property
    def _numbers(self) -> Array:
        return np.array([record.row["run"] for record in self.records])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"setup": None}  # a scenario's lambdas cannot be pickled
