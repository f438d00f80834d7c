"""`Study`: what `abm study` does, from Python."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.blocks import computing
from abm.core.offer import Offer
from abm.errors import InputError, RunError, require_count
from abm.study import creation, offers, people, waves
from abm.study.estimates import mean_and_error
from abm.study.records import Assignment, Evaluation, History, Wave
from abm.study.repeats import Candidate
from abm.study.session import Session
from abm.study.settings import Settings
from abm.study.store import BASELINE, Store
from abm.tables import Source


class Study:
    """A real experiment in a folder: `assign` offers, gather results, `update`, and again.

    All that it knows is in the folder, and a method that raises has changed nothing.
    """

    def __init__(self, folder: str | Path = ".") -> None:
        self.folder = Path(folder)
        Settings.read(self.folder)

    @classmethod
    def init(
        cls, folder: str | Path, *, baseline: Source | None = None, **settings: Any
    ) -> "Study":
        """Begin a study. It needs `features`, `outcome`, and a `start` or a `baseline` to fit one
        on; the other settings are those of `study.toml`. `learner` is a name or an instance.
        Without a `seed`, the study draws its own."""
        with computing():
            creation.create(Path(folder), settings, baseline)
        return cls(folder)

    @property
    def settings(self) -> Settings:
        return Settings.read(self.folder)

    @property
    def history(self) -> History:
        """The baseline's fit, the waves, the assignment that waits, and the evaluations."""
        return History.load(Store(self.folder))

    @property
    def rule(self) -> pd.Series:
        """The rule that the learner recommends now."""
        now = Session(self.folder)
        return pd.Series(now.rule(), list(now.policy.names), name="rule")

    def assign(self, roster: Source, out: str | Path | None = None) -> Path:
        """Write each person's rule for the next wave, as CSV. Asking again gives the same file."""
        with self._changing() as now:
            return waves.assign(now, roster, None if out is None else Path(out))

    def update(
        self,
        results: Source,
        *,
        perturbation: float | Sequence[float] | None = None,
        relative: float | None = None,
        same_answers: bool = False,
    ) -> Wave:
        """Learn from a wave's results.

        With no wave waiting, the offers are imported from the results' own columns. For columns of
        signs, `perturbation` gives the sizes, or `relative` their share of each parameter's value.
        A copy of an earlier wave is refused, unless `same_answers` vouches that it is new.
        """
        sizes = None if perturbation is None else np.asarray(perturbation, dtype=float)
        with self._changing() as now:
            try:
                return waves.update(now, results, sizes, relative, same_answers)
            except RunError as error:
                raise RunError(f"Wave {now.wave} was not applied: {error}") from error

    def evaluate(
        self, data: Source, after: int | None = None, *, same_answers: bool = False
    ) -> Evaluation:
        """The objective on people who all faced the rule that stood `after` so many waves: 0 for
        the starting rule, and by default the current one. A copy of data that it was learnt from is
        refused, unless `same_answers` vouches that it is new."""
        with self._changing() as now:
            history, settings = now.history, now.settings
            after = len(history.waves) if after is None else after
            require_count("after", after, least=0)
            if after >= now.wave:
                raise InputError(
                    f"There is no rule after wave {after}: {now.wave - 1} are applied."
                )
            table = people.read(data, settings, *settings.measured, *offers.headers(now.policy))
            if settings.id in table:
                people.ids(table, settings.id)
            answers, offer = people.Answers.of(table, settings), Offer(now.rule(after))
            digest, no_draws = answers.digest(), np.empty((0, len(table)), np.int8)
            seen = answers.observe(now.design.problem(len(table)), offer)
            if not same_answers:
                _refuse_used(now, Candidate(answers, no_draws, seen.conflicts), digest, after)
            offers.check_returned(table, offers.as_columns(offer, no_draws, now.policy))
            answers.require_outcomes(seen)
            batch = seen.batch
            found = Evaluation(
                table.attrs["source"],
                after,
                offer.params.tolist(),
                *mean_and_error(batch.value),
                len(batch),
                len(table) - len(batch),
                digest,
                seen.conflicts,
            )
            others = [e for e in history.evaluations if (e.digest, e.rule) != (digest, found.rule)]
            history.evaluations = [*others, found]
            history.commit(now.store)
            return found

    def status(self) -> pd.DataFrame:
        """A row for each wave, with the rule that it led to."""
        names = ["wave", "people", "answered", "objective", "objective_se", "p_value", "dropout_p"]
        names += ["gradient", "gradient_se", "rule", "next_rule"]
        rows = [[getattr(wave, name) for name in names] for wave in self.history.waves]
        return pd.DataFrame(rows, columns=names).set_index("wave")

    def undo(self) -> Wave | Assignment:
        """Take back the last step, and keep its files: offers that wait for results, or else the
        last wave's results. That wave's offers then wait again, for corrected ones."""
        store = Store(self.folder)
        with store.locked():
            history = History.load(store)
            taken = history.take_back()
            history.commit(store)
            return taken

    def report(self, out: str | Path | None = None) -> Path:
        """Write the study as one HTML file; by default, `report.html` in its folder."""
        from abm.study.report import page  # matplotlib is slow to import

        return page(Session(self.folder)).write(out or self.folder / "report.html")

    def __repr__(self) -> str:
        return f"Study('{self.folder}')"

    @contextmanager
    def _changing(self) -> Iterator[Session]:
        with Store(self.folder).locked(), computing():
            yield Session(self.folder)


def _refuse_used(now: Session, data: Candidate, digest: str, after: int) -> None:
    """Refuse to score the rule that stood `after` so many waves on data that it was learnt from."""
    source = data.answers.table.attrs["source"]
    advice = (
        "Evaluate it on other people; or, if these answers really are new, pass --same-answers."
    )
    if now.history.baseline:
        baseline = now.store.read_table(BASELINE)
        if data.answers.repeat(baseline) or data.copies(baseline):
            raise InputError(
                f"{source} is the baseline, on which the starting rule was fitted. {advice}"
            )
    for wave in now.history.waves[:after]:
        if wave.digest == digest or data.copies(now.results(wave), wave.conflicts):
            raise InputError(
                f"{source} is wave {wave.wave}, from which this rule was learnt. {advice}"
            )
