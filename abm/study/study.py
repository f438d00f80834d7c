"""`Study`: what `abm study` does, from Python."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.blocks import computing
from abm.study import assigning, creation, evaluating, exports, lookup, updating
from abm.study.history import History
from abm.study.preview import preview
from abm.study.records import Assignment, Evaluation, Wave
from abm.study.session import Session
from abm.study.settings import Settings
from abm.study.store import Store
from abm.study.summaries import add_missing_tables
from abm.study.verdict import Verdict, judge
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
        self._offers = lookup.OfferCache(self.folder)

    @classmethod
    def init(
        cls, folder: str | Path, *, baseline: Source | None = None, **settings: Any
    ) -> "Study":
        """Begin a study.

        Args:
            folder: Where to keep it. An existing study is never overwritten.
            baseline: A table from before anybody had a reason to manipulate. Without a `start`,
                the starting rule is fitted on it. With one, recent people's features are enough.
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
        """The baseline's fit, each wave's offers and results, and the evaluations."""
        return History.load(Store(self.folder))

    @property
    def rule(self) -> pd.Series:
        """The rule that the learner recommends now."""
        session = Session(self.folder)
        return pd.Series(session.rule(), list(session.policy.names), name="rule")

    def assign(
        self,
        roster: Source | None = None,
        out: str | Path | None = None,
        *,
        new: bool = False,
        hold: bool = False,
    ) -> Path:
        """Send out the next wave, whether or not earlier ones still wait.

        With a roster it writes each person's rule, and asking again gives the same file until the
        wave has results. Without one it writes a table of arms, and `offer` answers each arrival.

        Args:
            roster: A table with each person's id.
            out: Where to put a copy of the file.
            new: Begin another wave, though the latest has some of these people and no results.
            hold: Try no variations, but test the present rule against the start, on half the people
                each.

        Returns:
            The path of the CSV file.

        Example:
            study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1])
            pd.read_csv(study.assign(pd.DataFrame({"id": range(100)})))
        """
        with self._changing(on_arrival=roster is None) as session:
            return assigning.assign(session, roster, None if out is None else Path(out), new, hold)

    def preview(self, roster: Source | None = None, *, hold: bool = False) -> pd.DataFrame:
        """What the offers of the next wave would do to the latest people. Nothing goes out.

        Args:
            roster: As for `assign`.
            hold: As for `assign`.

        Returns:
            A row for each arm, as `effects` gives it.

        Example:
            recent = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
            abm.Study.init(
                "trial", features=["x"], outcome="y", start=[0, 1], threshold=0, baseline=recent
            ).preview()
        """
        with computing():
            session = Session(self.folder, on_arrival=roster is None)
            table = assigning.read_roster(session, roster)
            handout, teacher = assigning.prepare(session, table, hold)
            return preview(session, handout, teacher.first_reports)

    def effects(self, wave: int | None = None) -> pd.DataFrame:
        """What the offers of a wave that has gone out would do to the latest people's reports.

        Args:
            wave: By default, the latest.

        Returns:
            A row for each arm, with its `share` of the people and its rule. `score_shift` is how
            far it moves scores from the published rule's, in standard deviations. Then comes the
            mean `treatment`; or the share `approved`, and the share whose decision is `changed`.
            If people aim at the threshold, `approved_if_aiming` counts them as doing so again.

        Example:
            study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1])
            study.assign(pd.DataFrame({"id": range(100), "x": np.linspace(-1, 1, 100)}))
            study.effects()
        """
        with computing():
            session = Session(self.folder)
            return preview(session, session.handout(session.issued(wave)))

    def offer(self, person: object, wave: int | None = None) -> dict[str, Any]:
        """One person's offer, at once. It is the same each time, and in any process.

        Args:
            person: Their id.
            wave: By default the latest, even if another process has just sent it out.

        Returns:
            Their row of an offers file.

        Example:
            study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1])
            study.assign()
            study.offer("A-1041")["offer_x"]
        """
        return self._offers.offer(person, wave)

    def offers(self, arrivals: Source, wave: int | None = None) -> pd.DataFrame:
        """Many people's offers, as `offer` gives them.

        Args:
            arrivals: A table with each person's id.
            wave: By default, the latest.

        Returns:
            An offers file's rows, in the table's order.

        Example:
            study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1])
            study.assign()
            study.offers(pd.DataFrame({"id": ["A-1041", "A-1042"]}))
        """
        return lookup.offers(Session(self.folder), arrivals, wave)

    def update(
        self,
        results: Source,
        *,
        wave: int | None = None,
        final: bool | None = None,
        correct: bool = False,
        perturbation: float | Sequence[float] | None = None,
        relative: float | None = None,
        same_answers: bool = False,
    ) -> Wave:
        """Take in results, and learn from each wave that they complete.

        They may be of several waves, in part, or corrections. Offers that were randomised elsewhere
        are imported from the results' own columns.

        Args:
            results: A table with each person's id, and their reported features, their outcome or
                both. An outcome may be blank, "pending" or "dropped".
            wave: The wave that they are all of, if neither a column `wave` nor the ids say.
            final: True if whatever these waves still lack will never be known, and False if more is
                to come. By default the study tells which, or asks.
            correct: Vouches that they are corrections, though they change much of a wave.
            perturbation: For imported columns of signs: how far a sign moved each parameter.
            relative: Or that distance as a share of each parameter's value.
            same_answers: Vouches that the results are new, though they repeat an earlier wave's.
                Otherwise a copy is refused.

        Returns:
            The wave, with its gradient, standard errors and next rule once it is `complete`. Of
            several it is the latest that is complete, or else the latest; `status` has them all.

        Example:
            study = abm.Study.init(
                "trial", features=["x"], outcome="y", start=[0, 1], learner="iterative"
            )
            y, sign = np.random.default_rng(0).normal(size=100), np.tile([-1, 1], 50)
            results = pd.DataFrame({"sign_x": sign, "x": y + 1 + 0.1 * sign, "y": y})
            study.update(results, perturbation=0.1).table()
        """
        sizes = None if perturbation is None else np.asarray(perturbation, dtype=float)
        options = updating.Options(wave, final, correct, same_answers, sizes, relative)
        with self._changing() as session:
            waves = updating.update(session, results, options)
        return max(waves, key=lambda each: (each.complete, each.wave))

    def close(self, wave: int) -> Wave:
        """Learn from a wave that waits, taking whatever is not known of it for dropout.

        Args:
            wave: Its number.

        Returns:
            The complete wave.

        Example:
            study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1], late=True)
            people = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 2)), columns=["x", "y"])
            study.assign(pd.DataFrame({"id": range(100)}))
            study.update(people.assign(id=range(99)))  # it waits for the last person
            study.close(1)
        """
        with self._changing() as session:
            return updating.close(session, wave)

    def verdict(self) -> Verdict:
        """Is the rule better than the start, by how much, and should the study go on?

        Returns:
            The `finding` and the `advice`, with the `gain` a person and its interval from `low` to
            `high`. It prints as a few sentences.

        Example:
            print(abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1]).verdict())
        """
        return judge(self._session())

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
        with self._changing() as session:
            return evaluating.evaluate(session, data, after, same_answers)

    def data(self, *, waiting: bool = False) -> pd.DataFrame:
        """The people who reported their features. An outcome that is not known is NaN.

        Args:
            waiting: Whether to add those of waves that are not complete. Outcomes that come early
                are seldom like the rest.

        Returns:
            A row for each, with the id, `wave`, `offer_<parameter>`, `arm`, the features,
            `treatment` and the outcome.

        Example:
            study = abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1])
            people = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 2)), columns=["x", "y"])
            study.assign(pd.DataFrame({"id": range(99)}))
            study.update(people.assign(id=range(99)))
            study.data()
        """
        with computing():
            return exports.people_table(Session(self.folder), waiting)

    def status(self) -> pd.DataFrame:
        """The waves that have any results.

        Returns:
            A row for each: who answered, the objective, the gradient, the next rule, whether it is
            `complete`, how many are `pending`, and each statistic that has a constraint.

        Example:
            abm.Study.init("trial", features=["x"], outcome="y", start=[0, 1]).status()
        """
        return exports.waves_table(self.history)

    def undo(self) -> Wave | Assignment:
        """Take back the last step, and keep its files: a wave's offers, or all that one file of
        results brought.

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

        return page(self._session()).write(out or self.folder / "report.html")

    def __repr__(self) -> str:
        return f"Study('{self.folder}')"

    def _session(self, on_arrival: bool = False) -> Session:
        session = Session(self.folder, on_arrival)
        with computing():
            add_missing_tables(session)
        return session

    @contextmanager
    def _changing(self, on_arrival: bool = False) -> Iterator[Session]:
        with Store(self.folder).locked(), computing():
            yield self._session(on_arrival)
