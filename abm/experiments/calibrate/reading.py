"""From the user's files, tables and studies to `Rows`."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from abm import tables
from abm._numerics.arrays import Array
from abm.errors import InputError, unknown
from abm.experiments.calibrate.rows import OPTED_OUT, TREATMENT, Rows, number_distinct
from abm.experiments.calibrate.twins import has_memory
from abm.scenario.scenario import Scenario
from abm.study import Study
from abm.study.offers import EXPECTED, SHIFT

type Data = tables.Source | Study
type OutcomeColumns = str | Mapping[str, str] | None

FEWEST_ROWS = 50
"""With fewer, the normal approximation on which the intervals rest is too rough."""
MOST_ROWS = 1_000_000
WAVE_COLUMNS = ("wave", "period")
LABELS = (*WAVE_COLUMNS, "id")


def read_rows(
    data: Data | Sequence[Data], world: Scenario, outcomes: Sequence[str], outcome: OutcomeColumns
) -> tuple[Rows, list[str]]:
    """The rows of all of `data`, and a note on whatever was assumed of them. `outcomes` names those
    of the `world`, and `outcome` says which columns hold them."""
    sources = list(data) if isinstance(data, list | tuple) else [data]
    if not sources:
        raise InputError("Give the data to calibrate on: one or more tables, or a study's folder.")
    reader = _Reader(world, outcomes, _outcome_columns(outcomes, outcome))
    parts = [reader.read(source) for source in sources]
    if (count := sum(map(len, parts))) > MOST_ROWS:
        raise InputError(
            f"A calibration takes at most {MOST_ROWS:,} rows; there are {count:,}. Give a random"
            " sample of them."
        )
    _refuse_copies(parts)
    for before, part in pairwise(parts):
        part["", "wave"] += before["", "wave"].max() + 1
    table = pd.concat(parts, ignore_index=True).sort_values(("", "wave"), kind="stable")
    return reader.rows(table), reader.notes


def study_table(study: Study) -> tuple[pd.DataFrame, str]:
    """A study's rows, and the name of its outcome."""
    table = study.data().rename(columns={study.settings.id: "id"})
    table.attrs["source"] = f"The study in '{study.folder}'"
    return table, study.settings.result


