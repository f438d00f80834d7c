"""The table of an audit, with the columns as the model was fitted on them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from abm import tables
from abm._numerics.arrays import Array
from abm.core.columns import column_of
from abm.core.estimators import encoded_columns, steps_of
from abm.errors import InputError


def read_rows(
    source: tables.Source,
    model: Any,
    features: Sequence[str] | None,
    others: Sequence[str],
    outcome: str | None,
    group: str | None,
) -> pd.DataFrame:
    """A DataFrame is taken as it is. In a file, the `features` (if they are known), the `group`
    and the `others`, such as the `outcome`, get back their spelling and the types that the `model`
    knows them by."""
    if isinstance(source, pd.DataFrame):
        return source.rename(columns=str)
    encoded = encoded_columns(model, list(getattr(model, "feature_names_in_", ())))
    text = [name for name, known in encoded.items() if _has_text(known)]
    if outcome is not None and _has_text(getattr(model, "classes_", ())):
        text.append(outcome)
    names = [*(() if features is None else features), *others]
    numeric = set(names) - set(text)
    if group is not None and group not in names:
        names.append(group)
        if features is not None:  # otherwise it may yet turn out to be one of them
            text.append(group)
    table = tables.read_table(source, text=text, expect=names)
    splits_categories = getattr(steps_of(model)[-1], "is_categorical_", None) is not None
    spelt = {tables.header(name): name for name in names}
    columns = {}
    for header in table:
        name = spelt.get(header, header)
        columns[name] = _typed(table, header, name in numeric)
        if splits_categories and name in encoded:
            columns[name] = columns[name].astype("category")
    return pd.DataFrame(columns)


def _has_text(values: Iterable[Any]) -> bool:
    return any(isinstance(value, str) for value in values)


def _typed(table: pd.DataFrame, header: str, may_be_numbers: bool) -> pd.Series:
    """If most of a column's cells are numbers, any other is a mistake, and is refused."""
    column = table[header]
    if column.dtype.kind != "O":
        return column
    cells = column.dropna().str.lower()
    if may_be_numbers and cells.str.fullmatch(r"[^a-z]*\d[^a-z]*|true|false").mean() > 0.5:
        numbers = pd.Series(tables.numbers(table, header, missing=True), table.index)
        return (
            numbers.astype(bool) if cells.isin(["true", "false"]).sum() == len(column) else numbers
        )
    return column.astype(object).where(column.notna(), np.nan)


def numbers_in(data: pd.DataFrame, name: str) -> Array:
    """A column as floats, with NaN for whatever is not a number."""
    return pd.to_numeric(column_of(data, name), errors="coerce").to_numpy(float, na_value=np.nan)


def require_known_categories(model: Any, data: pd.DataFrame) -> None:
    """An encoder may pass over unknown values, even if it knows none of a column's."""
    names = list(getattr(model, "feature_names_in_", ()))
    for name, known in encoded_columns(model, names).items():
        values = data[name].dropna().astype(object)
        if len(known) and len(values) and not values.isin(list(known)).any():
            raise InputError(
                f"The model knows none of the values in the column '{name}', such as"
                f" {values.iloc[0]!r}. It was fitted on ones like {known[0]!r}."
            )
