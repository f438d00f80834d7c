"""What a table says about each person, in the one form in which a study keeps it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from abm._numerics.arrays import Array
from abm._numerics.blocks import blocks
from abm.core.allocation import Allocation
from abm.errors import InputError, unknown
from abm.study import people
from abm.study.settings import Settings
from abm.tables import labels, numbers, numerals, place
from abm.tables.text import as_text

PENDING, DROPPED = "pending", "dropped"
"""What may stand in place of an outcome that is not known yet, or never will be."""
OTHER = "other"
"""A category with this value takes in every value that it does not list."""
DROPOUT, OPTED_OUT, SCORE, GROUP = "_dropout", "_opted_out", "_score", "_group"
"""The columns that are kept beside those which the settings name."""


class Merged(NamedTuple):
    answers: "Answers"
    changed: set[str]
    """The columns in which anything is new or different."""
    corrected: int
    """For how many people something that was known has changed."""


@dataclass(frozen=True)
class Answers:
    """A row for each person. Apart from the id and the group, the `table` holds numbers, with NaN
    where nothing was said. A category is the position of its value among the settings'."""

    table: pd.DataFrame
    settings: Settings
    says_pending: bool = False
    """Whether the file said of any outcome that it is still to come."""

    @classmethod
    def of(cls, table: pd.DataFrame, settings: Settings, allocation: Allocation) -> "Answers":
        """Those columns of a user's `table` that a study reads, as far as it has them."""
        columns: dict[str, object] = {}
        says_pending = False
        for name in filter(table.__contains__, _numeric(settings)):
            if name in (settings.categories or ()):
                columns[name] = _codes(table, name, settings)
            elif name == settings.result:
                columns[name], columns[DROPOUT], says_pending = _outcomes(table, name)
            elif name == settings.treatment_column and allocation.levels:
                columns[name] = _as_levels(table, name, allocation.levels)
            else:
                columns[name] = numbers(table, name, missing=True)
        if (name := settings.if_unused("score") or "") in table and table[name].dtype.kind in "iuf":
            columns[SCORE] = table[name].to_numpy(float, na_value=np.nan)
        if (name := settings.if_unused("opted_out") or "") in table:
            columns[OPTED_OUT] = numbers(table, name, missing=True)
        if settings.group and settings.group in table:
            columns[GROUP] = pd.arrays.ArrowStringArray(people.folded(table[settings.group]))
        kept = table[[settings.id] if settings.id in table else []]
        return cls(kept.assign(**columns), settings, says_pending)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def source(self) -> str:
        return self.table.attrs.get("source", "The table")

    @cached_property
    def columns(self) -> dict[str, Array]:
        """The features, outcome, treatment and score that the table has."""
        return {n: self.table[n].to_numpy() for n in _numeric(self.settings) if n in self.table}

    def column(self, name: str | None) -> Array:
        """NaN throughout, if the table lacks it."""
        return self.table[name].to_numpy() if name in self.table else np.full(len(self), np.nan)

    @cached_property
    def ids(self) -> pa.Array:
        return labels(self.table, self.settings.id)

    def take(self, rows: Array) -> "Answers":
        return replace(self, table=self.table.iloc[rows])

    def reports(self) -> Array:
        """A row for each of the rule's inputs; NaN where a feature that is needed is blank."""
        settings, rows = self.settings, []
        for name in settings.features:
            values, optional = self.column(name), name in (settings.missing or ())
            blank = np.isnan(values)
            category = (settings.categories or {}).get(name)
            own = [values == code for code in range(1, len(category))] if category else [values]
            rows += [np.where(blank, 0.0 if optional else np.nan, row) for row in own]
            rows += [blank] * optional
        return np.array(rows, float).reshape(len(rows), len(self))

    def features(self) -> pd.DataFrame:
        """The features as a user would write them."""
        found = pd.DataFrame({name: self.column(name) for name in self.settings.features})
        for name, values in (self.settings.categories or {}).items():
            found[name] = pd.Categorical.from_codes(found[name].fillna(-1).astype(int), values)
        return found.reindex(range(len(self)))

    def merged(self, later: "Answers") -> Merged:
        """These answers, with what `later` adds or corrects. A blank takes nothing away."""
        where = people.find(later.ids, self.ids)
        new = where < 0
        where = np.where(new, len(self) + new.cumsum() - 1, where)
        rows = range(len(self) + int(new.sum()))
        names = self.table.columns.union(later.table.columns, sort=False)
        before = self.table.reset_index(drop=True).reindex(rows, columns=names)
        said = later.table.set_axis(where).reindex(rows, columns=names)
        table, changed, corrected = before.copy(), set(), np.zeros(len(rows), bool)
        for name in names.intersection(later.table.columns):
            old_values, new_values = before[name], said[name]
            if new_values.dtype.kind == "f":  # a spreadsheet keeps 15 digits
                differs = new_values.notna() & ~np.isclose(
                    old_values, new_values, rtol=1e-12, atol=0
                )
            else:
                old_values = old_values.astype(new_values.dtype)
                differs = new_values.notna() & old_values.ne(new_values).fillna(True).astype(bool)
            table[name] = old_values.mask(differs, new_values)
            changed |= {name} if differs.any() else set()
            corrected |= (differs & old_values.notna()).to_numpy()
        if DROPOUT in table:
            table.loc[table[DROPOUT] == 1, self.settings.result] = np.nan
        numbered = np.zeros(len(rows), int)  # so that an error can name a row of the later file
        numbered[where] = later.table.index
        table.index, table.attrs = pd.Index(numbered, name="row"), later.table.attrs
        return Merged(replace(later, table=table), changed, int(corrected.sum()))

    def digest(self) -> str:
        """The same for the same rows in any order, dialect or spreadsheet's precision."""
        named = self.settings.id in self.table
        columns = {name: self.column(name) for name in self.settings.measured}
        return _digest(columns, self.table[self.settings.id] if named else None)

    def repeat(self, earlier: pd.DataFrame) -> bool:
        """Whether these are the rows of `earlier`, in the columns that both have, ids aside."""
        shared = [name for name in self.columns if name in earlier]
        then = {name: earlier[name].to_numpy() for name in shared}
        return _digest({name: self.columns[name] for name in shared}) == _digest(then)