class _Reader:
    """Its tables have the columns ("offer", parameter), ("seen", name) and ("", anything else)."""

    def __init__(self, world: Scenario, outcomes: Sequence[str], given: Mapping[str, str]) -> None:
        self.world, self.policy, self.outcomes, self.given = world, world.policy, outcomes, given
        self.notes: list[str] = []
        self._names = dict(zip(outcomes, outcomes, strict=True)) | dict(given)
        """What each outcome is called in moments: as in the data, if the user named its column."""
        reserved = {TREATMENT, OPTED_OUT, *self.policy.features}
        if clash := reserved.intersection(self._names.values()):
            raise InputError(f"'{clash.pop()}' is a feature or the treatment, and not an outcome.")

    def read(self, source: Data) -> pd.DataFrame:
        policy, columns = self.policy, dict(self.given)
        if isinstance(source, str | Path) and Path(source).is_dir():
            source = Study(source)
        if isinstance(source, Study):
            source, own = study_table(source)
            columns = columns or ({self.outcomes[0]: own} if len(self.outcomes) == 1 else {})
        offers = [f"offer_{name}" for name in policy.names]
        expect = [*offers, *policy.features, *self.outcomes, *columns.values()]
        expect += [TREATMENT, OPTED_OUT, SHIFT, EXPECTED, *LABELS]
        labels = [name for name in LABELS if name not in map(tables.header, policy.features)]
        table = tables.read_table(source, text=labels, expect=expect)
        if table.empty:
            raise InputError(f"{table.attrs['source']} has no rows.")

        found = {("offer", name): self._offer(table, k) for k, name in enumerate(policy.names)}
        for name in policy.features:
            found["seen", name] = _numbers(table, name, f"report_{name}")
        found |= self._outcomes(table, columns)
        if TREATMENT in table:
            found["seen", TREATMENT] = self._treatments(table)
        if OPTED_OUT in table and self.world.has_opt_outs:
            found["seen", OPTED_OUT] = _numbers(table, OPTED_OUT)
        for name, otherwise in ((SHIFT, 0.0), (EXPECTED, np.nan)):
            matters = name in table and self.world.allocation.competitive
            found["", name] = _numbers(table, name) if matters else np.full(len(table), otherwise)
        part = pd.DataFrame(found)
        part["", "id"] = table["id"].to_numpy() if "id" in labels and "id" in table else None
        wave = next((name for name in WAVE_COLUMNS if name in labels and name in table), None)
        found_waves = _named_waves(table, wave) if wave else (self._waves(part), False)
        part["", "wave"], part["", "follows"] = found_waves
        part.attrs["source"] = table.attrs["source"]
        return part

    def rows(self, table: pd.DataFrame) -> Rows:
        offered = table["offer"].notna().all(axis=1)
        if not offered.all():
            self.notes.append(f"{(~offered).sum():,} row(s) were left out, as they have no offer.")
            table = table[offered]
        if len(table) < FEWEST_ROWS:
            raise InputError(
                f"A calibration needs at least {FEWEST_ROWS} rows; there are {len(table)}."
            )
        seen = {name: np.array(values, float) for name, values in table["seen"].items()}
        outcomes = {n: k for k, n in enumerate(self._names.values()) if n in seen}
        if self.world.has_opt_outs and self.policy.features and OPTED_OUT not in seen:
            silent = np.isnan([seen[name] for name in self.policy.features]).all(axis=0)
            seen |= {OPTED_OUT: 1.0 * silent} if silent.any() else {}
        if OPTED_OUT in seen:
            for name in seen.keys() - {OPTED_OUT}:
                seen[name][seen[OPTED_OUT] == 1] = np.nan
        hides_rejected, accepted_only = self._hide_rejected(seen, list(outcomes))
        for name in (*self.policy.features, *outcomes):
            if np.isnan(seen[name]).all():
                raise InputError(f"The column '{name}' has no values.")
        shifts = table["", SHIFT].fillna(0).to_numpy()
        people, named = pd.factorize(table["", "id"])
        people[people < 0] = len(named) + np.arange((people < 0).sum())
        rows = Rows(
            rules=np.ascontiguousarray(table["offer"].to_numpy().T),
            shifts=shifts,
            announced=table["", EXPECTED].to_numpy() - shifts,
            waves=pd.factorize(table["", "wave"])[0],
            follows=table["", "follows"].to_numpy(bool),
            people=people,
            columns=seen,
            features=self.policy.features,
            outcomes=outcomes,
            hides_rejected=hides_rejected,
            accepted_only=accepted_only,
        )
        if not rows.distinct_rules.any():
            self.notes.append(
                "Everybody had the same rule, so only the scenario's distributions tell gaming from"
                " the truth. Data from a second rule would put that to the test."
            )
        if rows.follows.any() and has_memory(self.world):
            self.notes.append(
                "Waves with consecutive numbers were taken as consecutive periods, so people"
                " remember the earlier ones. Give a rule that had stood for long its own file."
            )
        return rows

    def _offer(self, table: pd.DataFrame, place: int) -> Array:
        """A parameter that is fixed needs no column."""
        name = tables.header(f"offer_{self.policy.names[place]}")
        if name not in table and not self.policy.feasible.free[place]:
            return np.full(len(table), self.policy.start[place])
        return _numbers(table, name)

    def _outcomes(self, table: pd.DataFrame, given: Mapping[str, str]) -> dict[tuple, Array]:
        found = {}
        for name in self.outcomes:
            columns = [given[name]] if name in given else [name, f"outcome_{name}"]
            if name in given or any(tables.header(each) in table for each in columns):
                found["seen", self._names[name]] = _numbers(table, *columns)
        if not found:
            raise InputError(
                f"{table.attrs['source']} has no column '{self.outcomes[0]}'. Say with --outcome"
                f" which of these holds the outcome: {', '.join(table.columns)[:400]}."
            )
        return found

    def _treatments(self, table: pd.DataFrame) -> Array:
        values, levels = _numbers(table, TREATMENT), self.world.allocation.levels
        if levels is None:
            return values
        nearest = np.array(levels)[np.abs(values[:, None] - levels).argmin(axis=1)]
        if (wrong := np.abs(values - nearest) > 0.01 * np.ptp(levels)).any():  # beyond rounding
            row, known = int(wrong.argmax()), ", ".join(f"{level:g}" for level in levels)
            raise InputError(
                f"{tables.place(table, row, TREATMENT)}: {values[row]:g} is none of the scenario's"
                f" treatments, which are {known}."
            )
        return np.where(np.isnan(values), np.nan, nearest)

    def _waves(self, part: pd.DataFrame) -> Array:
        """Those of a table that does not name any. Rules that follow each other were waves, as were
        rules that each filled the seats. Rules that are mixed together were the arms of one."""
        rules = number_distinct(np.nan_to_num(part["offer"].to_numpy().T))
        sizes, seats = np.bincount(rules), self.world.allocation.capacity
        apart = np.count_nonzero(np.diff(rules)) + 1 == len(sizes)
        if seats and ("seen", TREATMENT) in part:
            accepted = np.bincount(rules, part["seen", TREATMENT] == 1)
            apart |= bool((np.abs(accepted - seats * sizes) <= 1).all())
        waves = rules if apart and sizes.min() >= FEWEST_ROWS else 0 * rules
        if self.world.statistic_names and len(sizes) > 1:
            reading = "each rule in it was a wave" if waves.any() else "all its rows were one wave"
            self.notes.append(
                f"A table has no column 'wave', so it is assumed that {reading}. Add the column if"
                " people competed otherwise."
            )
        return waves

    def _hide_rejected(self, seen: dict[str, Array], outcomes: list[str]) -> tuple[bool, bool]:
        """Blank the outcomes of the rejected where they cannot be known. Returns whether that is
        so, and whether the rejected have no rows at all."""
        levels, hidden = self.world.allocation.levels, self.world.selective
        if levels is None:
            return False, False
        blank = np.isnan([seen[name] for name in outcomes]).all(axis=0)
        if TREATMENT in seen and not np.isnan(seen[TREATMENT]).all():
            rejected = seen[TREATMENT] == levels[0]
            hidden = hidden or bool(blank[rejected].all())
            for name in outcomes if hidden else ():
                seen[name][rejected] = np.nan
            accepted_only = not rejected.any()
        else:
            accepted_only = hidden and not blank.any()
        if accepted_only:
            self.notes.append(
                "No row is of somebody who was rejected, so the rows are compared only with the"
                " simulated people who were accepted."
            )
        return hidden, accepted_only


