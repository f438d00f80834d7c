"""Results come back: for any waves, whole or in part, new or corrected."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from abm.core.offer import Offer
from abm.errors import InputError
from abm.study import completion, directions, importing, offers, people, routing
from abm.study.answers import DROPOUT, Answers
from abm.study.cohort import Cohort
from abm.study.handout import Handout, Placement
from abm.study.records import Assignment, Wave
from abm.study.repeats import Candidate
from abm.study.scores import distance
from abm.study.session import Session
from abm.study.summaries import summarise
from abm.study.teaching import Teacher
from abm.tables import Source, require_columns

MOST_CORRECTED = 0.1
"""A file that changes the answers of a greater share of a wave may be another wave's."""


@dataclass(frozen=True)
class Options:
    """What `Study.update` takes beside the results."""

    wave: int | None = None
    final: bool | None = None
    correct: bool = False
    same_answers: bool = False
    sizes: Any = None
    relative: float | None = None


def update(session: Session, results: Source, options: Options) -> list[Wave]:
    """The waves that the `results` changed; or, if they changed none, those that they are of."""
    settings, history = session.settings, session.history
    table = people.read(results, settings, *settings.measured, *offers.headers(session.policy))
    own = options.sizes is not None or options.relative is not None
    imports = own or importing.has_draws(table, session.policy)
    parts, labelled = routing.by_wave(session, table, options.wave, imports)
    run = _Update(session, options, labelled)
    for wave in [wave for wave in parts if wave < session.next_wave]:
        run.add(wave, parts[wave])
    run.teach()
    for wave in [wave for wave in parts if wave >= session.next_wave]:
        run.add(wave, parts[wave])
        run.teach()  # the next wave's offers may lie around the rule that this one leads to
    if not session.cohorts:
        waves = [history.results[wave] for wave in parts]
        if all(wave.complete for wave in waves):
            _refuse_repeat(table.attrs["source"], waves)
        return waves
    return run.commit()


def close(session: Session, wave: int) -> Wave:
    """Take whatever is not known of a `wave` for dropout."""
    earlier = session.history.results.get(session.issued(wave))
    if earlier is None:
        raise InputError(f"Wave {wave} has no results yet: give them to `abm study update`.")
    if earlier.complete:
        return earlier
    run = _Update(session, Options(final=True), labelled=True)
    run.record(session.cohort(wave), earlier.source, corrected=0)
    run.teach()
    return run.commit()[0]