def whole_reports(answers: Answers | None) -> Array | None:
    """The reports of those who gave them all, if there are at least two."""
    if answers is None:
        return None
    reports = answers.reports()
    reports = reports[:, np.isfinite(reports).all(axis=0)]
    return reports if reports.shape[1] > 1 else None


def categories_in(table: pd.DataFrame, name: str) -> list[str] | None:
    """The values of a column of words, the commonest first. None for one of numbers, even if a few
    of its cells are mistyped."""
    if name not in table or table[name].dtype.kind in "biuf":
        return None
    cells = as_text(table[name])
    cells = cells.filter(pa.array(~numerals.absent(cells)))
    numeric = np.isfinite([numerals.parse(cells, mark) for mark in numerals.MARKS]).any(axis=0)
    counts = pd.Series(cells.to_pylist(), dtype=object).map(people.fold).value_counts()
    if 2 * numeric.sum() >= len(cells) or set(counts.index) <= {"yes", "no", "true", "false"}:
        return None
    return sorted(counts.index, key=lambda value: (-counts[value], value))


def _numeric(settings: Settings) -> list[str]:
    return list(dict.fromkeys(filter(None, [*settings.measured, settings.treatment_column])))


def _codes(table: pd.DataFrame, name: str, settings: Settings) -> Array:
    values, cells = (
        list(map(people.fold, (settings.categories or {})[name])),
        people.folded(table[name]),
    )
    codes = people.find(cells, pa.array(values, cells.type)).astype(float)
    codes[(codes < 0) & numerals.absent(as_text(table[name]))] = np.nan
    if OTHER in values:
        codes[codes < 0] = values.index(OTHER)
    if (codes < 0).any():
        row = int((codes < 0).argmax())
        raise InputError(f"{place(table, row, name)}: {unknown('value', str(cells[row]), values)}")
    return codes


def _outcomes(table: pd.DataFrame, name: str) -> tuple[Array, Array, bool]:
    """The outcomes; 1 for a dropout and 0 for somebody with an outcome; and whether any is said to
    be pending."""
    pending = dropped = np.zeros(len(table), bool)
    if table[name].dtype.kind not in "biuf":
        words = people.folded(table[name]).to_pandas()
        pending = words.isin([PENDING]).to_numpy()
        dropped = words.isin([DROPPED, f"{DROPPED} out"]).to_numpy()
        table = table.assign(**{name: table[name].mask(pending | dropped)})
    values = numbers(table, name, missing=True)
    return values, np.select([dropped, ~np.isnan(values)], [1.0, 0.0], np.nan), bool(pending.any())


def _as_levels(table: pd.DataFrame, name: str, levels: tuple[float, ...]) -> Array:
    """The treatments in the column `name`, each as the level that it stands for. A level such as a
    third may have been rounded, to two decimals or more."""
    stated = numbers(table, name, missing=True)
    nearest = np.take(levels, np.abs(np.subtract.outer(levels, stated)).argmin(axis=0))
    if (wrong := np.abs(stated - nearest) > np.abs(nearest.round(2) - nearest)).any():
        row = int(wrong.argmax())
        allowed = " nor ".join(f"{level:g}" for level in levels[::-1])
        allowed = "1 (accepted) nor 0" if levels == (0, 1) else allowed
        raise InputError(f"{place(table, row, name)}: {stated[row]:g} is neither {allowed}.")
    return np.where(np.isnan(stated), stated, nearest)


def _digest(columns: dict[str, Array], ids: pd.Series | None = None) -> str:
    """A block at a time, since pandas makes a Python string of each id that it hashes."""
    total = 0
    for block in blocks(len(next(iter(columns.values())))):
        marks = pd.DataFrame({k: v[block].astype(np.float32) + 0 for k, v in columns.items()})
        filled = marks.notna().any(axis=1)
        if ids is not None:
            marks[ids.name] = ids.array[block]
        hashes = pd.util.hash_pandas_object(marks[filled], index=False, categorize=False)
        total += int(hashes.to_numpy().sum())
    return f"{total % 2**64:016x}"
