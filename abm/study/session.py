"""A study as it stands at one moment: its settings, its history and its learner."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.batch import Problem
from abm.core.offer import Offer
from abm.errors import InputError
from abm.learning.learner import State
from abm.study import people
from abm.study.design import Design
from abm.study.records import History, Wave
from abm.study.settings import CHANGEABLE, FILE, Settings
from abm.study.store import BASELINE, Store

if TYPE_CHECKING:
    from abm.learning.planner import Planner


class Session:
    def __init__(self, folder: Path) -> None:
        self.settings, self.store = Settings.read(folder), Store(folder)
        self.history, self.design = History.load(self.store), Design(self.settings, folder)
        self._check_settings()
        self.policy = self.design.policy()
        self.wave = len(self.history.waves) + 1
        """The number of the next wave, or of the one that waits for results."""

    def _check_settings(self) -> None:
        """Refuse an edit that would change what earlier waves meant."""
        now, history = self.settings.fixed(), self.history
        for name in now if history.waves or history.waiting else ():
            # A study that was stored before a setting existed did not use it.
            if now[name] != (before := history.fixed.get(name, "None")):
                raise InputError(
                    f"{FILE} has {name} = {now[name]}, but the waves so far had {before}. Put it"
                    " back, undo them, or begin a new study. These may take another value:"
                    f" {', '.join(CHANGEABLE)}."
                )
        history.fixed = now

    def rule(self, after: int | None = None) -> Array:
        """The rule that stood after so many waves; by default, all of them."""
        waves = self.history.waves[:after]
        return np.array(waves[-1].next_rule) if waves else self.policy.start

    def expected_cutoff(self, offer: Offer) -> float | None:
        if offer.cutoff is not None:
            return float(offer.cutoff)
        return self.history.waves[-1].cutoff if self.history.waves else self.settings.cutoff

    def planner(self, agents: int) -> "Planner":
        """A simulation's own planner, in the state that the last wave left. A learner whose
        settings were edited begins again, from the current rule."""
        import mesa

        from abm.learning.planner import Planner

        learner, waves = self.design.learner, self.history.waves
        resumed = bool(waves) and waves[-1].learner == self.settings.learner
        problem = self.design.problem(agents, self.rule() if waves and not resumed else None)
        self.design.require_fit(problem, (self.store.folder / BASELINE).exists())
        if resumed:
            planner = Planner(mesa.Model(), learner, problem, {"params": problem.policy.start})
            # As it was stored: projecting it again could change its last digit.
            planner.state = self.store.read(f"{waves[-1].files}.json", "state")
            return planner
        return Planner(mesa.Model(), learner, problem, self.first_state(problem))

    def first_state(self, problem: Problem) -> State:
        """The learner's state when it begins on `problem`."""
        learner, baseline = self.design.learner, None
        if learner.needs_baseline:
            table = people.read(self.store.read_table(BASELINE), self.settings)
            answers = people.Answers.of(table, self.settings, problem.allocation)
            baseline = answers.observe(problem, Offer(problem.policy.start)).batch
        return learner.begin(problem, baseline)

    def latest_reports(self, roster: pd.DataFrame) -> Array | None:
        """Real people's features: the last wave's, else the baseline's, else the `roster`'s."""
        table, features = roster, self.settings.features
        if self.history.waves:
            table = self.results(self.history.waves[-1])
        elif (self.store.folder / BASELINE).exists():
            table = self.store.read_table(BASELINE)
        if not all(name in table and table[name].dtype.kind in "biuf" for name in features):
            return None
        reports = table[features].to_numpy(float, na_value=np.nan)
        reports = reports[np.isfinite(reports).all(axis=1)]
        return reports.T if len(reports) > 1 else None

    def results(self, wave: Wave) -> pd.DataFrame:
        """The data of a `wave` that is applied, as they were read."""
        return self.store.read_table(f"{wave.files}.parquet", *self.settings.measured)