class _Update:
    """One command's changes, which are written together or not at all."""

    def __init__(self, session: Session, options: Options, labelled: bool) -> None:
        self.session, self.options, self.labelled = session, options, labelled
        session.history.begin_step()
        self.teacher = Teacher(session)
        self.untaught: list[int] = []
        self.new_reports: set[int] = set()

    def add(self, wave: int, table: pd.DataFrame) -> None:
        """Take in a `table` of rows that all belong to one `wave`."""
        session, settings = self.session, self.session.settings
        earlier = session.history.results.get(wave)
        answers = Answers.of(table, settings, session.design.allocation)
        if not (self.labelled or self.options.same_answers) and earlier is None:
            digest = answers.digest()
            _refuse_repeat(answers.source, (w for w in session.history.waves if w.digest == digest))
        if wave == session.next_wave:
            self._import(table)
        handout = session.handout(wave)
        if handout.roster is None and handout.everybody is not None and earlier:
            raise InputError(f"Wave {wave} has no ids to add to: undo it, and import it again.")
        self._require_columns(table, handout, earlier)
        if handout.assignment.on_arrival:
            people.ids(table, settings.id)
        cohort = Cohort.of(session.design, handout, answers, session.told_cutoff(wave))
        cohort = self._with_offers_checked(cohort, table)

        changed, corrected, reopens = set(answers.table), 0, False
        if earlier:
            before = session.cohort(wave)
            known = before.answers
            merged, changed, corrected = known.merged(answers)
            if len(merged) > len(known) and any(name in table for name in settings.features):
                require_columns(table, settings.features)
            self._require_few_corrections(corrected, earlier, answers.source)
            final = self.options.final
            if not changed and (final in (None, earlier.closed) or (final and earlier.complete)):
                return
            cohort = Cohort.of(session.design, handout, merged, cohort.expected_cutoff)
            reopens = earlier.closed and cohort.seen.awaited.sum() > before.seen.awaited.sum()
        if changed - {settings.result, DROPOUT}:
            self.new_reports.add(wave)
        self.record(cohort, answers.source, corrected, reopens)

    def record(self, cohort: Cohort, source: str, corrected: int, reopens: bool = False) -> None:
        """Decide whether the wave is complete, and record it. A closed wave `reopens` when people
        are added whose outcomes are not known."""
        session, assignment, final = self.session, cohort.handout.assignment, self.options.final
        wave, earlier = assignment.wave, session.history.results.get(assignment.wave)
        # Listed: some rows lack outcomes, so the rows are not only those whose outcomes came first.
        listed = bool(earlier and earlier.listed) or bool(cohort.seen.awaited.any())
        # Assumed: nothing suggests that this first file is not also the last.
        assumed = final is None and not (earlier or self._may_be_late(assignment, cohort.answers))
        # Closed: what is not known now is taken never to come.
        closed = assumed or (
            bool(earlier and earlier.closed and not reopens) if final is None else final
        )
        if final is None and assignment.on_arrival and not (earlier or listed or cohort.pending):
            raise InputError(
                f"{source}: wave {wave} had no roster, and every outcome here is known, so these"
                " may be only the people whose outcomes came first. If they are everybody, pass"
                " --final (final=True). If more are to come, to this wave or another in the file,"
                " pass --partial (final=False), and close each wave when it is whole."
            )
        everybody = listed or not assignment.on_arrival
        complete = closed or (everybody and not cohort.pending)
        if complete and not (self.options.same_answers or (earlier and earlier.complete)):
            self._refuse_copy(cohort)
        if assumed:
            completion.require_clearly_final(cohort)
        elif complete and (why_incomplete := completion.why_incomplete(cohort)):
            if closed:
                raise InputError(why_incomplete)
            complete = False
        if complete:
            self._require_learnable(cohort)
        session.cohorts[wave] = cohort
        self.untaught.append(wave)
        files = session.store.unused_name(wave, "results", ".parquet", ".json")
        more = {"source": source, "files": files, "closed": closed, "corrected": corrected}
        session.history.record(summarise(cohort, complete, listed and len(cohort.seen) > 1, **more))

    def teach(self) -> None:
        self.teacher.catch_up(self.untaught, self.new_reports)
        self.untaught, self.new_reports = [], set()

    def commit(self) -> list[Wave]:
        session, history = self.session, self.session.history
        last = f"{history.results[max(session.cohorts)].files}.json"
        session.store.write(last, self.teacher.save(last))
        for number, cohort in session.cohorts.items():
            wave = history.results[number]
            if state := self.teacher.after.get(number) if wave.complete else None:
                unknown, seen = np.full(len(wave.rule), np.nan), cohort.seen
                low, high = (np.asarray(state.get(n, unknown), float) for n in ("low", "high"))
                rule, reports = self.teacher.recommended(state), seen.report[:, ~seen.opted_out]
                moved = distance(session.policy, reports, np.array(wave.rule), rule)
                wave = replace(wave, next_rule=rule.tolist(), low=low.tolist(), high=high.tolist())
                history.record(replace(wave, moved=moved))
            session.store.write_table(f"{wave.files}.parquet", cohort.stored())
        history.commit(session.store)
        return [history.results[number] for number in sorted(session.cohorts)]

    def _may_be_late(self, assignment: Assignment, answers: Answers | None = None) -> bool:
        """Whether anything shows that a wave's first results need not be its last."""
        history = self.session.history
        overlaps = len(history.open) > 1 or assignment.wave < len(history.assignments)
        unfinished = any(not wave.closed for wave in history.results.values())
        signs = (
            overlaps
            or unfinished
            or assignment.on_arrival
            or bool(answers and answers.says_pending)
        )
        return signs or bool(self.session.settings.late)

    def _require_columns(self, table: pd.DataFrame, handout: Handout, earlier: Wave | None) -> None:
        settings, assignment = self.session.settings, handout.assignment
        partial = self.options.final is False or self._may_be_late(assignment)
        if not (earlier or partial) or not any(name in table for name in settings.measured):
            require_columns(table, settings.measured)
        if not earlier and any(name in table for name in settings.features):
            require_columns(table, [*settings.features, *filter(None, [settings.group])])
        if not assignment.imported or earlier or partial:
            require_columns(table, [settings.id])

    def _with_offers_checked(self, cohort: Cohort, table: pd.DataFrame) -> Cohort:
        """Refuse offers in the `table` that are not the wave's; and note the cutoff that it says
        people were told."""
        handout, settings = cohort.handout, self.session.settings
        stated = [*offers.rule_columns(handout.policy), offers.SHIFT, offers.EXPECTED, "arm"]
        table = table[[name for name in stated if name in table and settings.if_unused(name)]]
        if table.columns.empty:
            return cohort
        placement = cohort.placement.take(cohort.answers.table.index.get_indexer(table.index))
        # On the sphere, imported offers may have any length.
        if not (handout.assignment.imported and handout.policy.feasible.is_curved):
            offers.check_returned(table, handout.terms(placement))
        if handout.assignment.on_arrival and "arm" in table:
            offers.check_arms(table, handout.arm_names(placement))
        if not handout.competitive:
            return cohort
        shifts = handout.offer.shifts(placement.draws)
        return replace(
            cohort, expected_cutoff=offers.told_cutoff(table, shifts, cohort.expected_cutoff)
        )

    def _import(self, table: pd.DataFrame) -> None:
        """Add a wave whose offers the `table` states."""
        session, options, wave = self.session, self.options, self.session.next_wave
        ids = people.ids(table, session.settings.id) if session.settings.id in table else None
        planner, competing = self.teacher.planner(len(table)), session.design.allocation.competitive
        own, rule, learner = planner.offer(), planner.state["params"], planner.learner
        offer, draws = importing.imported(
            table, own, rule, session.policy, learner, options.sizes, options.relative
        )
        foreign = not _same_design(offer, own)
        if foreign:
            directions.require_readable(offer, draws, competing, learner, table.attrs["source"])
        assignment = Assignment(
            wave,
            len(table),
            session.store.unused_name(wave, "offers", ".csv", ".parquet", ".json"),
            session.settings.learner["name"],
            imported=True,
            foreign=foreign,
            expected_cutoff=session.latest_cutoff(),
        )
        handout = Handout(
            assignment, offer, session.policy, competing, None, ids, Placement.of(draws)
        )
        handout.save(session.store)
        session.handouts[wave] = handout
        session.history.assignments.append(assignment)

    def _require_few_corrections(self, corrected: int, earlier: Wave, source: str) -> None:
        if corrected > MOST_CORRECTED * earlier.people and not self.options.correct:
            applied = ", which is applied already" if earlier.complete else ""
            raise InputError(
                f"{source} would change the answers of {corrected:,} of the {earlier.people:,}"
                f" people in wave {earlier.wave}{applied}. If these are corrections, pass"
                " --correct. If they are another wave's results, assign that wave and name it."
            )

    def _refuse_copy(self, cohort: Cohort) -> None:
        session, on_arrival = self.session, cohort.handout.assignment.on_arrival
        conflicts = int(cohort.seen.conflicting.sum())
        new = Candidate(
            cohort.answers, cohort.placement.draws, conflicts, self.labelled, on_arrival
        )
        copied = (
            w for w in session.history.waves if new.copies(session.stored(w.wave), w.conflicts)
        )
        _refuse_repeat(cohort.answers.source, copied)

    def _require_learnable(self, cohort: Cohort) -> None:
        assignment, design = cohort.handout.assignment, self.session.design
        own = assignment.learner == design.settings.learner["name"]
        told = assignment.wave in self.session.history.learning.completed
        if not (own or told or directions.reads_any_arms(design.learner)):
            raise InputError(
                f"'{assignment.learner}' made these offers: change learner after the wave."
            )
        for limit in design.limits:
            limit.require_measurable(
                cohort.seen.among(cohort.placement.experimental[cohort.seen.rows])
            )


def _same_design(offer: Offer, own: Offer) -> bool:
    if offer.spread is None or own.spread is None:
        return offer.spread is None
    return np.array_equal(offer.spread, own.spread)


def _refuse_repeat(source: str, repeated: Iterable[Wave]) -> None:
    for wave in repeated:
        raise InputError(
            f"{source} holds the results of wave {wave.wave}, which is applied already. To correct"
            f" that wave, give what has changed with --wave {wave.wave}. If people really answered"
            " a new wave just as before, pass --same-answers."
        )
