"""The section that ranks the learners at one point."""

from typing import Any

import numpy as np
import pandas as pd

from abm._io.page import Cell, Page, show
from abm.results import conclusions, metrics
from abm.results.metrics import FINAL
from abm.results.plots.choice import has
from abm.results.plots.drawing import words
from abm.results.plots.paths import parameter_names, swings
from abm.results.report import glossary
from abm.results.report.cells import about_intervals, capped, estimate, over_replicates
from abm.results.report.subject import Subject
from abm.results.standings import BREAKS_A_BOUND, Standing, Verdict
from abm.scenario.statistics import VIOLATION

PARAMETERS = 6
"""The most of the last rule's that are shown."""
IN_SHORT = {
    "deployed_regret": "Deployed regret is what the planner lost against the best possible rule.",
    "realised_objective": "The realised objective is what the simulated agents yielded.",
}


def comparison(page: Page, subject: Subject) -> None:
    verdict = subject.chosen.verdict
    order = [each.learner for each in verdict.standings]
    page.section("Comparison")
    if subject.chosen.grid:  # a run's page opens with it
        page.text(conclusions.of_point(verdict, show))
    _measures(page, subject, order)
    _warnings(page, subject)
    _violations(page, subject, order)
    _last_rules(page, subject, order)


def ranked(subject: Subject, verdict: Verdict) -> dict[str, list[Any]]:
    """The columns that rank the learners: their measure, and their difference from the best."""
    best, standings = verdict.best, verdict.standings
    columns = {
        "Learner": [subject.learner_cell(each.learner) for each in standings],
        words(verdict.measure): [
            estimate(each.mean, each.half, strong=each is best and not each.broken)
            for each in standings
        ],
    }
    if len(verdict.ranking) > 1:
        columns[f"Difference from {best.learner}"] = [
            Cell("") if each is best else estimate(each.gap, each.gap_half) for each in standings
        ]
        columns["Verdict"] = [Cell(_verdict(each, verdict)) for each in standings]
    return columns


def _verdict(standing: Standing, verdict: Verdict) -> str:
    if standing.learner == "oracle":
        return "benchmark"
    if standing.broken:
        return BREAKS_A_BOUND
    if standing is not verdict.best:
        return standing.against_best
    if len(verdict.contenders) == 1:
        return "alone within the bounds"
    return "best" if verdict.clear else "ahead"


def _measures(page: Page, subject: Subject, learners: list[str]) -> None:
    runs, verdict = subject.chosen.runs, subject.chosen.verdict
    columns = ranked(subject, verdict)
    meanings = {words(verdict.measure): glossary.MEASURES[verdict.measure]}
    if len(verdict.ranking) > 1:
        name = words(verdict.measure).lower()
        meanings["Difference"] = glossary.DIFFERENCE.format(name, verdict.best.learner)
    cells = _means(runs, list(glossary.MEASURES)).loc[learners]
    for measure, meaning in glossary.MEASURES.items():
        if measure != verdict.measure and has(runs, measure):
            heading = "Final objective" if measure == "objective" else words(measure)
            columns[heading], meanings[heading] = list(cells[measure]), meaning

    replicates = runs["replicate"].nunique()
    said = [f"Best first, over all {runs['periods'].iloc[0]:,} periods."]
    if any(each.broken for each in verdict.ranking):
        said.append("A learner whose last rule breaks a bound comes after those that keep them.")
    said.append(about_intervals(replicates))
    if replicates == 1:
        said.append("Run with --replicates.")
    page.table(pd.DataFrame(columns), " ".join([*said, _about_the_oracle(subject)]))
    page.terms(meanings, small=True)


def _warnings(page: Page, subject: Subject) -> None:
    """Where the oracle gave no answer, and where a run did not settle."""
    runs = subject.chosen.runs
    for column in ("unresolved", "unsettled"):
        said = runs[runs[column].fillna("") != ""] if column in runs else runs[:0]
        for text, own in said.drop_duplicates("learner").groupby(column, sort=False):
            if column == "unsettled":  # what follows its first sentence is advice on commands
                text = text.partition(". `")[0] + "."
            elif not subject.individuals:  # it may quote the scenario's own error
                text = "the oracle gives no regret."
            page.text(f"Under {', '.join(own['learner'])}: {text}", warning=True)


def _violations(page: Page, subject: Subject, learners: list[str]) -> None:
    """A row for each bound and learner, so that no number of bounds makes the table wider."""
    runs = subject.chosen.runs
    if not (names := [n for n in metrics.bounded_names(runs) if has(runs, VIOLATION + n)]):
        return
    cells = _means(runs, metrics.violation_columns(runs))
    rows = [
        (subject.learner_cell(learner), name, *cells.loc[learner, [FINAL + name, VIOLATION + name]])
        for name in names
        for learner in learners
    ]
    table = pd.DataFrame(rows, columns=["Learner", "Bound on", *glossary.VIOLATIONS])
    page.table(*capped(table, "How far each learner was outside each bound."))
    page.terms(glossary.VIOLATIONS, small=True)


def _means(runs: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """A cell for each learner's mean of each of these `columns`."""
    return over_replicates(runs.set_index(["learner", "replicate"])[columns].astype(float))


def _about_the_oracle(subject: Subject) -> str:
    runs = subject.chosen.runs
    if not has(runs, "regret"):
        return "There is no regret: the oracle, which works out the best rule, gave none."
    said = [
        "The regrets and the final objective come from the oracle, a calculation that knows"
        " everybody's private type.",
        metrics.oracle_errors(runs),
    ]
    if subject.chosen.measure() != metrics.RANKED_BY:
        said.append("Some runs have no regret, so learners are ranked by the realised objective.")
    if metrics.violation_columns(runs):
        said.append("The best rule keeps the bounds, so breaking one can make regret negative.")
    if runs["returning"].any():
        said.append(
            "Agents carry their past with them, so the best rule is the best in the long run, and"
            " deployed regret can be negative while they adjust."
        )
    return " ".join(filter(None, said))


def _last_rules(page: Page, subject: Subject, learners: list[str]) -> None:
    chosen = subject.chosen
    names = subject.scenario.policy.names if subject.scenario else parameter_names(chosen.periods)
    swinging, rows = swings(chosen.periods), []
    for learner in learners:
        rules = np.array(chosen.runs.loc[chosen.runs["learner"] == learner, "params"].tolist())
        rules[np.abs(rules) < 1e-12 * np.abs(rules).max()] = 0  # a solver's rounding
        shown = pd.DataFrame(rules[:, :PARAMETERS])
        note = "it swings to and fro, and this is one phase" if learner in swinging else ""
        cells = map(estimate, shown.mean(), metrics.half_width(shown))
        rows.append([subject.learner_cell(learner, note), *cells])
    headings = [f"Last {subject.parameter(name)}" for name in names[:PARAMETERS]]
    caption = "The rule that each learner ended with, averaged over replicates."
    if len(names) > PARAMETERS:
        caption += f" These are the first {PARAMETERS} of its {len(names)} parameters."
    page.table(pd.DataFrame(rows, columns=["Learner", *headings]), caption)
