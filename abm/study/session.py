"""A study as it stands at one moment: its settings, its history and its waves' files."""

from pathlib import Path

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.errors import InputError, require_count
from abm.study.answers import Answers, whole_reports
from abm.study.cohort import Cohort
from abm.study.design import Design
from abm.study.handout import DRAWS, IN_CONTROL, Handout, id_column
from abm.study.history import History
from abm.study.settings import CHANGEABLE, FILE, Settings
from abm.study.store import BASELINE, Store

WAVE_SIZE = 1_000
"""The people whom a learner is told to expect, while nothing shows how many will come."""


class Session:
    """What one command works on. `on_arrival` says that it is to send out a wave without a
    roster, which changes the default control group."""

    def __init__(self, folder: Path, on_arrival: bool = False) -> None:
        self.settings, self.store = Settings.read(folder), Store(folder)
        self.history = History.load(self.store)
        self.design = Design(self.settings, folder, on_arrival or self.history.had_arrivals)
        self._check_settings()
        self.policy = self.design.policy()
        self.handouts: dict[int, Handout] = {}
        self.cohorts: dict[int, Cohort] = {}
        """By wave: those that the present command has changed, and not yet written."""

    def _check_settings(self) -> None:
        """Refuse an edit that would change what earlier waves meant."""
        fixed, history = self.settings.fixed(), self.history
        for name in fixed if history.assignments else ():
            # A study that was stored before a setting existed did not use it.
            if fixed[name] != (before := history.fixed.get(name, "None")):
                raise InputError(
                    f"{FILE} has {name} = {fixed[name]}, but the waves so far had {before}. Put it"
                    " back, undo them, or begin a new study. These may take another value:"
                    f" {', '.join(CHANGEABLE)}."
                )
        history.fixed = fixed

    @property
    def next_wave(self) -> int:
        return len(self.history.assignments) + 1

    def issued(self, wave: int | None) -> int:
        """The number of a `wave` that has gone out; by default, of the latest."""
        latest = len(self.history.assignments)
        if not latest:
            raise InputError("No wave has gone out yet: run `abm study assign` first.")
        if wave is None:
            return latest
        require_count("wave", wave)
        if wave > latest:
            raise InputError(f"There is no wave {wave}: the latest is wave {latest}.")
        return int(wave)

    def rule(self, after: int | None = None) -> Array:
        """The rule that stood once so many waves were complete; by default, the present one."""
        waves, present = self.history.waves, self.history.learning.rule
        if after is None or after == len(waves) > 0:
            return self.policy.start if present is None else np.array(present)
        return np.array(waves[after - 1].next_rule) if after else self.policy.start

    def published(self) -> Array:
        """The latest wave's rule; or the start."""
        latest = len(self.history.assignments)
        return self.handout(latest).offer.params if latest else self.policy.start

    def latest_cutoff(self) -> float | None:
        cutoffs = [wave.cutoff for wave in self.history.with_results if wave.cutoff is not None]
        return cutoffs[-1] if cutoffs else self.settings.cutoff

    def latest_reported(self) -> int | None:
        """The latest wave that shows what people report, and not only the first few of them."""
        waves = [wave for wave in self.history.results.values() if wave.complete or wave.listed]
        sizes = {wave.wave: wave.reported or wave.answered for wave in waves}
        enough = np.median(list(sizes.values())) / 2 if sizes else 0
        return max((wave for wave, size in sizes.items() if size >= max(enough, 2)), default=None)

    def latest_people(self, in_roster: Answers | None = None) -> Answers | None:
        """Real people's features: the latest wave's, else the baseline's, else the roster's."""
        if wave := self.latest_reported():
            return Answers(self.stored(wave), self.settings)
        found = self.baseline(self.history.learning.sample) or in_roster
        return found if whole_reports(found) is not None else None

    def latest_reports(self, in_roster: Answers | None = None) -> Array | None:
        """The whole reports of the `latest_people`."""
        return whole_reports(self.latest_people(in_roster))

    def expected_people(self) -> int:
        """How many will come in a wave without a roster."""
        sizes = [wave.people for wave in self.history.results.values()]
        return self.settings.wave_size or (int(np.median(sizes)) if sizes else WAVE_SIZE)

    def handout(self, wave: int) -> Handout:
        if wave not in self.handouts:
            assignment, allocation = self.history.assignments[wave - 1], self.design.allocation
            found = Handout.load(self.store, assignment, self.policy, allocation.competitive)
            self.handouts[wave] = found
        return self.handouts[wave]

    def withdraw_reopened(self) -> bool:
        """As `History.withdraw_reopened`, and forget that wave's offers."""
        if withdrawn := self.history.withdraw_reopened():
            self.handouts.clear()
        return withdrawn

    def stored(self, wave: int) -> pd.DataFrame:
        """All that is known of a `wave` that has results, with the draws."""
        if wave in self.cohorts:
            return self.cohorts[wave].stored()
        results = self.history.results[wave]
        needed = self.settings.measured if results.complete else ()
        table = self.store.read_table(f"{results.files}.parquet", *needed)
        return table.rename(columns={id_column(table): self.settings.id})

    def cohort(self, wave: int) -> Cohort:
        if wave in self.cohorts:
            return self.cohorts[wave]
        table, handout = self.stored(wave), self.handout(wave)
        table = table.drop(columns=[*table.filter(regex=DRAWS), IN_CONTROL], errors="ignore")
        answers = Answers(table, self.settings)
        return Cohort.of(self.design, handout, answers, self.told_cutoff(wave))

    def told_cutoff(self, wave: int) -> float | None:
        """The cutoff that people expected in a `wave`, before their own shifts."""
        results, handout = self.history.results.get(wave), self.handout(wave)
        told = results.expected_cutoff if results else None, handout.offer.cutoff
        known = (*told, handout.assignment.expected_cutoff, self.settings.cutoff)
        return next((float(each) for each in known if each is not None), None)

    @property
    def has_baseline(self) -> bool:
        return (self.store.folder / BASELINE).exists()

    def baseline(self, name: str | None = None) -> Answers | None:
        """The baseline; or, failing that, the stored table of this `name`."""
        name = BASELINE if self.has_baseline else name
        return None if name is None else Answers(self.store.read_table(name), self.settings)
