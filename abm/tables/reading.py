"""From a file to a DataFrame: finding the header, and telling numbers from text."""

import csv
import json
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError

from abm._numerics.arrays import Array
from abm.errors import InputError
from abm.tables import grids, numerals
from abm.tables.columns import place
from abm.tables.grids import Grid, Rows
from abm.tables.text import as_text, cell_text, exact_below, tidy

type Source = str | Path | pd.DataFrame

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|mean|average):?", re.I)
_OTHER_SCRIPT = re.compile(r"\ufffd|(?!(.)\1{3})[^\0-\x7f]{4}")
"""What another script turns into when it is read as Western text: bytes with no meaning, or long
runs of accented letters."""
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.I)


def read_table(
    source: Source,
    *,
    text: str | Collection[str] = ("id", "group"),
    expect: str | Collection[str] = (),
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a table of people, finding its header and telling numbers from text.

    Args:
        source: A DataFrame, or a CSV, workbook, Parquet or JSON file. "book.xlsx#2024" is a sheet.
        text: Columns that stay text. So does any with a cell that is not a number: `numbers` says
            which cell.
        expect: Columns that help to find the header and the sheet. `Skill 1` matches `skill_1`.
        decimal: "." or ",", for files that leave the decimal mark open.

    Returns:
        A DataFrame with trimmed, lower-case headers. Its index is each row's number as a
        spreadsheet shows it.

    Example:
        from pathlib import Path

        Path("people.csv").write_text("ID;Income\\n007;1,5\\n008;2,25\\n")
        abm.tables.read_table("people.csv")["income"].sum()  # 3.75
    """
    numerals.require_mark(decimal)
    text, expect = ([names] if isinstance(names, str) else list(names) for names in (text, expect))
    spellings = {_match_key(name): header(name) for name in (*text, *expect)}
    wanted = set(map(_match_key, expect))
    name, found = _open(source, wanted)
    if isinstance(found, Grid):
        given, columns, rows = _body(found, name, wanted)
    else:
        given, columns, rows = _typed(found)
    given = [spellings.get(_match_key(each), header(each)) for each in given]
    repeated = [each for each, count in Counter(given).items() if count > 1]
    if clash := [each for each in repeated if not expect or each in spellings.values()]:
        raise InputError(f"{name} has two columns named '{clash[0]}'. Rename or delete one.")
    cells = {each: c for each, c in zip(given, columns, strict=True) if each not in repeated}
    words = {header(each) for each in text}
    separator = found.separator if isinstance(found, Grid) else None
    table = pd.DataFrame(_convert(cells, words, separator, decimal), copy=False)
    table.index = pd.Index(rows, name="row")
    table.attrs = {"source": name, "decimal": decimal}
    if isinstance(found, Grid):
        _refuse_totals(table)
        if found.assumed_western:
            _refuse_other_scripts(table)
    return table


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


def _match_key(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", header(name))


def _open(source: Source, expect: set[str]) -> tuple[str, Grid | pd.DataFrame]:
    if isinstance(source, pd.DataFrame):
        return source.attrs.get("source", "The table"), source
    if not isinstance(source, str | Path):
        raise InputError(f"A table is a file's name or a DataFrame; got {type(source).__name__}.")
    path, sheet = Path(source), None
    if not path.is_file() and "#" in path.name:
        file, _, sheet = path.name.rpartition("#")
        path = path.parent / file
    if not path.is_file():
        raise InputError(f"There is no file '{source}'.")
    grids.check_size(path, path.stat().st_size)
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            # By default, a null would turn a column of integers into floats, and round long ids.
            return str(source), pq.read_table(path).to_pandas(types_mapper=_NULLABLE.get)
        if path.suffix.lower() in (".json", ".jsonl"):
            return str(source), _json(path)
        if path.suffix.lower() in _WORKBOOKS:
            return str(source), grids.workbook(path, sheet, partial(_table_likeness, expect))
        return str(source), grids.delimited(path)
    except (pa.ArrowException, CalamineError, zipfile.BadZipFile, csv.Error, UnicodeError) as error:
        raise InputError(f"{path} is damaged, or not what its name says: {error}") from None


def _json(path: Path) -> pd.DataFrame:
    """A list of records, a record on each line, or a dict of columns. Integers stay exact, as they
    do not in pandas' own reader."""
    data = path.read_bytes()
    try:
        if path.suffix.lower() == ".jsonl":
            found = [json.loads(line) for line in data.splitlines() if line.strip()]
        else:
            found = json.loads(data)
        return pd.DataFrame(found, dtype=object)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} must hold a list of records or a dict of columns, or be named .jsonl if it"
            f" has a record on each line: {error}"
        ) from None


