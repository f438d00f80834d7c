"""Reading the people of a roster or a results file, and making a learner's batch of them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from abm._numerics.arrays import Array
from abm._numerics.blocks import blocks
from abm.core.allocation import Allocation
from abm.core.batch import Batch, Problem
from abm.core.clearing import BatchScores
from abm.core.offer import Offer
from abm.errors import InputError
from abm.learning.preconditioner import score_unit
from abm.study.settings import Settings
from abm.tables import Source, labels, numbers, place, read_table

ROUNDING = 0.02
"""Scores that differ by less than this share of their spread differ by rounding alone."""


def read(source: Source, settings: Settings, *expect: str) -> pd.DataFrame:
    names = [settings.id, *expect]
    table = read_table(source, text=[settings.id], expect=names, decimal=settings.decimal)
    pa.default_memory_pool().release_unused()  # or the file's text weighs on all that follows
    if table.empty:
        raise InputError(f"{table.attrs['source']} has no rows.")
    return table


def optional_treatment(table: pd.DataFrame, settings: Settings) -> list[str]:
    """The column of treatments, if `table` has one that the settings do not ask for."""
    name = settings.treatment_column
    return [name] if name and name in table and not settings.treatment else []


def ids(table: pd.DataFrame, name: str) -> pa.Array:
    """Everybody's id, once each."""
    found = labels(table, name)
    rounded = pc.index(pc.match_substring_regex(found, r"^\d([.,]\d+)?[eE]\+\d\d$"), True).as_py()
    if rounded >= 0:
        raise InputError(
            f"{place(table, rounded, name)}: {found[rounded].as_py()!r} is a long id that a"
            " spreadsheet has rounded. Export the ids again, as text."
        )
    codes = found.dictionary_encode().indices.to_numpy()
    if (repeats := codes != np.arange(len(codes))).any():
        row = int(repeats.argmax())
        raise InputError(
            f"{place(table, row, name)}: {found[row].as_py()!r} is also in row"
            f" {table.index[codes[row]]}. Keep one row for each person."
        )
    return found


def positions(table: pd.DataFrame, name: str, roster: pa.Array) -> Array:
    """Where each row's person stands in the roster."""
    given = labels(table, name)
    found = pc.index_in(given, roster)
    if found.null_count or np.bincount(found).max() > 1:
        ids(table, name)  # names a repeated or rounded id
    if found.null_count:
        row = pc.index(found.is_null(), True).as_py()
        stranger = given[row].as_py()
        alike = roster.filter(pc.equal(_core(roster), _core(given[row : row + 1])[0]))
        hint = f" The roster has {alike[0].as_py()!r}: keep ids as text." if len(alike) else ""
        more = f" ({found.null_count:,} ids are not)" if found.null_count > 1 else ""
        raise InputError(
            f"{place(table, row, name)}: {stranger!r} is not in this wave's roster{more}.{hint}"
        )
    return found.to_numpy()


def _core(cells: pa.Array) -> pa.Array:
    """What is left of an id once a spreadsheet has taken it for a number."""
    return pc.replace_substring_regex(pc.utf8_lower(cells), r"^[+0]+|\.0$", "")


class Observed(NamedTuple):
    """A table as a learner sees it, and what was left out or overruled on the way."""

    batch: Batch
    rows: Array
    """The table's row for each person in the batch."""
    outcomes: int
    """How many of those who were treated have an outcome."""
    awaited: int
    """How many of them lack one that the objective needs."""
    conflicts: int
    """How many got another treatment than their offer and their reports imply."""


