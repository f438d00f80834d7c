"""From a file to a DataFrame, in which numbers are told from text."""

import csv
import json
import re
import zipfile
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import partial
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
from abm.tables.grids import Grid
from abm.tables.headers import header, match_key, split_header, table_likeness
from abm.tables.text import as_text, cell_text, exact_below, tidy

type Source = str | Path | pd.DataFrame

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|mean|average):?", re.I)
_OTHER_SCRIPT = re.compile(r"\ufffd|(?!(.)\1{3})[^\0-\x7f]{4}")
"""What another script turns into when it is read as Western text: bytes with no meaning, or long
runs of accented letters."""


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
    spellings = {match_key(name): header(name) for name in (*text, *expect)}
    wanted = set(map(match_key, expect))
    name, found = _open(source, wanted)
    if isinstance(found, Grid):
        given, columns, rows = split_header(found, name, wanted)
    else:
        given, columns, rows = _typed(found)
    given = [spellings.get(match_key(each), header(each)) for each in given]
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
            return str(source), grids.workbook(path, sheet, partial(table_likeness, expect))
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


def _typed(frame: pd.DataFrame) -> tuple[list[str], list[pa.Array | pd.Series], Array]:
    """The headers, columns and row numbers of a typed table. A named index is a column too."""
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
    """Each column as numbers, unless it is to stay `text` or has a cell that is not one. A column
    that reads both ways takes the decimal `mark`, or the one that the rest of the file shows."""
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