def _filled(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _table_likeness(expect: set[str], head: Rows) -> tuple[int, ...]:
    """How much a sheet looks like the table that is wanted, and not like notes."""
    named = max((len(expect & set(map(_match_key, row))) for row in head), default=0)
    numeric = any(_NUMBER.fullmatch(cell) for row in head for cell in row)
    return named, sum(len(_filled(row)) > 1 for row in head) > 1, numeric, any(map(_filled, head))


def _header_row(head: Rows, expect: set[str]) -> int:
    """The first row with the most expected names, or else the fullest that holds no number."""
    widest = max(len(_filled(row)) for row in head)

    def likeness(number: int) -> tuple[int, ...]:
        cells = _filled(head[number])
        remark = not cells or cells[0].startswith(("# ", "sep="))
        words = 2 * len(cells) > widest and not any(map(_NUMBER.fullmatch, cells))
        return len(expect & set(map(_match_key, cells))), not remark, words, len(cells)

    return max(range(len(head)), key=likeness)


def _body(grid: Grid, name: str, expect: set[str]) -> tuple[list[str], list[pa.Array], Array]:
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


def _typed(frame: pd.DataFrame) -> tuple[list[str], list[pa.Array | pd.Series], Array]:
    """The same for a table whose columns have types already. A named index is a column too."""
    rows = frame.index.to_numpy() if frame.index.name == "row" else np.arange(1, len(frame) + 1)
    keys = [key for key in frame.index.names if key not in (None, "row") and key not in frame]
    frame = frame.reset_index(keys or None, drop=not keys).reset_index(drop=True)
    columns = [c if c.dtype.kind in "biufmM" else _cells(c) for _, c in frame.items()]
    return list(map(str, frame.columns)), columns, rows


def _cells(values: pd.Series) -> pa.Array:
    if pd.api.types.infer_dtype(values) != "string":
        values = values.astype(object).map(cell_text, na_action="ignore")
    return tidy(as_text(values))


def _convert(
    cells: dict[str, pa.Array | pd.Series], text: set[str], separator: str | None, mark: str | None
) -> dict[str, Array | pd.Series]:
    readings = {
        name: numerals.readings(column)
        for name, column in cells.items()
        if name not in text and isinstance(column, pa.Array)
    }
    shown = {next(iter(found)) for found in readings.values() if len(found) == 1}
    columns: dict[str, Array | pd.Series] = {}
    for name, column in cells.items():
        if isinstance(column, pd.Series):
            columns[name] = _text_series(as_text(column)) if name in text else column
            continue
        found = readings.get(name, {})
        if len(found) == 2 and not np.array_equal(found["."], found[","], equal_nan=True):
            values = found.get(mark or numerals.infer_mark(column, separator, shown) or "")
        else:
            values = next(iter(found.values()), None)
        columns[name] = (
            _text_series(column) if values is None else _as_integers_if_whole(values, column)
        )
    return columns


def _text_series(cells: pa.Array) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(cells))


def _as_integers_if_whole(values: Array, cells: pa.Array) -> Array | pd.Series:
    """Whole numbers as integers. `cells` is the text from which the `values` were read."""
    if not (np.abs(values) >= exact_below(float)).any():
        return values.astype(np.int64) if (values == values.round()).all() else values.copy()
    digits = pc.if_else(
        numerals.absent(cells), None, pc.replace_substring_regex(cells, r"\.0$", "")
    )
    if not pc.all(pc.match_substring_regex(digits, r"^[+-]?\d+$")).as_py():
        return values.copy()
    # Floats would round these, and they may be ids.
    for integers in _NULLABLE:
        with suppress(pa.ArrowInvalid):
            return digits.cast(integers).to_pandas(types_mapper=_NULLABLE.get)
    return _text_series(cells)


def _refuse_other_scripts(table: pd.DataFrame) -> None:
    advice = (
        "is not Western text, and the file does not say its code page. Save it as CSV UTF-8, or as"
        " xlsx."
    )
    for name in filter(_OTHER_SCRIPT.search, table.columns):
        raise InputError(f"{table.attrs['source']}: the header '{name}' {advice}")
    for name, values in table.select_dtypes("string").items():
        for cell in filter(_OTHER_SCRIPT.search, values.dropna().unique()):
            row = int((values == cell).fillna(False).argmax())
            raise InputError(f"{place(table, row, str(name))}: '{cell:.40}' {advice}")


def _refuse_totals(table: pd.DataFrame) -> None:
    """A row of totals would pass for one more person."""
    for name, values in table.select_dtypes("string").items() if len(table) > 2 else ():
        last = values.iloc[-1]
        if isinstance(last, str) and _TOTAL.fullmatch(last) and (values == last).sum() == 1:
            raise InputError(
                f"{table.attrs['source']}, row {table.index[-1]}, column '{name}': '{last}' looks"
                " like a row of totals. Delete the row."
            )
