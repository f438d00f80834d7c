"""A wave's offers go out: to a roster, or to whoever arrives."""

import filecmp
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from abm._io.files import atomically
from abm._numerics.streams import Keyed, key
from abm.core.offer import Offer
from abm.errors import InputError
from abm.study import arms, guards, people
from abm.study.answers import Answers
from abm.study.handout import Handout, Placement
from abm.study.offers import rule_columns
from abm.study.records import Assignment
from abm.study.session import Session
from abm.study.teaching import Teacher
from abm.tables import Source, write_csv

HELD_CONTROL = 0.5
"""A wave that only tests one rule against the start learns most from an even split."""


def assign(
    session: Session, roster: Source | None, out: Path | None, new: bool, hold: bool
) -> Path:
    """Send out the next wave, or give the latest one's file again. Returns the file's path."""
    table = read_roster(session, roster)
    handout = None if new else _asked_before(session, table, hold)
    if handout is not None:
        path = session.store.folder / f"{handout.assignment.files}.csv"
        if not path.exists():  # it is the user's once it exists, and may hold results by now
            write_csv(_offers_file(session, handout), path)
        return _hand_over(path, out)

    handout, teacher = prepare(session, table, hold)
    files = handout.assignment.files
    if teacher.first_reports:
        session.store.write_table(f"{files}-reports.parquet", teacher.first_reports.table)
        session.history.learning = replace(teacher.learning, sample=f"{files}-reports.parquet")
    handout.save(session.store, **({} if teacher.learning.state else teacher.save(f"{files}.json")))
    if handout.kept is not None and table is None:
        session.store.write_csv(f"{files}-kept.csv", handout.kept)
    path = session.store.folder / f"{files}.csv"
    path.parent.mkdir(exist_ok=True)
    write_csv(_offers_file(session, handout), path)
    try:
        handed = _hand_over(path, out)
    except (InputError, OSError):
        path.unlink()
        raise
    session.history.assignments.append(handout.assignment)
    session.history.commit(session.store)
    return handed


def read_roster(session: Session, roster: Source | None) -> pd.DataFrame | None:
    return None if roster is None else people.read(roster, session.settings)


def prepare(session: Session, table: pd.DataFrame | None, hold: bool) -> tuple[Handout, Teacher]:
    """The next wave, for the roster in `table` or for none. Nothing is written."""
    settings, design, wave = session.settings, session.design, session.next_wave
    ids = None if table is None else people.ids(table, settings.id)
    size = session.expected_people() if ids is None else len(ids)
    session.history.begin_step()
    teacher, in_roster = Teacher(session), _features_in(session, table)
    if not (session.has_baseline or teacher.learning.lessons or teacher.learning.sample):
        teacher.first_reports = session.latest_people(in_roster)

    if hold:
        offer, note = Offer(_held_rule(session)), ""
        control = 0.0 if settings.arms == 1 or design.spills_over else HELD_CONTROL
    else:
        own = teacher.planner(size).offer()
        offer, note = guards.guarded(own, session, session.latest_people(in_roster))
        # While the published rule is the start, there is nothing to compare with it.
        control = 0.0 if np.array_equal(offer.params, session.policy.start) else design.control
    kept = _kept_offers(session) if settings.keep_offers else None
    stem = "arms" if ids is None else "offers"
    assignment = Assignment(
        wave,
        size,
        session.store.unused_name(wave, stem, ".csv", ".parquet", ".json"),
        settings.learner["name"],
        note=note,
        salt=f"w{wave}-{key(design.stream, 'arrivals', wave):014x}" if ids is None else "",
        control=control,
        held=hold,
        kept=0 if kept is None else len(kept),
        expected_cutoff=session.latest_cutoff() if offer.cutoff is None else float(offer.cutoff),
    )
    handout = Handout(assignment, offer, session.policy, design.allocation.competitive, kept, ids)
    if table is not None:
        source = Keyed.of(design.stream, wave, slice(0, size))
        in_control = source.uniforms("control", 1)[0] < control
        handout.everybody = Placement.of(offer.draw(source), in_control, handout.kept_rows(ids))
        _require_enough(handout.everybody, table.attrs["source"])
    elif handout.listed is None:
        raise InputError(
            f"'{assignment.learner}' makes {arms.count(offer):,} distinct rules, which is too many"
            " for a table of arms. Give a roster, or use 'auto'."
        )
    return handout, teacher


