"""A grid's values as text, and finding a cell by the value that a user would type for it."""

import ast
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import plain

ROUNDING = 1e-12
"""The relative error that arithmetic may leave in a grid, as in 0.1 * 3 = 0.30000000000000004."""


def label(value: Any) -> str:
    """A grid value as text, the same for 2 and 2.0, and for 0.3 and 0.1 + 0.2."""
    value = plain(value)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def short(text: str) -> str:
    """A `label`, with no more digits than a reader can take in."""
    long_number = len(text) > 8 and "." in text and numeric([text])
    return f"{float(text):.6g}" if long_number else text


def numeric(labels: list[str]) -> bool:
    return bool(np.isfinite(pd.to_numeric(pd.Series(labels), errors="coerce")).all())


def matches(column: pd.Series, wanted: Any) -> pd.Series:
    """Which rows of the run table's `column` hold `wanted`: exactly if any do, or else to within
    rounding."""
    held = {stored: _value(stored) for stored in column.unique().tolist()}
    value = _value(wanted)
    exact = [stored for stored in held if stored == str(wanted)]
    exact = exact or [stored for stored in held if held[stored] == value]
    scale = _largest(held.values())
    near = [stored for stored in held if _close(held[stored], value, scale)]
    return column.isin(exact or near[:1])


def _value(stored: Any) -> Any:
    """Lists, and the values of a key that has several types, are stored as text."""
    if isinstance(stored, str):
        with suppress(ValueError, SyntaxError, TypeError):
            stored = ast.literal_eval(stored)
    return plain(stored)


def _largest(values: Iterable[Any]) -> float:
    return max((abs(value) for value in values if isinstance(value, float)), default=0.0)


def _close(held: Any, wanted: Any, scale: float) -> bool:
    if isinstance(held, list) and isinstance(wanted, list) and len(held) == len(wanted):
        pairs = zip(held, wanted, strict=True)
        return all(_close(one, other, _largest(held)) for one, other in pairs)
    if isinstance(held, float) and isinstance(wanted, int | float):
        # A range that crosses zero misses it by a share of the range's size.
        margin = ROUNDING * scale if wanted == 0 else 0.0
        return math.isclose(held, wanted, rel_tol=ROUNDING, abs_tol=margin)
    return bool(held == wanted)