def _named_waves(table: pd.DataFrame, column: str) -> tuple[Array, Array]:
    """Each row's wave, from 0, and whether it follows another: as wave 3 does if there is a 2."""
    labels = pd.Series(tables.labels(table, column).to_pylist())
    numbers = pd.to_numeric(labels, errors="coerce")
    waves = pd.factorize(labels if numbers.isna().any() else numbers, sort=True)[0]
    return waves, (numbers - 1).isin(numbers).to_numpy() & numbers.notna().all()


def _outcome_columns(outcomes: Sequence[str], given: OutcomeColumns) -> dict[str, str]:
    """For each outcome whose column the user named, that column."""
    if isinstance(given, str):
        if len(outcomes) > 1 and given not in outcomes:
            raise InputError(
                f"The scenario has the outcomes {', '.join(outcomes)}. Say which one '{given}'"
                f" holds, as in --outcome {outcomes[0]}={given}."
            )
        return {given if given in outcomes else outcomes[0]: given}
    for name in (given or {}).keys() - set(outcomes):
        raise unknown("outcome", name, outcomes)
    return dict(given or {})


def _numbers(table: pd.DataFrame, *names: str) -> Array:
    """The first of these columns that the table has. Cells may be blank."""
    headers = [tables.header(name) for name in names]
    return tables.numbers(table, next((h for h in headers if h in table), headers[0]), missing=True)


def _refuse_copies(parts: Sequence[pd.DataFrame]) -> None:
    for later, part in enumerate(parts):
        if any(part.equals(earlier) for earlier in parts[:later]):
            raise InputError(
                f"{part.attrs['source']} is given twice, or is a copy of another table. Its rows"
                " would count double: leave it out."
            )
