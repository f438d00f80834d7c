"""Writing results to a folder."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa

from abm._io.files import atomically, cause
from abm.errors import InputError
from abm.results.figure import Draw, convergence_png
from abm.results.locks import require_vacant
from abm.results.manifest import COPY, write_manifest
from abm.results.parquet import row_groups, write_parquet
from abm.results.records import TABLES, Record
from abm.results.replay import rebuild
from abm.results.sources import scenario_text
from abm.results.table_files import table_file, write_tables
from abm.results.tables import RunTables
from abm.scenario.loading import Setup

ROW_BYTES = 100
"""The least that an agent takes on disk in a period."""


def write_results(results: RunTables, folder: Path, draw: Draw = convergence_png) -> None:
    """Write the tables, the manifest and the figure to a `folder` that the caller has claimed."""
    require_vacant(folder)  # other programs do not heed the claim
    folder.mkdir(parents=True, exist_ok=True)
    try:
        write_tables(folder, results.runs, lambda name: _pieces(results, name))
        state = results.manifest["state"].replace("running", "partial")
        write_manifest(folder, results.manifest | {"state": state}, scenario_text(results))
    except BaseException:  # half of the files would only block another attempt
        for name in ("manifest.json", COPY, *(f"{t}.parquet" for t in ("runs", *TABLES))):
            (folder / name).unlink(missing_ok=True)
        raise
    results.folder = folder.resolve()
    if not results.manifest["grid"]:
        image = draw(results.periods, results.manifest)
        with atomically(folder / "convergence.png") as draft:
            draft.write_bytes(image)


def try_to_write(
    results: RunTables, folder: Path, everyone: bool = False, draw: Draw = convergence_png
) -> str:
    """`write_results`, with every agent if `everyone`. Returns what went wrong, if anything:
    raising it would lose the runs."""
    try:
        write_results(results, folder, draw)
        if everyone:
            assert results.setup is not None
            store_everyone(folder, results.records, results.setup)
            write_manifest(folder, results.manifest | {"trace": "all"})
            results.manifest["trace"], results.records = "all", ()  # the folder has more
    except Exception as error:
        lacking = "every agent" if everyone else "their figure"
        what = f"are in {folder}, but without {lacking}" if results.folder else "were not saved"
        why = cause(error) if isinstance(error, OSError) else str(error)
        return f"The results {what}. {why.rstrip('.')}."
    return ""


def store_everyone(folder: Path, records: Iterable[Record], setup: Callable[[int], Setup]) -> None:
    """Replace the sample with every agent of every period. Being rebuilt afterwards, they slow no
    run, need no disk on a worker, and are never in memory for longer than a block."""
    pieces = (
        piece
        for record in records
        for piece in rebuild(
            record, setup(record.row["run"]).scenario, range(1, record.row["periods"] + 1)
        )
    )
    write_parquet(folder / "agents.parquet", pieces)


def require_room(out: str | Path | None, rows: float) -> None:
    """Refuse, before any work, to store more agents than the disk can hold."""
    if out is None:
        raise InputError("trace='all' streams every agent to disk, so it needs a folder: give out.")
    folder = Path(out).resolve()
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    if rows * ROW_BYTES > free:
        raise InputError(
            f"Storing every agent takes at least {rows * ROW_BYTES / 1e9:,.1f} GB, and"
            f" {free / 1e9:,.1f} GB is free. `abm trace` can show any agent without storing it."
        )


def _pieces(results: RunTables, name: str) -> Iterable[pa.Table]:
    if results.records:
        return (record.table(name) for record in results.records)
    assert results.folder is not None
    return row_groups(table_file(results.folder, name))