def _features_in(session: Session, table: pd.DataFrame | None) -> Answers | None:
    """A roster's features, if it has them all in a form that the rule can read."""
    features = session.settings.features
    if table is None or not features or not set(features) <= set(table):
        return None
    try:
        return Answers.of(table[features], session.settings, session.design.allocation)
    except InputError:
        return None


def _asked_before(session: Session, table: pd.DataFrame | None, hold: bool) -> Handout | None:
    """The latest wave, if it went to this very roster and has no results yet."""
    latest = session.history.unanswered
    if latest is None:
        return None
    handout = session.handout(latest.wave)
    shared, same_roster = 0, False
    if table is not None and handout.roster is not None:
        ids = people.ids(table, session.settings.id)
        shared = int((people.find(ids, handout.roster) >= 0).sum())
        # Offers that were reopened give way to another roster's, or to another learner's.
        superseded = latest.reopened and latest.learner != session.settings.learner["name"]
        same_roster = shared == len(ids) == len(handout.roster)
        if same_roster and not superseded and (latest.held or not hold):
            return handout
    withdrawn = not latest.on_arrival and session.withdraw_reopened()
    if shared and not withdrawn:
        whom = f"another roster with {shared:,} of these people"
        whom = "this roster without --hold" if same_roster else whom
        raise InputError(
            f"Wave {latest.wave} was assigned to {whom},"
            " and has no results yet. Withdraw it with `abm study undo`, or pass --new to send out"
            " the next wave while it waits."
        )
    return None


def _held_rule(session: Session) -> np.ndarray:
    """A test goes on with the rule that it began with, though late outcomes move the learner."""
    assignments = session.history.assignments
    rule = session.published() if assignments and assignments[-1].held else session.rule()
    if np.array_equal(rule, session.policy.start):
        raise InputError("The rule is still the starting one, so there is nothing to test.")
    return rule


def _kept_offers(session: Session) -> pd.DataFrame | None:
    """The first offer of everybody whom the study knows."""
    tables = []
    for each in session.history.assignments:
        handout = session.handout(each.wave)
        ids: pa.Array | None = handout.roster
        placement = handout.everybody
        if each.on_arrival and each.wave in session.history.results:
            cohort = session.cohort(each.wave)
            ids, placement = cohort.answers.ids, cohort.placement
        if ids is not None and placement is not None:
            tables.append(
                handout.offers("id", ids, placement)[["id", *rule_columns(session.policy)]]
            )
    return pd.concat(tables).drop_duplicates("id", ignore_index=True) if tables else None


def _offers_file(session: Session, handout: Handout) -> pd.DataFrame:
    if handout.everybody is None:
        return handout.arms_table()
    return handout.offers(session.settings.id, handout.roster, handout.everybody)


def _hand_over(path: Path, out: Path | None) -> Path:
    if out is None:
        return path
    if out.exists() and not filecmp.cmp(path, out, shallow=False):
        raise InputError(f"'{out}' exists and holds something else, so it was left as it is.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomically(out) as draft:
        shutil.copyfile(path, draft)
    return out


def _require_enough(placement: Placement, source: str) -> None:
    count, least = int(placement.experimental.sum()), len(placement.draws) + 2
    if count < least:
        apart = "" if placement.experimental.all() else " for new offers"
        raise InputError(f"{source} has {count} people{apart}, and a wave needs at least {least}.")
