"""Finding the table in a grid of text: its sheet, its header, and the rows under that."""

import re
import unicodedata
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abm._numerics.arrays import Array
from abm.errors import InputError
from abm.tables import grids
from abm.tables.grids import Grid, Rows
from abm.tables.text import tidy

_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.I)


def header(name: object) -> str:
    """Spell a column's name as `read_table` does.

    Args:
        name: The name as a file or a user has it.

    Returns:
        The name, trimmed and in lower case.

    Example:
        abm.tables.header(" Income ")  # "income"
    """
    return unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").strip().lower()


def match_key(name: object) -> str:
    """The same for names that differ only in case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_-]+", "_", header(name))


def _filled(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def table_likeness(expect: set[str], head: Rows) -> tuple[int, ...]:
    """How much a sheet looks like the table that is wanted, and not like notes."""
    named = max((len(expect & set(map(match_key, row))) for row in head), default=0)
    numeric = any(_NUMBER.fullmatch(cell) for row in head for cell in row)
    return named, sum(len(_filled(row)) > 1 for row in head) > 1, numeric, any(map(_filled, head))


def _header_row(head: Rows, expect: set[str]) -> int:
    """The first row with the most expected names, or else the fullest that holds no number."""
    widest = max(len(_filled(row)) for row in head)

    def likeness(number: int) -> tuple[int, ...]:
        cells = _filled(head[number])
        remark = not cells or cells[0].startswith(("# ", "sep="))
        words = 2 * len(cells) > widest and not any(map(_NUMBER.fullmatch, cells))
        return len(expect & set(map(match_key, cells))), not remark, words, len(cells)

    return max(range(len(head)), key=likeness)


def split_header(
    grid: Grid, name: str, expect: set[str]
) -> tuple[list[str], list[pa.Array], Array]:
    """The headers, the columns under them without blank rows, and the rows' numbers."""
    if not any(map(_filled, grid.head)):
        raise InputError(f"{name} is empty, or has no header in its first {grids.HEAD} rows.")
    top = _header_row(grid.head, expect)
    names, first = tidy(pa.array(grid.head[top], pa.string())).to_pylist(), top + 1
    # Qualtrics puts each question's text, and then its import id, under the header.
    if any(cell.startswith('{"ImportId"') for row in grid.head[top + 2 : top + 3] for cell in row):
        first += 2
    columns = [column[first:] for column in grid.columns]
    for extra in columns[len(names) :]:
        if extra.null_count < len(extra):
            row = first + 1 + pc.index(extra.is_valid(), True).as_py()
            raise InputError(f"{name}, row {row}: {grids.SPILL}")
    named = [column for each, column in zip(names, columns, strict=False) if each]
    used = reduce(pc.or_, (column.is_valid() for column in named))
    rows = first + 1 + np.flatnonzero(used.to_numpy(zero_copy_only=False))
    if len(rows) < len(used):
        named = [column.filter(used) for column in named]
    return [each for each in names if each], named, rows
