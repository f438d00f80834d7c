"""The sentences with which the page explains itself. Those on the scenario are a report's."""

import math
from functools import lru_cache

from abm._io.page import show
from abm.core.statistics import Bound
from abm.live.optimum import Optimum
from abm.live.session import HAND, State
from abm.results.data_files import data_files
from abm.results.report import glossary, sentences
from abm.results.report.description import Description
from abm.scenario.file import BUNDLED
from abm.scenario.loading import Setup

RECENT = 20
"""So many periods are averaged, since one alone is much affected by chance."""


@lru_cache(maxsize=4)  # the page asks again after every step
def scenario(setup: Setup) -> dict[str, str]:
    """The scenario in sentences under their headings, and as "Summary" in its file's own words."""
    description = Description()
    if file := setup.file:
        bundled = file.path if file.path.parent == BUNDLED.resolve() else None
        has_data = bool(data_files(setup.settings.values()))
        description = Description.from_text(file.text, bundled, has_data)
    summary = next(iter(description.paragraphs), "")
    return {"Summary": summary} | sentences.sentences(setup.scenario, description, math.inf, None)


def a_period(state: State) -> str:
    said = scenario(state.setup)
    return " ".join(said[h] for h in ("Agents", "Rule", "Treatment", "Shocks") if h in said)


def learner(state: State) -> str:
    if state.learner == HAND:
        return "You set the rule. Letting go of a slider plays one period under it."
    summary = glossary.learner(state.learner, state.setup.learners[state.learner])
    return f"A learner revises the rule from what it sees. {summary}"


def objective(state: State) -> str:
    rows = state.rows[-RECENT:]
    said = f"In period {rows[-1].period} the objective was {show(rows[-1].objective)}."
    if len(rows) > 1:
        mean = sum(row.objective for row in rows) / len(rows)
        said += f" Over periods {rows[0].period} to {rows[-1].period} it averaged {show(mean)}."
    bounds, statistics = state.setup.scenario.bounds, rows[-1].statistics
    if broken := [name for name, it in bounds.items() if it.violation(statistics[name]) > 0]:
        said += f" This period breaks the bound on {', '.join(broken)}."
    return said


def optimum(state: State, found: Optimum | None) -> str:
    if not state.optima.searches:
        return "The optimum is switched off."
    if found is None:
        return "The optimum is being worked out. You can play meanwhile."
    if math.isnan(found.objective):
        return f"No optimum can be shown. {found.warning}"
    within = " within the bounds" if state.setup.scenario.bounds else ""
    error = f" (standard error {show(found.se, 2)})" if found.se else ""
    return f"The best rule{within} earns {show(found.objective)}{error}. {found.warning}".strip()


def bound(value: float, limits: Bound) -> str:
    """Where a statistic stands against its bound."""
    outside = float(limits.violation(value))
    verdict = f"outside by {show(outside, 2)}" if outside else "within that"
    return f"It is to stay {sentences.limits(limits)}" + (
        "." if math.isnan(value) else f", and is now {verdict}."
    )
