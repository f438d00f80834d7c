"""The sections on one point, and how a sweep's page shares its time and space among the points."""

from dataclasses import replace

import numpy as np
import pandas as pd

from abm._io.page import Page, show
from abm.results import census, conclusions
from abm.results.report import about, paths
from abm.results.report.cells import ROWS
from abm.results.report.comparison import comparison, ranked
from abm.results.report.explorer import explorer, fewest_values
from abm.results.report.people import people
from abm.results.report.subject import EXPLORER_BUDGET, Subject
from abm.results.report.sweep import overview
from abm.results.standings import Verdict

WITH_PATHS, WITH_PEOPLE, WITH_EXPLORER = 100, 32, 24
"""The most points, besides the one that a page opens with, that have each of these."""
PATH_VALUES = 200_000
"""About how many numbers their paths may hold together."""
PATH_ROWS = 20_000_000
"""The most rows of the period table that are read for them."""


def detail(page: Page, subject: Subject) -> None:
    comparison(page, subject)
    paths.paths(page, subject)
    paths.statistics(page, subject)
    paths.own_estimates(page, subject)
    people(page, subject)
    paths.collectors(page, subject)
    explorer(page, subject)


def every_point(page: Page, subject: Subject, found: list[Verdict]) -> None:
    """The overview, and a menu of the points in detail, which opens with that of `subject`."""
    chosen = subject.chosen
    first = [verdict.point for verdict in found].index(tuple(chosen.point.values()))
    others = _spread([place for place in range(len(found)) if place != first], ROWS - 1)
    opened = sorted([first, *others])
    overview(page, subject, found, opened)

    runs, learners = chosen.results.runs, len(chosen.palette)
    rows = runs["periods"].sum() / len(found)
    drawn = _spread(others, min(WITH_PATHS, PATH_ROWS / rows))
    least = census.WHOLE_CYCLES[0] * learners * (runs["agents"].mean() + census.OVERHEAD)
    counted = _spread(drawn, min(WITH_PEOPLE, census.BUDGET / least))
    # A page of many points has less room for agents. The others share as much as the first has.
    subject.explorer_budget = EXPLORER_BUDGET if len(opened) <= WITH_PATHS else EXPLORER_BUDGET / 4
    explored = _spread(
        counted, min(WITH_EXPLORER, subject.explorer_budget / fewest_values(subject))
    )
    # A stretch of a line is two points of two numbers, and a point has about six charts.
    stretches = int(np.clip(PATH_VALUES / (4 * 6 * learners * max(len(drawn), 1)), 10, 200))

    world, parts, wanted = about.world(subject), [], set(opened)
    for place, point in enumerate(chosen.every_point()):
        if place not in wanted:
            continue
        parts.append(part := Page(point.name))
        point.verdict = found[place]
        if place == first:
            detail(part, subject)
        elif place in drawn:
            budget = census.BUDGET / len(counted) if place in counted else 0
            values = subject.explorer_budget / len(explored) if place in explored else 0
            other = replace(
                subject,
                chosen=point,
                census_budget=budget,
                explorer_budget=values,
                chart_stretches=stretches,
            )
            if other.scenario:
                part.terms(
                    {h: text for h, text in about.world(other).items() if world.get(h) != text}
                )
            detail(part, other)
        else:
            part.section("Comparison", conclusions.of_point(point.verdict, show))
            caption = "For more on this point, run abm report with --at."
            part.table(pd.DataFrame(ranked(subject, point.verdict)), caption)
    page.choice("Point", parts, opened.index(first))


def _spread(places: list[int], most: float) -> list[int]:
    """At most so many of the `places`, evenly spread."""
    kept = np.linspace(0, len(places) - 1, int(min(len(places), most))).round()
    return [places[int(place)] for place in kept]
