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
from abm.study.handout import Handout, Placed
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


def update(now: Session, results: Source, options: Options) -> list[Wave]:
    """The waves that the `results` changed; or, if they changed none, those that they are of."""
    settings, history = now.settings, now.history
    table = people.read(results, settings, *settings.measured, *offers.headers(now.policy))
    own = options.sizes is not None or options.relative is not None
    imports = own or importing.has_draws(table, now.policy)
    parts, labelled = routing.by_wave(now, table, options.wave, imports)
    run = _Update(now, options, labelled)
    for wave in [wave for wave in parts if wave < now.next_wave]:
        run.add(wave, parts[wave])
    run.teach()
    for wave in [wave for wave in parts if wave >= now.next_wave]:
        run.add(wave, parts[wave])
        run.teach()  # the next wave's offers may lie around the rule that this one leads to
    if not now.cohorts:
        waves = [history.results[wave] for wave in parts]
        if all(wave.complete for wave in waves):
            _refuse_repeat(table.attrs["source"], waves)
        return waves
    return run.commit()


def close(now: Session, wave: int) -> Wave:
    """Take whatever is not known of a `wave` for dropout."""
    earlier = now.history.results.get(now.issued(wave))
    if earlier is None:
        raise InputError(f"Wave {wave} has no results yet: give them to `abm study update`.")
    if earlier.complete:
        return earlier
    run = _Update(now, Options(final=True), labelled=True)
    run.settle(now.cohort(wave), earlier.source, corrected=0)
    run.teach()
    return run.commit()[0]


