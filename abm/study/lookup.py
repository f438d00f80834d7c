"""Looking up the offers of ids. Nothing is written, so any number of processes agree."""

import bisect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from abm.errors import InputError
from abm.study import arms, people
from abm.study.session import Session
from abm.study.store import STATE
from abm.tables import Source, labels
from abm.tables.text import cell_text, tidy


def offers(session: Session, arrivals: Source, wave: int | None) -> pd.DataFrame:
    """The rows of an offers file for a table of `arrivals`."""
    handout, name = session.handout(session.issued(wave)), session.settings.id
    table = people.read(arrivals, session.settings)
    ids = labels(table, name)
    if handout.everybody is None:
        return handout.offers(name, ids, handout.on_arrival(ids))
    if handout.roster is None:
        raise InputError(f"Wave {handout.assignment.wave} was imported without ids.")
    placement = handout.everybody.take(people.positions(table, name, handout.roster))
    return handout.offers(name, ids, placement)


class OfferCache:
    """Answers one id at a time from memory, until another command changes the study."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._state = folder, folder / STATE
        self._loaded: tuple[object, dict[int | None, Callable[[str], dict[str, Any]]]] = None, {}

    def offer(self, person: object, wave: int | None) -> dict[str, Any]:
        status = self._state.stat()
        version = status.st_ino, status.st_mtime_ns, status.st_size
        if self._loaded[0] != version:
            self._loaded = version, {}
        waves = self._loaded[1]
        if wave not in waves:
            waves[wave] = _offers_by_id(Session(self._folder), wave)
        return waves[wave](_as_id(person))


def _offers_by_id(session: Session, wave: int | None) -> Callable[[str], dict[str, Any]]:
    handout, name = session.handout(session.issued(wave)), session.settings.id
    assignment = handout.assignment
    if assignment.on_arrival:
        examples, shares = handout.every_arm
        by_arm, ends = handout.frame(examples).to_dict("records"), arms.edges(shares).tolist()
        ids = None if handout.kept is None else labels(handout.kept, "id")
        placement = None if ids is None else handout.on_arrival(ids)
    else:
        ids, placement = handout.roster, handout.everybody
    rows, listed = {}, {}
    if ids is not None and placement is not None:
        rows = {person: row for row, person in enumerate(ids.to_pylist())}
        listed = handout.frame(placement).to_dict("list")

    def offer(person: str) -> dict[str, Any]:
        if (row := rows.get(person)) is not None:
            return {name: person} | {column: values[row] for column, values in listed.items()}
        if not assignment.on_arrival:
            raise InputError(
                f"{person!r} is not in the roster of wave {assignment.wave}. For offers on arrival,"
                " assign a wave without a roster."
            )
        arm = bisect.bisect_right(ends, arms.hashed(assignment.salt, person))
        return {name: person} | by_arm[arm]

    return offer


def _as_id(person: object) -> str:
    """As the same id would be read from a table."""
    text = "" if person is None or str(person) == "<NA>" or person != person else cell_text(person)
    found = tidy(pa.array([text]))[0].as_py()
    if found is None:
        raise InputError("An offer needs an id that is not blank.")
    return found
