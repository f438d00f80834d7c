"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from abm._numerics.arrays import Array
from abm.errors import InputError

MARKS = (".", ",")
MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", ".")
"""Besides a blank, in any case."""

_SPACE = "[ \u00a0\u202f\u2009'’]"
_MONEY = "[ \u00a0]?[$€£¥₹][ \u00a0]?"
_SAMPLE = 200


def require_mark(decimal: str | None) -> None:
    if decimal not in (None, *MARKS):
        raise InputError(f"decimal must be '.' or ','; got {decimal!r}.")


def _numeral(mark: str) -> str:
    other = "," if mark == "." else r"\."
    whole = rf"\d+|[1-9]\d{{0,2}}(({other}\d{{3}})+|({_SPACE}\d{{3}})+)"
    if mark == ".":
        whole += r"|[1-9]\d?(,\d\d)+,\d{3}"  # lakhs and crores
    return rf"^[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def parse(cells: pa.Array, mark: str) -> Array:
    """The cells' values with `mark` as the decimal mark, and NaN for whatever is not a number."""
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            cells[:_SAMPLE].cast(pa.float64())  # a long cast is slow to fail
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    cells = _bare(cells)
    # A filter, since `if_else` garbles a slice of text in pyarrow 18.
    fits = pc.match_substring_regex(cells, _numeral(mark)).fill_null(False)
    grouping = f"{_SPACE}|[{',' if mark == '.' else '.'}]"
    digits = pc.replace_substring_regex(cells.filter(fits), grouping, "")
    digits = pc.replace_substring(digits, ",", ".")
    values = np.full(len(cells), np.nan)
    values[fits.to_numpy(zero_copy_only=False)] = digits.cast(pa.float64())
    return values


def absent(cells: pa.Array) -> Array:
    """Which cells say that there is no value."""
    said = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING, cells.type))
    return pc.or_(said, cells.is_null()).to_numpy(zero_copy_only=False)


def readings(cells: pa.Array) -> dict[str, Array]:
    """The column's values under each decimal mark that makes a number of every cell in it."""
    found: dict[str, Array] = {}
    for mark in MARKS:
        if found and not _has(cells, "[.,]"):
            return dict.fromkeys(MARKS, found["."])
        for part in (cells[:_SAMPLE], cells):
            values = parse(part, mark)
            if not absent(part.filter(np.isnan(values))).all():
                break
        else:
            found[mark] = values
    return found


def infer_mark(cells: pa.Array, separator: str | None, shown: set[str]) -> str | None:
    """The decimal mark of a column that reads both ways, from the file's separator and the marks
    that its other columns have `shown`. None if they do not tell."""
    hints = shown | ({"."} if separator == "," else set())
    if hints:
        return hints.pop() if len(hints) == 1 else None
    usual = "," if separator == ";" else "."
    return usual if _has(cells, f"[{usual}]") else None


def _bare(cells: pa.Array) -> pa.Array:
    """Without currency signs, and with a plain minus."""
    if not _has(cells, "[$€£¥₹−(]"):
        return cells
    for old, new in (
        ("−", "-"),
        (f"^([-(]?){_MONEY}", r"\1"),
        (rf"{_MONEY}(\)?)$", r"\1"),
        (r"^\((.*)\)$", r"-\1"),
    ):
        cells = pc.replace_substring_regex(cells, old, new)
    return cells


def _has(cells: pa.Array, pattern: str) -> bool:
    parts = (cells[:_SAMPLE], cells)
    return any(pc.any(pc.match_substring_regex(part, pattern)).as_py() for part in parts)
