"""A model's own table, and the numbers that stand for it in the engine.

A category is held as its position among the column's values, and a missing value as NaN.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.errors import InputError, unknown


class Columns:
    """The columns `names` of `data`. Those that are not numbers are categories, and so are those
    that the model has `encoded` as such."""

    def __init__(self, data: pd.DataFrame, names: Sequence[str], encoded: Collection[str]) -> None:
        self.names = tuple(names)
        self._values: dict[str, pd.Series] = {}
        """Each category's values in the column's own type. Any missing one comes last."""
        for name in names:
            column = column_of(data, name)
            if column.dtype.kind not in "iuf" or name in encoded:
                values = column.drop_duplicates().reset_index(drop=True)
                known = values.dropna().sort_values(key=lambda each: each.astype(str))
                self._values[name] = pd.concat([known, values[values.isna()][:1]])
        self.categories = {name: tuple(values.dropna()) for name, values in self._values.items()}

    def encode(self, data: pd.DataFrame) -> Array:
        """The rows of `data` as (features, agents)."""
        return np.array([self._numbers(name, column_of(data, name)) for name in self.names])

    def decode(self, report: Array) -> pd.DataFrame:
        """A `report` of (features, agents) as the table that the model takes."""
        columns = dict(zip(self.names, report, strict=True))
        for name, values in self._values.items():
            codes, count = columns[name], len(self.categories[name])
            missing = np.isnan(codes)
            places = np.where(missing, count, codes).astype(np.intp)
            known = (places == codes) & (places >= 0) & (places < count)
            if not (known | (missing & (len(values) > count))).all():
                raise InputError(
                    f"'{name}' is a category, which a report holds as a whole number from 0 to"
                    f" {count - 1}. Make the agents' table with the policy's `encode`."
                )
            columns[name] = pd.Series(values.array.take(places), dtype=values.dtype)
        return pd.DataFrame(columns)

    def _numbers(self, name: str, column: pd.Series) -> Array:
        if name not in self.categories:
            return column.to_numpy(dtype=float, na_value=np.nan)
        codes = pd.Index(self.categories[name], dtype=object).get_indexer(column.astype(object))
        for value in column[(codes < 0) & column.notna()][:1]:
            raise unknown(f"value of '{name}':", str(value), map(str, self.categories[name][:50]))
        return np.where(codes < 0, np.nan, codes)


def column_of(data: pd.DataFrame, name: str) -> pd.Series:
    """The one column whose header, as text, is `name`."""
    headers = list(map(str, data.columns))
    if name not in headers:
        raise unknown("column", name, headers)
    if headers.count(name) > 1:
        raise InputError(f"The table has two columns named '{name}'. Rename or delete one.")
    return data.iloc[:, headers.index(name)]
