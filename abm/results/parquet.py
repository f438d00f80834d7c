"""Writing a Parquet table of any length in bounded memory."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from abm._io.files import atomically
from abm.results.records import KEYS, stack

GROUP_BYTES = 4 << 20
GROUP_PIECES = 200
"""A row group is written once this much is waiting. Each small piece costs memory of its own."""


def write_parquet(path: Path, pieces: Iterable[pa.Table]) -> None:
    """Stream `pieces` into one file, atomically. A column that some lack is null for those."""
    groups = _grouped(pieces)
    first = next(groups, pa.table({}))
    schema = first.schema
    drafts: list[Path] = []
    with atomically(path) as whole:
        try:
            # A file has one schema, so a piece with a new column starts another, and they are
            # joined at the end.
            def widest(group: pa.Table) -> pa.Schema:
                nonlocal schema
                schema = pa.unify_schemas([schema, group.schema], promote_options="permissive")
                return schema

            for shared, alike in itertools.groupby(itertools.chain([first], groups), widest):
                drafts.append(whole.with_suffix(f".{len(drafts)}.tmp"))
                _write(drafts[-1], shared, alike)
            if len(drafts) == 1:
                drafts[0].replace(whole)
            else:
                _write(whole, schema, itertools.chain.from_iterable(map(row_groups, drafts)))
        finally:
            for draft in drafts:
                draft.unlink(missing_ok=True)


def _write(path: Path, schema: pa.Schema, groups: Iterable[pa.Table]) -> None:
    # Dictionaries and statistics pay only for the columns that repeat and are searched.
    repeated = [*KEYS, "period", "group"]
    with pq.ParquetWriter(
        path, schema, use_dictionary=repeated, write_statistics=[*repeated, "agent"]
    ) as writer:
        for group in groups:
            writer.write_table(stack([schema.empty_table(), group]))


def row_groups(path: Path) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        yield from map(file.read_row_group, range(file.num_row_groups))


def _grouped(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting, size = [], 0
    for piece in pieces:
        waiting.append(piece)
        size += piece.get_total_buffer_size()
        if size >= GROUP_BYTES or len(waiting) >= GROUP_PIECES:
            yield stack(waiting)
            waiting, size = [], 0
    if waiting:
        yield stack(waiting)
