"""The Parquet files of a results folder."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from abm.errors import InputError
from abm.results.manifest import damaged
from abm.results.parquet import write_parquet
from abm.results.records import KEYS, TABLES, arrow

_JSON = ("settings", "allocation")
"""The columns of the run table that hold dicts, and are stored as JSON."""


def table_file(folder: Path, name: str) -> Path:
    """The path of a table that is there, and is one of ours."""
    path = folder / f"{name}.parquet"
    if not path.is_file():
        raise InputError(f"{path} is missing.")
    with _reading(path):
        needed = {*KEYS, *(("settings", "params") if name == "runs" else ("period",))}
        if not needed <= set(pq.read_schema(path).names):
            raise damaged(path)
    return path


def read_runs(folder: Path) -> pd.DataFrame:
    runs = read_rows(folder, "runs").to_pandas()
    for name in runs.columns.intersection(_JSON):
        runs[name] = runs[name].map(json.loads)
    return runs.assign(params=runs["params"].map(lambda params: params.tolist()))


def read_rows(folder: Path, name: str, test: pc.Expression | None = None) -> pa.Table:
    """The rows of the table `name` that pass the `test`."""
    with _reading(path := table_file(folder, name)):
        return pq.read_table(path, filters=test)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def write_tables(
    folder: Path, runs: pd.DataFrame, pieces: Callable[[str], Iterable[pa.Table]]
) -> None:
    """`pieces` gives each of `TABLES`, by its name, a little at a time."""
    table = arrow(
        runs.assign(**{name: runs[name].map(json.dumps) for name in _JSON if name in runs})
    )
    write_parquet(folder / "runs.parquet", [table])
    for name in TABLES:
        write_parquet(folder / f"{name}.parquet", pieces(name))
