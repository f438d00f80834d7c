"""Which wave each row of a results file belongs to."""

import numpy as np
import pandas as pd
import pyarrow as pa

from abm._numerics.arrays import Array
from abm.errors import InputError, require_count
from abm.study import importing, people
from abm.study.session import Session
from abm.tables import labels, numbers, place


def by_wave(
    session: Session, table: pd.DataFrame, wave: int | None, imports: bool
) -> tuple[dict[int, pd.DataFrame], bool]:
    """The rows of each wave, in order, and whether the waves were named. A wave that has not gone
    out is to be imported, as is the whole table if it `imports` its own randomisation."""
    waves = numbers(table, "wave", missing=True) if "wave" in table else np.full(len(table), np.nan)
    if wave is not None:
        require_count("wave", wave)
        _refuse(table, ~np.isnan(waves) & (waves != wave), waves, f", and not from wave {wave}.")
        waves = np.full(len(table), float(wave))
    blank = np.isnan(waves)
    if imports and (blank.all() or (waves == len(session.history.assignments)).all()):
        _require_no_own_wave(session)
    if len(said := np.unique(waves[~blank])) == 1 and not session.history.had_arrivals:
        waves = np.full(len(table), said[0])  # as when only a file's first row is filled in
    elif blank.all() and (imports or _is_new(session, table)):
        waves = np.full(len(table), float(session.next_wave))
    elif blank.any():
        waves = waves.copy()
        waves[blank] = _by_id(session, table[blank])

    present, first = np.unique(waves), session.next_wave
    can_import = imports or importing.has_rules(table, session.policy) or not session.history.open
    new = first + np.arange((present >= first).sum() * can_import)
    unknown = ~np.isin(waves, [*range(1, first), *new])
    _refuse(table, unknown, waves, f", which has not gone out. The latest is wave {first - 1}.")
    parts = {int(n): table if len(present) == 1 else table[waves == n] for n in present}
    return parts, not blank.all()


def _refuse(table: pd.DataFrame, wrong: Array, waves: Array, reason: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(f"{place(table, row, 'wave')}: this is from wave {waves[row]:g}{reason}")


def _require_no_own_wave(session: Session) -> None:
    """Imported offers cannot be those of a wave that the study made."""
    if not session.withdraw_reopened() and (latest := session.history.unanswered):
        raise InputError(
            f"Wave {latest.wave} was assigned here, but these results bring their own"
            " randomisation. To import them, withdraw it first with `abm study undo`."
        )


def _is_new(session: Session, table: pd.DataFrame) -> bool:
    """Whether a table that names no wave is one of its own, and adds to no earlier one."""
    history, settings = session.history, session.settings
    if history.open or not history.assignments:
        return not history.assignments
    if not set(settings.measured) <= set(table):
        return False
    if settings.id not in table or importing.has_rules(table, session.policy):
        return True
    return history.assignments[-1].imported


def _listed(session: Session, wave: int) -> pa.Array | None:
    """The ids that are known to be in a `wave`."""
    if not session.history.assignments[wave - 1].on_arrival:
        return session.handout(wave).roster
    return (
        labels(session.stored(wave), session.settings.id)
        if wave in session.history.results
        else None
    )


def _by_id(session: Session, table: pd.DataFrame) -> Array:
    """The one wave to which each row can belong. One that waits comes before one that is complete,
    and a wave without a roster can have anybody whose reports are new."""
    assignments, settings = session.history.assignments, session.settings
    ids, waits = (
        labels(table, settings.id),
        np.array([a in session.history.open for a in assignments]),
    )
    if len(assignments) == 1:
        return np.ones(len(table))
    possible = np.zeros((len(assignments), len(table)), bool)

    def look_in(chosen: Array) -> None:
        unplaced = ~possible.any(axis=0)
        for k in np.flatnonzero(chosen) if unplaced.any() else ():
            if (listed := _listed(session, int(k) + 1)) is not None:
                possible[k] |= unplaced & (people.find(ids, listed) >= 0)

    look_in(waits)
    look_in(~waits)
    has_reports = any(name in table for name in settings.features)
    arriving = waits & [each.on_arrival for each in assignments]
    possible[arriving] |= has_reports | ~possible.any(axis=0)
    counts = possible.sum(axis=0)
    if (counts > 1).any():
        row = int((counts > 1).argmax())
        options = " or ".join(map(str, np.flatnonzero(possible[:, row]) + 1))
        raise InputError(
            f"{place(table, row, settings.id)}: {ids[row].as_py()!r} could be in wave {options}."
            " Say which, with a column `wave` or with --wave."
        )
    # A stranger goes to the latest wave with a roster, which names the fault.
    rostered = [each.wave for each in assignments if not each.on_arrival]
    if not (counts.all() or rostered):
        row = int(counts.argmin())
        raise InputError(
            f"{place(table, row, settings.id)}: {ids[row].as_py()!r} is in no wave so far. Say"
            " which it belongs to, with a column `wave` or with --wave."
        )
    return np.where(counts, possible.argmax(axis=0) + 1, rostered[-1] if rostered else 0)
