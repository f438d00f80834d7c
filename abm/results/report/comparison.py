"""The section that ranks the learners at one point."""

from typing import Any

import numpy as np
import pandas as pd

from abm._io.page import Cell, Page, show
from abm.results import metrics
from abm.results.metrics import FINAL
from abm.results.plots.choice import has
from abm.results.plots.drawing import words
from abm.results.plots.paths import swings
from abm.results.report import glossary
from abm.results.report.cells import about_intervals, estimate
from abm.results.report.subject import Subject
from abm.results.standings import Standing, Verdict
from abm.scenario.statistics import VIOLATION

PARAMETERS = 6
"""The most of the last rule's that are shown."""
IN_SHORT = {
    "deployed_regret": "Deployed regret is what the planner lost against the best possible rule.",
    "realised_objective": "The realised objective is what the simulated agents yielded.",
}


def comparison(page: Page, subject: Subject) -> None:
    chosen = subject.chosen
    runs, verdict = chosen.runs, chosen.verdict
    page.section("Comparison", *[verdict.sentence(show)] * bool(chosen.grid))
    columns = ranked(subject, verdict)
    order = [each.learner for each in verdict.standings]
    meanings = {words(verdict.measure): glossary.MEASURES[verdict.measure]}
    if len(verdict.ranking) > 1:
        meanings["Difference"] = (
            f"A learner's {words(verdict.measure).lower()} less that of {chosen.best}, taken within"
            " each replicate. It is within chance if its interval includes zero, or if it is no"
            " larger than the oracle's own error."
        )
    groups = runs.groupby("learner")
    for measure in (*metrics.violation_columns(runs), *glossary.MEASURES):
        if measure != verdict.measure and has(runs, measure):
            heading, meanings[heading] = _explained(measure)
            values = groups[measure]
            means, halves = values.mean(), metrics.margin(values.sem(), values.count())
            columns[heading] = list(map(estimate, means[order], halves[order]))

    replicates = runs["replicate"].nunique()
    caption = f"Best first, over all {runs['periods'].iloc[0]:,} periods."
    caption += f" {about_intervals(replicates)}" + " Run with --replicates." * (replicates == 1)
    page.table(pd.DataFrame(columns), f"{caption} {_about_the_oracle(subject)}")
    page.terms(meanings, small=True)
    for column in ("unresolved", "unsettled"):
        said = runs[runs[column].fillna("") != ""] if column in runs else runs[:0]
        for text, own in said.drop_duplicates("learner").groupby(column, sort=False):
            if column == "unsettled":  # what follows its first sentence is advice on commands
                text = text.partition(". `")[0] + "."
            elif not subject.individuals:  # it may quote the scenario's own error
                text = "the oracle gives no regret."
            page.text(f"Under {', '.join(own['learner'])}: {text}", warning=True)
    _last_rules(page, subject, order)


def ranked(subject: Subject, verdict: Verdict) -> dict[str, list[Any]]:
    """The columns that rank the learners: their measure, and their difference from the best."""
    best, standings = verdict.best, verdict.standings
    columns = {
        "Learner": [subject.named(each.learner) for each in standings],
        words(verdict.measure): [estimate(it.mean, it.half, it is best) for it in standings],
    }
    if len(verdict.ranking) > 1:
        columns[f"Difference from {best.learner}"] = [
            Cell("") if each is best else estimate(each.gap, each.gap_half) for each in standings
        ]
        columns["Verdict"] = [Cell(_verdict(each, verdict), _broken(each)) for each in standings]
    return columns


def _verdict(standing: Standing, verdict: Verdict) -> str:
    if standing.learner == "oracle":
        return "benchmark"
    if standing is verdict.best:
        return "best" if verdict.clear else "ahead"
    return standing.against_best


def _broken(standing: Standing) -> str:
    return "breaks a bound" * bool(standing.broken)


def _explained(measure: str) -> tuple[str, str]:
    """A heading, and its meaning."""
    if measure.startswith(FINAL):
        name = measure.removeprefix(FINAL)
        return f"Final violation of {name}", glossary.FINAL_VIOLATION.format(name)
    if measure.startswith(VIOLATION):
        name = measure.removeprefix(VIOLATION)
        return f"Violation of {name}", glossary.VIOLATION.format(name)
    heading = "Final objective" if measure == "objective" else words(measure)
    return heading, glossary.MEASURES[measure]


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


def _names(subject: Subject) -> list[str]:
    """Settings can change the rule, so a point may have other parameters than the manifest."""
    periods = subject.late
    return [c.removeprefix("param_") for c in periods if c.startswith("param_") and has(periods, c)]


def _last_rules(page: Page, subject: Subject, learners: list[str]) -> None:
    chosen = subject.chosen
    names = subject.scenario.policy.names if subject.scenario else _names(subject)
    swinging, rows = swings(chosen.periods), []
    for learner in learners:
        rules = np.array(chosen.runs.loc[chosen.runs["learner"] == learner, "params"].tolist())
        rules[np.abs(rules) < 1e-12 * np.abs(rules).max()] = 0  # a solver's rounding
        shown = pd.DataFrame(rules[:, :PARAMETERS])
        note = "it swings to and fro, and this is one phase" * (learner in swinging)
        cells = map(estimate, shown.mean(), metrics.margin(shown.sem(), shown.count()))
        rows.append([subject.named(learner, note), *cells])
    headings = [f"Last {subject.parameter(name)}" for name in names[:PARAMETERS]]
    caption = "The rule that each learner ended with, averaged over replicates."
    if len(names) > PARAMETERS:
        caption += f" These are the first {PARAMETERS} of its {len(names)} parameters."
    page.table(pd.DataFrame(rows, columns=["Learner", *headings]), caption)