@dataclass(frozen=True)
class Answers:
    """The numeric columns of a table, with NaN where somebody gave no answer."""

    table: pd.DataFrame
    settings: Settings
    columns: dict[str, Array]

    @classmethod
    def of(cls, table: pd.DataFrame, settings: Settings, allocation: Allocation) -> "Answers":
        """The columns of `table` that `settings` name, with treatments that `allocation` gives."""
        names = [*settings.measured, *optional_treatment(table, settings)]
        columns = {name: numbers(table, name, missing=True) for name in names}
        name = settings.treatment_column
        if name and name in columns and allocation.levels:
            columns[name] = _as_levels(table, name, columns[name], allocation.levels)
        return cls(table, settings, columns)

    def digest(self) -> str:
        """The same for the same rows in any order, dialect or spreadsheet's precision."""
        named = self.settings.id in self.table
        columns = {name: self.columns[name] for name in self.settings.measured}
        return _digest(columns, self.table[self.settings.id] if named else None)

    def repeat(self, earlier: pd.DataFrame) -> bool:
        """Whether these are the rows of `earlier`, in the columns that both have, ids aside."""
        shared = [name for name in self.columns if name in earlier]
        then = {name: earlier[name].to_numpy() for name in shared}
        return _digest({name: self.columns[name] for name in shared}) == _digest(then)

    def observe(
        self,
        problem: Problem,
        offer: Offer,
        draws: Array | None = None,
        order: Array | None = None,
        expected_cutoff: float | None = None,
    ) -> Observed:
        """The batch of those who answered, taken in `order`. `draws` has a column for each row of
        the table. What the table says happened outranks what follows from the offers."""
        given, allocation = self.settings, problem.allocation
        rows = np.arange(len(self.table)) if order is None else order
        draws = np.empty((0, len(self.table)), np.int8) if draws is None else draws
        blank = [np.isnan(self.columns[name]) for name in given.measured if name != given.result]
        rows = rows[~np.any(blank, axis=0)[rows]]
        self._require_rows(len(rows))
        draws = draws.take(rows, axis=1)
        reports = np.array([self.columns[name][rows] for name in given.features])
        outcome = self.columns[given.result][rows]
        score = self._scores(
            problem.policy.score(reports, offer.rules(draws, problem.policy)), rows
        )

        stated = self.columns.get(given.treatment_column or "")
        if allocation.competitive:
            assert stated is not None
            treatment = implied = stated[rows]
        else:
            treatment = implied = allocation.assign(score)
            if stated is not None:
                treatment = np.where(np.isnan(stated[rows]), implied, stated[rows])
        value, answered = self._values(problem, treatment, outcome)
        if (wrong := answered & ~np.isfinite(value)).any():
            where = place(self.table, rows[wrong.argmax()], given.result)
            raise InputError(f"{where}: the objective is not finite for this person.")
        self._require_rows(int(answered.sum()))
        standing, statistics, cutoff = score - offer.shifts(draws), (), None
        if allocation.competitive:
            statistics, implied = self._cleared(allocation, standing, treatment)
            cutoff = allocation.lowest_cutoff(statistics)
        expected = cutoff if cutoff is None or expected_cutoff is None else expected_cutoff

        unit = score_unit(score if allocation.identity_range else implied)
        tolerance = 0 if allocation.levels else ROUNDING * unit
        conflicts = int((np.abs(treatment - implied) > tolerance).sum())
        treated = ~_refused(allocation, treatment)
        outcomes, awaited = int((treated & answered).sum()), int((treated & ~answered).sum())
        columns = [draws, reports, score, treatment, outcome, value]
        if not answered.all():
            columns = [values.compress(answered, axis=-1) for values in columns]
        public: Any = cutoff, expected, statistics
        batch = Batch(problem, offer, *columns, *public)  # type: ignore[arg-type]
        return Observed(batch, rows[answered], outcomes, awaited, conflicts)

    def require_outcomes(self, seen: Observed) -> None:
        """Refuse a table in which most outcomes are still to come."""
        if seen.awaited > seen.outcomes:
            raise InputError(
                f"{self.table.attrs['source']}: '{self.settings.result}' is blank for"
                f" {seen.awaited:,} of the {seen.awaited + seen.outcomes:,} people who need it, so"
                " nothing was changed. Try again once most outcomes are known. If the rest never"
                " will be, delete those rows."
            )

    def _require_rows(self, count: int) -> None:
        if count < 2:
            emptiest = max(self.settings.measured, key=lambda n: np.isnan(self.columns[n]).sum())
            raise InputError(
                f"{self.table.attrs['source']} has {count} complete rows, which is too few. Its"
                f" emptiest column is '{emptiest}'."
            )

    def _scores(self, computed: Array, rows: Array) -> Array:
        """The table's scores, if it has them. A column `score` that no setting names may be some
        other score, so it counts only if it agrees with the `computed` ones up to rounding."""
        if self.settings.score:
            return self.columns[self.settings.score][rows]
        name = self.settings.spare("score")
        if name in self.table and self.table[name].dtype.kind in "iuf":
            stated = self.table[name].to_numpy(float, na_value=np.nan)[rows]
            close = np.abs(stated - computed) <= ROUNDING * score_unit(computed)
            if close.mean() > 0.5:
                return np.where(np.isfinite(stated), stated, computed)
        return computed

    def _values(self, problem: Problem, treatment: Array, outcome: Array) -> tuple[Array, Array]:
        """Each person's objective, and whether it is known. It can be without an outcome, as for
        somebody who was refused a loan."""
        known = ~np.isnan(outcome)
        value = _objective(problem, treatment, np.where(known, outcome, 0))
        refused = _refused(problem.allocation, treatment)
        if (refused & ~known).any():
            other = _objective(problem, treatment, np.where(known, outcome, np.pi))
            known |= refused & (value == other)
            if not known[refused].any():
                raise InputError(
                    f"{self.table.attrs['source']}: '{self.settings.result}' is blank for everybody"
                    " who was not accepted, and the objective needs it. Write 0 there if they are"
                    " worth nothing to it."
                )
        return value, known

    def _cleared(
        self, allocation: Allocation, standing: Array, treatment: Array
    ) -> tuple[Any, Array]:
        """A competitive allocation's statistics, and the treatments that they imply.

        A capacity's cutoff shows in how many got in. Other statistics are cleared from those who
        answered, which is too rough to contradict anybody's stated `treatment`.
        """
        if allocation.capacity is None:
            return allocation.cleared(BatchScores(standing, lottery=0)).public, treatment
        out = int(_refused(allocation, treatment).sum())
        if not 0 < out < len(standing):
            raise InputError(
                f"{self.table.attrs['source']}: under a capacity the results must hold both those"
                " who were accepted and those who were not."
            )
        cutoff = float(np.partition(standing, out)[out])
        implied = allocation.assign(standing, (cutoff,))
        return (cutoff,), np.where(standing == cutoff, treatment, implied)  # a tie goes either way


