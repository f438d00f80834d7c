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

    All that it knows is in the folder, and a method that raises has changed nothing. A table
    is a DataFrame, or the path of a CSV, xlsx or Parquet file.

    Args:
        folder: Where `Study.init` began the study.

    Example:
        study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1], seed=1)
        people = pd.DataFrame({"id": range(200), "y": np.random.default_rng(0).normal(size=200)})
        offers = pd.read_csv(study.assign(people[["id"]]))
        wave = study.update(people.assign(x=people["y"] + offers["offer_x"]))  # they overstate x
        print(wave.verdict, abm.Study("trial").rule)
    """

    def __init__(self, folder: str | Path = ".") -> None:
        self.folder = Path(folder)
        Settings.read(self.folder)

    @classmethod
    def init(
        cls, folder: str | Path, *, baseline: Source | None = None, **settings: Any
    ) -> "Study":
        """Begin a study.

        Args:
            folder: Where to keep it. An existing study is never overwritten.
            baseline: A table from before anybody had a reason to manipulate. Without a `start`,
                the starting rule is fitted on it.
            **settings: Those of `study.toml`, which `docs/studies.md` lists. `features` and
                `outcome` are needed. `learner` is a name or an instance. An objective, rule or
                allocation of your own is `"file.py:name"`. Without a `seed`, the study draws one.

        Returns:
            The new study.

        Example:
            baseline = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1.1, 1.9, 3.2, 3.9]})
            abm.Study.init("trial", features=["x"], outcome="y", baseline=baseline).rule
        """
        with computing():
            creation.create(Path(folder), settings, baseline)
        return cls(folder)

    @property
    def settings(self) -> Settings:
        """What `study.toml` says now."""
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

    def data(self) -> pd.DataFrame:
        """A row for each person whose outcome is known, with their wave and offer."""
        now, found = Session(self.folder), []
        for wave in now.history.waves:
            table, offer = now.results(wave), Offer(**now.store.read(f"{wave.files}.json")["offer"])
            rules = offer.rules(table.filter(like="draw_").to_numpy().T, now.policy)
            own = {f"offer_{n}": rule for n, rule in zip(now.policy.names, rules, strict=True)}
            found.append(table.assign(wave=wave.wave, **own))
        return pd.concat(found, ignore_index=True)

    def assign(self, roster: Source, out: str | Path | None = None) -> Path:
        """Write each person's rule for the next wave, as CSV. Asking again gives the same file.

        Args:
            roster: A table with each person's id.
            out: Where to put a copy of the offers.

        Returns:
            The path of the offers.

        Example:
            study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1])
            pd.read_csv(study.assign(pd.DataFrame({"id": range(100)})))
        """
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

        With no wave waiting, the offers are imported from the results' own columns.

        Args:
            results: A table with each person's id, reported features and outcome.
            perturbation: For imported columns of signs: how far a sign moved each parameter.
            relative: Or that distance as a share of each parameter's value.
            same_answers: Vouches that the results are new, though they repeat an earlier wave's.
                Otherwise a copy is refused.

        Returns:
            The wave, with its gradient, standard errors and next rule.

        Example:
            study = abm.Study.init(
                "trial", features=["x"], outcome="y", start=[0, 1], learner="iterative"
            )
            y, sign = np.random.default_rng(0).normal(size=100), np.tile([-1, 1], 50)
            results = pd.DataFrame({"sign_x": sign, "x": y + 1 + 0.1 * sign, "y": y})
            study.update(results, perturbation=0.1).table()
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
        """Measure the objective out of sample, on people who all faced one rule.

        Args:
            data: A table with their reported features and outcomes.
            after: They faced the rule that stood after so many waves: 0 for the starting rule, and
                by default the current one.
            same_answers: Vouches that the data are new, though they repeat what the rule was learnt
                from. Otherwise a copy is refused.

        Returns:
            The mean objective and its standard error, which the study keeps too.

        Example:
            study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1])
            study.evaluate(pd.DataFrame({"x": [1, 2, 3], "y": [1.5, 2, 2]})).objective
        """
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
            answers = people.Answers.of(table, settings, now.design.allocation)
            offer = Offer(now.rule(after))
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
        """The waves so far.

        Returns:
            A row for each wave: who answered, the objective, the gradient and the next rule.

        Example:
            abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1]).status()
        """
        names = ["wave", "people", "answered", "objective", "objective_se", "p_value", "dropout_p"]
        names += ["gradient", "gradient_se", "rule", "next_rule"]
        rows = [[getattr(wave, name) for name in names] for wave in self.history.waves]
        return pd.DataFrame(rows, columns=names).set_index("wave")

    def undo(self) -> Wave | Assignment:
        """Take back the last step, and keep its files: offers that wait for results, or else the
        last wave's results. That wave's offers then wait again, for corrected ones.

        Returns:
            What was taken back.

        Example:
            study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1])
            study.assign(pd.DataFrame({"id": range(100)}))
            study.undo()
        """
        store = Store(self.folder)
        with store.locked():
            history = History.load(store)
            taken = history.take_back()
            history.commit(store)
            return taken

    def report(self, out: str | Path | None = None) -> Path:
        """Write the study as one HTML file, with no person's id or row.

        Args:
            out: Where to; by default, `report.html` in the study's folder.

        Returns:
            The file's path.

        Example:
            abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1]).report()
        """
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
