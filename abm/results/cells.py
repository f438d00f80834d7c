"""Finding a cell of a grid by the value that a user would type for it."""

import ast
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pandas as pd

from abm._numerics.arrays import plain

ROUNDING = 1e-12
"""The relative error that arithmetic may leave in a grid, as in 0.1 * 3 = 0.30000000000000004."""


def matches(column: pd.Series, wanted: Any) -> pd.Series:
    """Which rows of the run table's `column` hold `wanted`: exactly if any do, or else to within
    rounding."""
    held = {label: _value(label) for label in column.unique().tolist()}
    value = _value(wanted)
    exact = [label for label in held if label == str(wanted)]
    exact = exact or [label for label in held if held[label] == value]
    scale = _largest(held.values())
    near = [label for label in held if _close(held[label], value, scale)]
    return column.isin(exact or near[:1])


def _value(label: Any) -> Any:
    """Lists, and the values of a key that has several types, are stored as text."""
    if isinstance(label, str):
        with suppress(ValueError, SyntaxError, TypeError):
            label = ast.literal_eval(label)
    return plain(label)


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