def _refused(allocation: Allocation, treatment: Array) -> Array:
    """Who got the lowest of the allocation's levels; nobody, if it has none."""
    if allocation.levels is None:
        return np.zeros(len(treatment), bool)
    return treatment == allocation.levels[0]


def _as_levels(table: pd.DataFrame, name: str, given: Array, levels: tuple[float, ...]) -> Array:
    """The treatments `given` in the column `name`, each as the level that it stands for. A level
    such as a third may have been rounded, to two decimals or more."""
    nearest = np.take(levels, np.abs(np.subtract.outer(levels, given)).argmin(axis=0))
    if (wrong := np.abs(given - nearest) > np.abs(nearest.round(2) - nearest)).any():
        row = int(wrong.argmax())
        allowed = " nor ".join(f"{level:g}" for level in levels[::-1])
        allowed = "1 (accepted) nor 0" if levels == (0, 1) else allowed
        raise InputError(f"{place(table, row, name)}: {given[row]:g} is neither {allowed}.")
    return np.where(np.isnan(given), given, nearest)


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


def _objective(problem: Problem, treatment: Array, outcome: Array) -> Array:
    assert problem.objective is not None
    value = np.asarray(problem.objective(treatment, outcome), dtype=float)
    if value.shape != outcome.shape:
        raise InputError(f"The objective must give one number per person, not {value.shape}.")
    return value
