"""Taking columns out of a table that `read_table` made. A refusal names the row and the column."""

import difflib
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abm._numerics.arrays import Array
from abm.errors import InputError
from abm.tables import numerals
from abm.tables.text import as_text

_TRUTHS = pa.array(["false", "true", "no", "yes"], pa.large_string())


def numbers(table: pd.DataFrame, name: str, *, missing: bool = False) -> Array:
    """Take a column of numbers, or refuse with the row and the cell that is not one.

    Args:
        table: As `read_table` gives it.
        name: The column's name.
        missing: Whether a blank or NA is allowed, and becomes NaN.

    Returns:
        An array of finite floats. Yes and no, and true and false, are 1 and 0.

    Example:
        table = abm.tables.read_table(pd.DataFrame({"Repaid": ["yes", "no", None]}))
        abm.tables.numbers(table, "repaid", missing=True)  # 1, 0, nan
    """
    column = _column(table, name)
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
        blank = np.isnan(values)
    else:
        cells = as_text(column)
        values, blank = _best_reading(table, name, cells), numerals.absent(cells)
    wrong = ~np.isfinite(values) & ~(blank & missing)
    if wrong.any():
        row = int(wrong.argmax())
        what = "there is no value" if blank[row] else f"'{_brief(column.iloc[row])}' is no number"
        others = f" ({wrong.sum() - 1:,} more rows are like it)" if wrong.sum() > 1 else ""
        raise InputError(f"{place(table, row, name)}: {what}{others}.")
    return values


def labels(table: pd.DataFrame, name: str) -> pa.Array:
    """Take a column as text, or refuse with the first row that is blank.

    Args:
        table: As `read_table` gives it.
        name: The column's name.

    Returns:
        An Arrow array of strings.

    Example:
        table = abm.tables.read_table(pd.DataFrame({"Region": [7, 12]}))
        abm.tables.labels(table, "region").to_pylist()  # ["7", "12"]
    """
    cells = as_text(_column(table, name))
    if cells.null_count:
        row = pc.index(cells.is_null(), True).as_py()
        raise InputError(f"{place(table, row, name)}: there is no value.")
    return cells


def place(table: pd.DataFrame, position: int, name: str) -> str:
    """Say where a user finds a cell, for an error message.

    Args:
        table: As `read_table` gives it.
        name: The column's name.
        position: The row's position in `table`, from 0.

    Returns:
        The file, the row as a spreadsheet numbers it, and the column.

    Example:
        table = abm.tables.read_table(pd.DataFrame({"Income": [10, -3]}))
        abm.tables.place(table, 1, "income")  # "The table, row 2, column 'income'"
    """
    row = table.index[position] if table.index.name == "row" else position + 1
    return f"{_source(table)}, row {row}, column '{name}'"


def require_columns(table: pd.DataFrame, names: Iterable[str]) -> None:
    """Refuse a table that lacks a column, and suggest the one that may be meant.

    Args:
        table: As `read_table` gives it.
        names: The columns that it must have.

    Example:
        table = abm.tables.read_table(pd.DataFrame({"ID": [1], "Income": [10]}))
        abm.tables.require_columns(table, ["id", "income"])
    """
    for name in names:
        _column(table, name)


def _source(table: pd.DataFrame) -> str:
    return table.attrs.get("source", "The table")


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        close = difflib.get_close_matches(name, table.columns, n=1, cutoff=0.75)
        guess = f" Is it '{close[0]}'?" if close else ""
        has = _brief(", ".join(table.columns), 400)
        raise InputError(f"{_source(table)} has no column '{name}'.{guess} It has: {has}.")
    return table[name]


def _best_reading(table: pd.DataFrame, name: str, cells: pa.Array) -> Array:
    """Yes and no are 1 and 0. Otherwise the decimal mark is the one that most cells agree with."""
    truths = pc.index_in(pc.ascii_lower(cells), _TRUTHS).to_numpy(zero_copy_only=False) % 2
    point, comma = (numerals.parse(cells, mark) for mark in numerals.MARKS)
    best = min((point, comma, truths.astype(float)), key=lambda values: np.isnan(values).sum())
    differ = np.abs(point - comma) > 0
    if differ.any() and np.array_equal(np.isnan(point), np.isnan(comma)):
        if mark := table.attrs.get("decimal"):
            return point if mark == "." else comma
        if not (np.isnan(point) & ~numerals.absent(cells)).any():
            row = int(differ.argmax())
            raise InputError(
                f"{place(table, row, name)}: '{cells[row]}' could be {point[row]:g} or"
                f" {comma[row]:g}. Save the file as xlsx, or without thousands separators and with"
                " other than three decimals."
            )
    return best


def _brief(value: object, most: int = 60) -> str:
    """On one line, and with nothing that a terminal would obey."""
    text = str(value)
    shown = "".join(letter if letter.isprintable() else " " for letter in text[:most])
    return shown + "…" * (len(text) > most)
