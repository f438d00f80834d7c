"""Files as grids of text: CSV in any dialect, and the sheets of a workbook."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from abm.errors import InputError, unknown
from abm.tables import numerals
from abm.tables.text import as_text, cell_text, tidy

MAX_BYTES = 1 << 30
MAX_COLUMNS = 16_384
HEAD = 50
"""The header is among this many first rows."""
SPILL = "there are more cells than headers. Put quotes round a cell that holds the separator."

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be", "cp1252"),
)
"""Unicode, and the code page of Excel in Western Europe and the Americas. A table has too few words
to choose among code pages: a column of £ looks just as much like Cyrillic or Japanese."""
_UNUSED = "\x1f"
"""A control character, for the parsers to take as the separator of a file that has none."""

type Rows = list[list[str]]


class Grid(NamedTuple):
    head: Rows
    """The first rows, each with as many cells as the file gives it."""
    columns: list[pa.Array]
    """Every row, the first ones included, as `tidy` leaves it."""
    separator: str | None = None
    """None for a workbook, and for a file of one column."""
    assumed_western: bool = False
    """Whether it has accents or signs, and did not say in which code page."""


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds {size / 2**30:.1f} GB, and a table can have at most 1 GB.")


def delimited(path: Path) -> Grid:
    text, assumed = _decoded(path)
    separator = _separator(text[: 1 << 14].split("\n")[:HEAD])
    head = _head(text, separator)
    if single := _is_one_column(head, separator):
        separator = _UNUSED
        head = _head(text, separator)
    width = max(map(len, head), default=0) + 1  # one more, to catch a row that spills over
    if width > MAX_COLUMNS + 1:
        raise InputError(f"{path} has {width - 1:,} columns; at most {MAX_COLUMNS:,} are read.")
    # A first row of the full width, since pandas takes the number of columns from there.
    text = separator * (width - 1) + "\n" + text
    with io.BytesIO(text.encode()) as data:
        del text
        chunks = pd.read_csv(
            data,
            sep=separator,
            names=range(width),
            dtype=pd.ArrowDtype(pa.large_string()),  # no Python object for each cell
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=max(500_000 // width, 1),
        )
        try:
            parts = [[tidy(as_text(cells)) for _, cells in chunk.items()] for chunk in chunks]
        except pd.errors.ParserError as error:
            raise InputError(f"{path}{_parser_advice(str(error))}") from None
    # Each column's parts are let go as it is joined.
    columns = [pa.concat_arrays([part.pop(0) for part in parts])[1:] for _ in range(width)]
    return Grid(head, columns, None if single else separator, assumed)


def _decoded(path: Path) -> tuple[str, bool]:
    """The file's text, and whether its code page had to be assumed."""
    import chardet

    data = path.read_bytes()
    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)
    if (encoding := found["encoding"]) is None:
        raise InputError(f"{path} is not a table. Save it as CSV, xlsx or Parquet.")
    text = io.TextIOWrapper(io.BytesIO(data), encoding, "replace").read().replace("\0", "")
    if text.startswith("```"):  # copied from a page, with its fence
        text = re.sub(r"(?m)^```\w*$", "", text)
    return text, not (text.isascii() or "utf" in encoding.lower())


def _separator(lines: list[str]) -> str:
    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=list(",;\t|"))
    found = (dialect and dialect.delimiter) or ","
    # In a single column, a mark that only one row has is part of its cell.
    stray = sum(found in line for line in lines) == 1 and sum(map(bool, lines)) > 2
    return "," if stray else found


def _head(text: str, separator: str) -> Rows:
    lines = csv.reader(io.StringIO(text[: 1 << 22]), delimiter=separator, skipinitialspace=True)
    return list(itertools.islice(lines, HEAD))


def _is_one_column(head: Rows, separator: str) -> bool:
    """Whether the separator splits no row, or only splits numbers, such as 1,5 or 1,234.5, that
    stand under a header of one cell."""
    split = np.array([len(row) > 1 for row in head])
    if not split.any():
        return True
    lines = tidy(pa.array([separator.join(row) for row in head], pa.large_string()))
    numeric = np.isfinite([numerals.parse(lines, mark) for mark in numerals.MARKS]).any(axis=0)
    first = int((split & numeric).argmax())
    # The header is in the last run of filled rows above these. A title further up may have commas.
    runs = [list(rows) for filled, rows in itertools.groupby(head[:first], any) if filled]
    if not runs or any(len(row) > 1 for row in runs[-1]):
        return False
    return bool((split & numeric)[first:].sum() >= (split & ~numeric)[first:].sum())


def _parser_advice(message: str) -> str:
    if long := re.search(r"fields in line (\d+)", message):
        return f", row {int(long[1]) - 1}: {SPILL}"
    if quote := re.search(r"inside string starting at row (\d+)", message):
        return f", row {quote[1]}: a quotation mark opens and never closes."
    return f" cannot be read as CSV: {message}"


def workbook(path: Path, sheet: str | None, fit: Callable[[Rows], tuple[int, ...]]) -> Grid:
    """The sheet of that name, or else the visible one whose first rows `fit` best."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
    # Opened by Python, so that a sweep sees which file its scenario reads.
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:

        def rows(name: str, most: int | None = None) -> Rows:
            page = book.get_sheet_by_name(name, load_merged_cells=False)
            found = page.to_python(skip_empty_area=False, nrows=most)
            return [[cell_text(cell) for cell in row] for row in found]

        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [sheet] if sheet else visible
        if len(names) > 1:
            fits = {name: fit(rows(name, HEAD)) for name in names}
            names = [name for name in names if fits[name] == max(fits.values())]
        if len(names) != 1:
            raise InputError(
                f"{path} has several sheets with tables: {', '.join(names)}. Name one, as in"
                f" '{path}#{book.sheet_names[0]}'."
            )
        cells = rows(names[0])
    columns = [tidy(pa.array(column, pa.large_string())) for column in zip(*cells, strict=True)]
    return Grid(cells[:HEAD], columns)
