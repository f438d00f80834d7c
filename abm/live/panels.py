"""The page's text and charts, as HTML. Users' names are escaped, and so stay text."""

import math
from collections.abc import Callable
from typing import Any

import jinja2

from abm._io.page import show
from abm._numerics.arrays import Array
from abm.live import figures, words
from abm.live.crowd import Crowd
from abm.live.optimum import Optimum
from abm.live.session import Row, State
from abm.results.moves import SMALL_MOVE

MOST_CHARTS = 8
"""Of parameters, and of statistics. Any others are given as text."""
MOST_GROUPS = 12

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("abm.live"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_macros: Any = _templates.get_template("panels.html").module


def heading(state: State) -> str:
    summary = words.scenario(state.setup)["Summary"]
    return _macros.heading(state.setup.name, state.rows[-1].period, summary, words.a_period(state))


def people(crowd: Crowd, across: str, up: str, scales: figures.Scales) -> str:
    x, y = crowd.quantities[across], crowd.quantities[up]
    charts = [figures.moves(crowd, x, y, scales)] if crowd.reports else []
    charts.append(figures.spread(crowd, y, scales))
    return _macros.people(charts, _by_group(crowd), bool(crowd.reports), SMALL_MOVE)


def progress(state: State) -> str:
    """The objective, the rule and the statistics, each against the optimum's."""
    scenario, rows = state.setup.scenario, state.rows
    periods = [row.period for row in rows]
    optima = [state.optima.at(period) for period in periods]

    def series(now: Callable[[Row], float], best: Callable[[Optimum], float]) -> dict[str, Any]:
        bests = [best(found) if found else math.nan for found in optima]
        return {"periods": periods, "values": [now(row) for row in rows], "best": bests}

    def parameter(place: int) -> dict[str, Any]:
        return series(
            lambda row: row.params[place],
            lambda found: math.nan if found.params is None else found.params[place],
        )

    def statistic(name: str) -> dict[str, Any]:
        return series(
            lambda row: row.statistics[name], lambda found: found.statistics.get(name, math.nan)
        ) | {"bound": scenario.bounds.get(name)}

    earned = series(lambda row: row.objective, lambda found: found.objective)
    bounded_first = sorted(scenario.statistic_names, key=lambda name: name not in scenario.bounds)
    return _macros.progress(
        figures.path("Objective, per person", **earned, size=figures.WIDE),
        words.scenario(state.setup)["Objective"],
        words.objective(state),
        words.optimum(state, optima[-1]),
        bool(scenario.bounds),
        _paths({name: parameter(place) for place, name in enumerate(scenario.policy.names)}),
        _paths({name: statistic(name) for name in bounded_first}),
    )


def _paths(numbers: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Each number's title and a note on any bound, with a chart for the first few."""
    found = []
    for place, (name, series) in enumerate(numbers.items()):
        now, best, bound = series["values"][-1], series["best"][-1], series.get("bound")
        title = f"{name}: {show(now, 3)}" + ("" if math.isnan(best) else f" (best {show(best, 3)})")
        found.append(
            {
                "title": title,
                "note": words.bound(now, bound) if bound else "",
                "chart": figures.path(title, **series) if place < MOST_CHARTS else None,
            }
        )
    return found


def _by_group(crowd: Crowd) -> list[list[str]]:
    """A table, with its header first, of everybody and of each group if there are a few."""
    shares: dict[str, Array] = {}
    if crowd.can_opt_out:
        shares["Opted out"] = ~crowd.took_part
    if crowd.reports:
        shares["Moved"] = crowd.moved
    if accepts := crowd.levels == (0.0, 1.0):
        shares["Accepted"] = crowd.treatment == 1
    means = {} if accepts else {"Mean treatment": crowd.treatment}
    means["Mean objective"] = crowd.quantities["objective"].values
    members = [("Everybody", crowd.group >= 0)]
    if 1 < len(crowd.groups) <= MOST_GROUPS:
        members += [(name, crowd.group == place) for place, name in enumerate(crowd.groups)]
    rows = [
        [
            name,
            f"{who.sum():,}",
            *(f"{column[who].mean():.1%}" for column in shares.values()),
            *(show(column[who].mean()) for column in means.values()),
        ]
        for name, who in members
    ]
    return [["This period", "People", *shares, *means], *rows]
