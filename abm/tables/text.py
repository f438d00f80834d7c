"""Text stays text: an apostrophe guards what a spreadsheet would run, and reading removes it."""

import unicodedata
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from abm._io.files import atomically

_FORMULA = r"[\s']*[=+\-@＝＋－＠]"


def exact_below(dtype: Any) -> int:
    """The size from which floats of this type skip whole numbers: 2⁵³ for the usual ones."""
    return 2 ** (np.finfo(dtype).nmant + 1)


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a CSV file in UTF-8, whole or not at all. Floats are read back exactly.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Args:
        frame: The table. Its index is left out.
        path: The file to write, or to replace.

    Example:
        abm.tables.write_csv(pd.DataFrame({"id": ["=1+1"], "price": [0.1]}), "offers.csv")
    """
    columns = [_guard(_arrow(values)) for _, values in frame.items()]
    names = _guard(pa.array(map(str, frame.columns), pa.string())).to_pylist()
    with atomically(Path(path)) as draft:
        csv.write_csv(pa.table(columns, names=names), draft)


def tidy(cells: pa.Array) -> pa.Array:
    """Cells without padding or guards, and with one spelling of each accent. Blanks become null."""
    cells = pc.utf8_trim_whitespace(cells)
    if pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1"))
    if pc.all(pc.string_is_ascii(cells)).as_py() is False:
        composed = [cell and unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()]
        cells = pa.array(composed, cells.type)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def as_text(values: pd.Series) -> pa.Array:
    """Any column as text. The number 7.0 is "7", as a spreadsheet shows it."""
    if values.dtype.kind == "f":
        exact = exact_below(values.dropna().to_numpy().dtype)
        values = values.astype(object).map(partial(_numeral, exact=exact), na_action="ignore")
    return pa.table({"cells": values.astype("string[pyarrow]")})["cells"].combine_chunks()


def cell_text(cell: object) -> str:
    """A cell that has a type of its own, in a workbook or a column of mixed types. A fourth decimal
    keeps one that is known to be 1.234 from ever being read as 1234."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if not isinstance(cell, float | Decimal):
        return str(cell)
    text = _numeral(cell)
    return text + "0" if text[-4:-3] == "." and "e" not in text else text


def _numeral(value: float | Decimal, exact: int = exact_below(float)) -> str:
    """A float that may have lost digits gets an exponent, so that it cannot pass for an id."""
    if isinstance(value, float) and abs(value) >= exact:
        return np.format_float_scientific(value, trim="-")
    return str(value).removesuffix(".0")


def _arrow(values: pd.Series) -> pa.Array:
    return pa.array(values) if values.dtype.kind in "biuf" else as_text(values)


def _guard(cells: pa.Array) -> pa.Array:
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells
    return pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1")