class _Update:
    """One command's changes, which are written together or not at all."""

    def __init__(self, now: Session, options: Options, labelled: bool) -> None:
        self.now, self.options, self.labelled = now, options, labelled
        now.history.begin_step()
        self.teacher = Teacher(now)
        self.untaught: list[int] = []
        self.new_reports: set[int] = set()

    def add(self, wave: int, table: pd.DataFrame) -> None:
        """Take in a `table` of rows that all belong to one `wave`."""
        now, given = self.now, self.now.settings
        earlier = now.history.results.get(wave)
        answers = Answers.of(table, given, now.design.allocation)
        if not (self.labelled or self.options.same_answers) and earlier is None:
            digest = answers.digest()
            _refuse_repeat(answers.source, (w for w in now.history.waves if w.digest == digest))
        if wave == now.next_wave:
            self._import(table)
        handout = now.handout(wave)
        if handout.roster is None and handout.everybody is not None and earlier:
            raise InputError(f"Wave {wave} has no ids to add to: undo it, and import it again.")
        self._require_columns(table, handout, earlier)
        if handout.assignment.on_arrival:
            people.ids(table, given.id)
        cohort = Cohort.of(now.design, handout, answers, now.told_cutoff(wave))
        cohort = self._checked(cohort, table)

        changed, corrected, reopens = set(answers.table), 0, False
        if earlier:
            before = now.cohort(wave)
            known = before.answers
            merged, changed, corrected = known.merged(answers)
            if len(merged) > len(known) and any(name in table for name in given.features):
                require_columns(table, given.features)
            self._require_few(corrected, earlier, answers.source)
            final = self.options.final
            if not changed and (final in (None, earlier.closed) or (final and earlier.complete)):
                return
            cohort = Cohort.of(now.design, handout, merged, cohort.expected_cutoff)
            reopens = earlier.closed and cohort.seen.awaited.sum() > before.seen.awaited.sum()
        if changed - {given.result, DROPOUT}:
            self.new_reports.add(wave)
        self.settle(cohort, answers.source, corrected, reopens)

    def settle(self, cohort: Cohort, source: str, corrected: int, reopens: bool = False) -> None:
        """Decide whether the wave is complete, and record it. A closed wave `reopens` when people
        are added whose outcomes are not known."""
        now, assignment, final = self.now, cohort.handout.assignment, self.options.final
        wave, earlier = assignment.wave, now.history.results.get(assignment.wave)
        listed = bool(earlier and earlier.listed) or bool(cohort.seen.awaited.any())
        assumed = final is None and not (earlier or self._late(assignment, cohort.answers))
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
            completion.require_plainly_final(cohort)
        elif complete and (obstacle := completion.obstacle(cohort)):
            if closed:
                raise InputError(obstacle)
            complete = False
        if complete:
            self._require_learnable(cohort)
        now.cohorts[wave] = cohort
        self.untaught.append(wave)
        files = now.store.fresh(wave, "results", ".parquet", ".json")
        more = {"source": source, "files": files, "closed": closed, "corrected": corrected}
        now.history.record(summarise(cohort, complete, listed and len(cohort.seen) > 1, **more))

    def teach(self) -> None:
        self.teacher.catch_up(self.untaught, self.new_reports)
        self.untaught, self.new_reports = [], set()

    def commit(self) -> list[Wave]:
        now, history = self.now, self.now.history
        last = f"{history.results[max(now.cohorts)].files}.json"
        now.store.write(last, self.teacher.save(last))
        for number, cohort in now.cohorts.items():
            wave = history.results[number]
            if state := self.teacher.after.get(number) if wave.complete else None:
                unknown, seen = np.full(len(wave.rule), np.nan), cohort.seen
                low, high = (np.asarray(state.get(n, unknown), float) for n in ("low", "high"))
                rule, reports = self.teacher.recommended(state), seen.report[:, ~seen.opted_out]
                moved = distance(now.policy, reports, np.array(wave.rule), rule)
                wave = replace(wave, next_rule=rule.tolist(), low=low.tolist(), high=high.tolist())
                history.record(replace(wave, moved=moved))
            now.store.write_table(f"{wave.files}.parquet", cohort.stored())
        history.commit(now.store)
        return [history.results[number] for number in sorted(now.cohorts)]

    def _late(self, assignment: Assignment, answers: Answers | None = None) -> bool:
        """Whether anything shows that a wave's first results need not be its last."""
        history = self.now.history
        overlaps = len(history.open) > 1 or assignment.wave < len(history.assignments)
        unfinished = any(not wave.closed for wave in history.results.values())
        signs = (
            overlaps or unfinished or assignment.on_arrival or bool(answers and answers.promises)
        )
        return signs or bool(self.now.settings.late)

    def _require_columns(self, table: pd.DataFrame, handout: Handout, earlier: Wave | None) -> None:
        given, assignment = self.now.settings, handout.assignment
        partial = self.options.final is False or self._late(assignment)
        if not (earlier or partial) or not any(name in table for name in given.measured):
            require_columns(table, given.measured)
        if not earlier and any(name in table for name in given.features):
            require_columns(table, [*given.features, *filter(None, [given.group])])
        if not assignment.imported or earlier or partial:
            require_columns(table, [given.id])

    def _checked(self, cohort: Cohort, table: pd.DataFrame) -> Cohort:
        """Refuse offers in the `table` that are not the wave's; and note the cutoff that it says
        people were told."""
        handout, given = cohort.handout, self.now.settings
        stated = [*offers.rule_columns(handout.policy), offers.SHIFT, offers.EXPECTED, "arm"]
        table = table[[name for name in stated if name in table and given.spare(name)]]
        if table.columns.empty:
            return cohort
        placed = cohort.placed.take(cohort.answers.table.index.get_indexer(table.index))
        # On the sphere, imported offers may have any length.
        if not (handout.assignment.imported and handout.policy.feasible.is_curved):
            offers.check_returned(table, handout.terms(placed))
        if handout.assignment.on_arrival and "arm" in table:
            offers.check_arms(table, handout.arm_names(placed))
        if not handout.competitive:
            return cohort
        shifts = handout.offer.shifts(placed.draws)
        return replace(
            cohort, expected_cutoff=offers.told_cutoff(table, shifts, cohort.expected_cutoff)
        )

    def _import(self, table: pd.DataFrame) -> None:
        """Add a wave whose offers the `table` states."""
        now, options, wave = self.now, self.options, self.now.next_wave
        ids = people.ids(table, now.settings.id) if now.settings.id in table else None
        planner, competing = self.teacher.planner(len(table)), now.design.allocation.competitive
        own, rule, learner = planner.offer(), planner.state["params"], planner.learner
        offer, draws = importing.imported(
            table, own, rule, now.policy, learner, options.sizes, options.relative
        )
        foreign = not _same_design(offer, own)
        if foreign:
            directions.require_readable(offer, draws, competing, learner, table.attrs["source"])
        assignment = Assignment(
            wave,
            len(table),
            now.store.fresh(wave, "offers", ".csv", ".parquet", ".json"),
            now.settings.learner["name"],
            imported=True,
            foreign=foreign,
            expected_cutoff=now.latest_cutoff(),
        )
        handout = Handout(assignment, offer, now.policy, competing, None, ids, Placed.of(draws))
        handout.save(now.store)
        now.handouts[wave] = handout
        now.history.assignments.append(assignment)

    def _require_few(self, corrected: int, earlier: Wave, source: str) -> None:
        if corrected > MOST_CORRECTED * earlier.people and not self.options.correct:
            applied = ", which is applied already" if earlier.complete else ""
            raise InputError(
                f"{source} would change the answers of {corrected:,} of the {earlier.people:,}"
                f" people in wave {earlier.wave}{applied}. If these are corrections, pass"
                " --correct. If they are another wave's results, assign that wave and name it."
            )

    def _refuse_copy(self, cohort: Cohort) -> None:
        now, on_arrival = self.now, cohort.handout.assignment.on_arrival
        conflicts = int(cohort.seen.conflicting.sum())
        new = Candidate(cohort.answers, cohort.placed.draws, conflicts, self.labelled, on_arrival)
        copied = (w for w in now.history.waves if new.copies(now.stored(w.wave), w.conflicts))
        _refuse_repeat(cohort.answers.source, copied)

    def _require_learnable(self, cohort: Cohort) -> None:
        made, design = cohort.handout.assignment, self.now.design
        own = made.learner == design.settings.learner["name"]
        told = made.wave in self.now.history.learning.completed
        if not (own or told or directions.reads_arms(design.learner)):
            raise InputError(f"'{made.learner}' made these offers: change learner after the wave.")
        for limit in design.limits:
            limit.require_measurable(
                cohort.seen.among(cohort.placed.experimental[cohort.seen.rows])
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
