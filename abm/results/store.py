"""Results in memory, and as a folder of Parquet tables with a manifest."""

import html
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from abm._io.files import atomically
from abm._numerics.arrays import Array
from abm.errors import InputError, unknown
from abm.results import metrics
from abm.results.locks import is_vacant, locked
from abm.results.parquet import row_groups, write_parquet
from abm.results.records import KEYS, TABLES, Record, arrow, stack
from abm.results.sources import FORMAT
from abm.scenario.loading import Setup

if TYPE_CHECKING:
    from mesa.agentset import AgentSet

_NONE = pc.scalar(False)
_ENTRIES = {"state", "created", "scenario", "file", "data", "settings", "given", "grid", "learners"}
_ENTRIES |= {"modules", "parameters", "features", "seed", "trace", "planned", "versions"}
COPY = "scenario.py"
PARTS = "parts"
"""The subfolder in which a sweep keeps each finished run until it has them all."""


@dataclass(eq=False, repr=False)
class Results:
    """`runs` has a row for each run, `periods` one for each period of each, and `agents` one for
    each stored agent. The column `run` joins them. The long tables are read when first used."""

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
    def gather(
        cls,
        manifest: dict[str, Any],
        records: Sequence[Record],
        setup: Callable[[int], Setup] | None = None,
    ) -> "Results":
        return cls(manifest, pd.DataFrame([each.row for each in records]), None, records, setup)

    @cached_property
    def periods(self) -> pd.DataFrame:
        return self.read("periods").to_pandas()

    @cached_property
    def agents(self) -> pd.DataFrame:
        return self.read("agents").to_pandas()

    @property
    def failures(self) -> pd.DataFrame:
        """A row for each run of a sweep that failed, with its `error`."""
        columns = dict.fromkeys([*KEYS, *self.manifest["grid"], "error"])
        return pd.DataFrame(self.manifest.get("failures", []), columns=list(columns))

    def read(self, table: str, **wanted: Any) -> pa.Table:
        """Some rows of a table, and no others in memory: `read("agents", run=3, period=[1, 9])`."""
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
        return _read(self.folder, table, test)

    def summary(self) -> pd.DataFrame:
        """A row for each cell of the grid and learner: means, with standard errors."""
        return metrics.summarise(self.runs, list(self.manifest["grid"]))

    def compare(
        self, against: str | None = None, measure: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Each learner less `against` on the same people, with a paired confidence interval."""
        return metrics.compare(self.runs, list(self.manifest["grid"]), against, measure, level)

    def individuals(self, learner: str | None = None, **choice: Any) -> "AgentSet[Any]":
        """The agents that `abm.trace` would choose, as a Mesa AgentSet."""
        from abm.results.traces import trace
        from abm.simulation.individuals import as_agent_set  # Mesa is slow to import

        return as_agent_set(trace(self, learner, **choice))

    def save(self, folder: str | Path) -> None:
        """Write to a new or empty `folder`. The manifest marks it as whole."""
        with claim_folder(folder):
            self._write(Path(folder))

    def _write(self, folder: Path) -> None:
        """Into a folder that the caller has claimed."""
        _require_vacant(folder)  # other programs do not heed the claim
        folder.mkdir(parents=True, exist_ok=True)
        try:
            write_tables(folder, self.runs, self._pieces)
            state = self.manifest["state"].replace("running", "partial")
            write_manifest(folder, self.manifest | {"state": state}, self._scenario_text())
        except BaseException:  # half of the files would only block another attempt
            for name in ("manifest.json", COPY, *(f"{t}.parquet" for t in ("runs", *TABLES))):
                (folder / name).unlink(missing_ok=True)
            raise
        self.folder = folder.resolve()
        if not self.manifest["grid"]:
            from abm.results.plots import convergence  # matplotlib is slow to import

            with atomically(folder / "convergence.png") as draft:
                convergence(self.periods, self.manifest).savefig(draft, format="png", dpi=130)

    @cached_property
    def _numbers(self) -> Array:
        return np.array([record.row["run"] for record in self.records])

    def _pieces(self, name: str) -> Iterable[pa.Table]:
        if self.records:
            return (record.table(name) for record in self.records)
        assert self.folder is not None
        return row_groups(table_file(self.folder, name))

    def _scenario_text(self) -> str | None:
        if self.setup:
            file = self.setup(int(self.runs["run"].iloc[0])).file
            return file.text if file else None
        kept = self.folder and self.folder / COPY
        return kept.read_text(encoding="utf-8") if kept and kept.is_file() else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"setup": None}  # a scenario's lambdas cannot be pickled

    def __repr__(self) -> str:
        return f"{self._title}\n{self.summary()}"

    def _repr_html_(self) -> str:
        table = self.summary().dropna(axis="columns", how="all")
        table["params"] = [", ".join(f"{value:.4g}" for value in row) for row in table["params"]]
        shown = table.to_html(max_rows=60, float_format="{:.4g}".format, na_rep="")
        return f"<p><b>{html.escape(self._title)}</b></p>\n{shown}"

    @property
    def _title(self) -> str:
        planned = self.manifest["planned"]
        share = f" ({len(self.runs):,} of {planned:,} runs)" if len(self.runs) < planned else ""
        return f"Results of {self.manifest['scenario']}{share}"


def load(folder: str | Path) -> Results:
    """The results that a run or a sweep wrote to `folder`; of an unfinished sweep, those so far."""
    folder = Path(folder)
    manifest = read_manifest(folder)
    if manifest["state"] == "running":
        records = [Record.unpack(path) for path in sorted((folder / PARTS).glob("*.zip"))]
        if not records:
            raise InputError(f"The sweep in '{folder}' has no finished run.")
        return replace(Results.gather(manifest, records), folder=folder.resolve())
    runs = _read(folder, "runs").to_pandas()
    runs["settings"] = runs["settings"].map(json.loads)
    runs["params"] = runs["params"].map(lambda params: params.tolist())
    return Results(manifest, runs, folder.resolve())


def table_file(folder: Path, name: str) -> Path:
    """The path of a table that is there, and is one of ours."""
    path = folder / f"{name}.parquet"
    if not path.is_file():
        raise InputError(f"{path} is missing.")
    with _reading(path):
        needed = {*KEYS, *(("settings", "params") if name == "runs" else ("period",))}
        if not needed <= set(pq.read_schema(path).names):
            raise _foreign(path)
    return path


def _read(folder: Path, name: str, test: pc.Expression | None = None) -> pa.Table:
    with _reading(path := table_file(folder, name)):
        return pq.read_table(path, filters=test)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _foreign(path: Path) -> InputError:
    return InputError(f"'{path}' is damaged, or is another program's.")


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    if not folder.is_dir():
        raise InputError(f"'{folder}' holds no results: there is no such folder.")
    if not path.is_file():
        raise InputError(f"'{folder}' holds no results: it has no manifest.json.")
    try:
        manifest = json.loads(path.read_text(encoding="utf-8"))
        stored = manifest["format"]
    except (ValueError, KeyError, TypeError):
        raise _foreign(path) from None
    if stored not in range(1, FORMAT + 1):
        raise InputError(
            f"'{folder}' has format {stored}, and this version reads up to {FORMAT}:"
            " upgrade strategic-abm."
        )
    if not manifest.keys() >= _ENTRIES:
        raise _foreign(path)
    return manifest


def write_manifest(folder: Path, manifest: dict[str, Any], scenario: str | None = None) -> None:
    """With the text of the scenario's file, so that editing it later loses nothing."""
    for name, text in {"manifest.json": json.dumps(manifest, indent=2), COPY: scenario}.items():
        if text is not None:
            with atomically(folder / name) as draft:
                draft.write_text(text, encoding="utf-8")


def write_tables(
    folder: Path, runs: pd.DataFrame, pieces: Callable[[str], Iterable[pa.Table]]
) -> None:
    """`pieces` gives each of `TABLES`, by its name, a little at a time."""
    table = arrow(runs.assign(settings=runs["settings"].map(json.dumps)))
    write_parquet(folder / "runs.parquet", [table])
    for name in TABLES:
        write_parquet(folder / f"{name}.parquet", pieces(name))


def new_folder(name: str) -> Path:
    """Make a folder under `outputs/` that no other run has."""
    Path("outputs").mkdir(exist_ok=True)
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in range(1, 10_000):
        folder = Path("outputs", stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
    raise InputError(f"outputs/ has too many folders named {stem}.")


@contextmanager
def claim_folder(out: str | Path | None) -> Iterator[Path | None]:
    """Make sure, before any work, that `out` is empty and can be written, and hold it against
    other runs. A folder that was made for the purpose is removed if it is left empty."""
    if out is None:
        yield None
        return
    folder = Path(out)
    _require_vacant(folder)  # so that no lock is made among somebody's files
    ours = not folder.exists() or folder.parent == Path("outputs")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder):
            _require_vacant(folder)  # another run may have ended since the first look
            yield folder
    finally:
        if ours:
            with suppress(OSError):
                folder.rmdir()


def _require_vacant(folder: Path) -> None:
    if not is_vacant(folder):
        raise InputError(f"'{folder}' is not an empty folder, and results are never overwritten.")
