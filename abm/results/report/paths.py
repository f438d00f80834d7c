"""The sections that follow the period table: rules, statistics, own estimates and collectors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from abm._io.page import MUTED, Cell, Page, literal, panel, styled
from abm.results.allocations import statistics_of
from abm.results.census import in_words
from abm.results.plots.choice import PATHS, has
from abm.results.plots.drawing import words
from abm.results.plots.paths import draw, extremes, most_varied, parameter_names, statistic_columns
from abm.results.records import KEYS
from abm.results.report import sentences
from abm.results.report.cells import about_intervals, capped, interval, over_replicates
from abm.results.report.subject import Subject
from abm.scenario.statistics import BY, VIOLATION
from abm.simulation.burden import columns_of
from abm.simulation.collectors import ESTIMATES, GAIN_COLUMNS, QUANTILES, RESERVED

PANELS = 12
"""The most figures of one kind."""
PARAMETERS = 8
BOUND = "#c22b3d"


@styled()
def plot(
    page: Page,
    subject: Subject,
    periods: pd.DataFrame,
    titles: Mapping[str, str],
    caption: str,
    levels: Mapping[str, list[float]] | None = None,
    shares: Sequence[str] | set[str] = (),
) -> None:
    """A panel for each column of `periods` in `titles`, with any `levels` marked. Some columns are
    `shares`."""
    levels, key = levels or {}, subject.colours
    if not titles:
        return
    several = periods["replicate"].nunique() > 1
    if subject.chart_stretches:
        charts = [
            {"title": literal(title).replace(r"\$", "$"), "levels": levels.get(column, [])}
            | {"lines": _lines(periods, column, key, subject.chart_stretches)}
            for column, title in titles.items()
        ]
        caption += " Lines are means over replicates." if several else ""
        page.charts(charts, caption, key)
        return
    first, last = periods["period"].agg(["min", "max"])
    shocks = [each.period for each in subject.scenario.shocks] if subject.scenario else []
    shocks = [period for period in shocks if first < period <= last]
    panels = []
    for column, title in titles.items():
        panels.append(axes := panel())
        draw(axes, periods, column, subject.chosen.palette, [])
        axes.set_title(literal(title))
        for level in levels.get(column, ()):
            axes.axhline(level, color=BOUND, linewidth=1, linestyle=":")
        for period in shocks:
            axes.axvline(period, color=MUTED, linewidth=0.8, linestyle=":")
        if column in shares:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    if several:
        caption += " Lines are means over replicates, and bands hold their middle 80%."
    if shocks:
        caption += " A grey dotted line is a shock."
    page.figures(*panels, key=key, caption=caption)


def paths(page: Page, subject: Subject) -> None:
    chosen = subject.chosen
    periods, manifest = chosen.periods, chosen.results.manifest
    page.section("Paths")
    every = most_varied(periods, manifest["parameters"], None)
    shown = most_varied(periods, manifest["parameters"], PARAMETERS)
    titles = {f"param_{name}": f"Rule: {subject.parameter(name)}" for name in shown}
    if "cutoff" in statistic_columns(periods, chosen.statistics):
        titles["cutoff"] = "Cutoff"
    measures = ("deployed_regret", "regret", "realised_objective")
    titles |= {column: words(column) for column in measures if has(periods, column)}

    notes = ["The rule that each learner published in each period, and how it did."]
    if chosen.runs["replicate"].nunique() > PATHS:
        notes.append(f"These are the first {PATHS} replicates.")
    if len(shown) < len(every):
        notes.append(f"Of {len(every)} parameters, these {len(shown)} move most.")
    if has(periods, "regret") and periods["regret"].isna().any():
        notes.append("The oracle scored a sample of the periods.")
    plot(page, subject, periods, titles, " ".join(notes))


def statistics(page: Page, subject: Subject) -> None:
    """The public numbers but the cutoff, and any bounds on them."""
    chosen, scenario = subject.chosen, subject.scenario
    periods, late = chosen.periods, subject.late_periods
    run = chosen.runs.iloc[0]
    # A scenario's own statistic may be a mean over very few people.
    names = statistics_of(run, declared=subject.individuals)
    bounded = [name for name in ("cutoff", *names) if has(periods, VIOLATION + name)]
    names = [name for name in dict.fromkeys([*bounded, *names]) if has(periods, name)]
    caption = f"Each statistic by period.{_only_the_first(names)}"
    if not (names := names[:PANELS]):
        return
    page.section(
        "Statistics and bounds" if bounded else "Statistics",
        "A statistic is a public number that comes of what everybody did in a period.",
    )
    bounds = scenario.bounds if scenario else {}
    meanings = {name: _meaning(subject, name) for name in names}
    for name in bounds.keys() & names:
        meanings[name] += f" The planner has to keep it {sentences.limits(bounds[name])}."
    page.terms(meanings)
    levels = {
        n: [float(end) for end in (b.low, b.high) if np.isfinite(end)] for n, b in bounds.items()
    }
    if levels:
        caption += " A red dotted line is a bound."
    plot(page, subject, periods, {n: f"Statistic: {n}" for n in names}, caption, levels)

    outside = {
        f"Periods with {n} out of bounds": late[VIOLATION + n] > 0 for n in bounded if n in names
    }
    means = late[names].assign(**outside).groupby([late["learner"], late["replicate"]], sort=False)
    table = over_replicates(means.mean(), set(outside))
    table.insert(0, "Learner", list(map(subject.learner_cell, table.index)), allow_duplicates=True)
    caption = f"Means over {subject.whom}. {about_intervals(late['replicate'].nunique())}"
    if outside:
        caption += " A rule that sits right on a bound is outside it half of the time, by luck."
    page.table(table, caption)


@styled()
def own_estimates(page: Page, subject: Subject) -> None:
    """What learners say of their own gain over the starting rule."""
    gain, low, high = GAIN_COLUMNS.values()
    periods = subject.chosen.periods
    if not has(periods, gain):
        return
    page.section(
        "Learners' own estimates",
        "Some learners estimate, from their own data alone, how much more their recommended rule"
        " earns for each agent than the starting rule. Unlike regret, this is something that a real"
        " planner would know.",
    )
    periods = periods.reindex(columns=["learner", "replicate", "period", gain, low, high])
    rows, panels = [], []
    for learner, own in periods.dropna(subset=gain).groupby("learner", sort=False):
        last = own.groupby("replicate").tail(1)
        first = own[own["replicate"] == last["replicate"].iloc[0]]
        end = first.iloc[-1]
        note = interval(end[low], end[high]) if pd.notna(end[low] - end[high]) else "no interval"
        sure = f"{(last[low] > 0).sum():,} of {len(last):,}" if has(last, low) else "n/a"
        rows.append(
            (subject.learner_cell(learner), Cell(float(end[gain]), note), int(end["period"]), sure)
        )
        if not subject.brief:
            panels.append(_estimate_panel(first, learner, subject.chosen.palette[learner]))
    if panels:
        caption = "The estimate in the first replicate, inside the learner's own interval."
        page.figures(*panels[:PANELS], caption=caption)
    headers = ["Learner", "Estimated gain", "In period", "Replicates with an interval above zero"]
    caption = "The last estimate of the first replicate, above the learner's own interval."
    page.table(pd.DataFrame(rows, columns=headers), caption)


def collectors(page: Page, subject: Subject) -> None:
    """The modeller's own columns. One may record a maximum, or a single agent's value."""
    chosen = subject.chosen
    periods = chosen.periods
    ours = {*RESERVED, *KEYS, *chosen.statistics, *(f"score_q{share}" for share in QUANTILES)}
    ours |= {VIOLATION + name for name in ("cutoff", *chosen.statistics)}
    parameters = parameter_names(periods)
    ours |= {f"{kind}_{name}" for kind in ("param", *ESTIMATES) for name in parameters}
    ours |= set(columns_of(periods))
    numbers = periods.select_dtypes(["number", "bool"])
    columns = [column for column in numbers if column not in ours and has(periods, column)]
    if not columns or not subject.individuals:
        return
    page.section("Collectors", "These are measures that the modeller added to the scenario.")
    terms = subject.description.terms
    page.terms({name: terms[name] for name in columns[:PANELS] if name in terms})
    caption = f"Each by period.{_only_the_first(columns)}"
    plot(page, subject, periods, {column: words(column) for column in columns[:PANELS]}, caption)
    means = subject.late_periods.groupby(["learner", "replicate"], sort=False)[columns].mean()
    table = over_replicates(means).T.reset_index(names="Measure", allow_duplicates=True)
    caption = f"Means over {in_words(subject.scope[0])}."
    page.table(
        *capped(table, f"{caption} {about_intervals(subject.late_periods['replicate'].nunique())}")
    )


def _only_the_first(names: list[str]) -> str:
    return f" These are the first {PANELS} of {len(names)}." if len(names) > PANELS else ""


def _meaning(subject: Subject, name: str) -> str:
    terms, scenario = subject.description.terms, subject.scenario
    common, _, group = name.partition(BY)
    if said := terms.get(name) or terms.get(common):
        return said if name in terms else f"{said} This is for the group {group}."
    if scenario and name in scenario.declared.named:
        said = sentences.statistic(scenario.declared.named[name])
        return f"{said[0].upper()}{said[1:]}."
    if name in statistics_of(subject.chosen.runs.iloc[0], declared=False) or name == "cutoff":
        return "The allocation works it out from everybody's scores, and treats each agent by it."
    return "A mean over agents that the scenario defines."


def _estimate_panel(own: pd.DataFrame, learner: str, colour: str) -> Axes:
    own = own.iloc[extremes(own[GAIN_COLUMNS["gain"]].to_numpy())]
    gain, low, high = (own[column].astype(float) for column in GAIN_COLUMNS.values())
    axes = panel()
    axes.axhline(0, color=MUTED, linewidth=0.8)
    axes.fill_between(own["period"], low, high, color=colour, alpha=0.17, linewidth=0)
    axes.plot(own["period"], gain, color=colour, marker="o" if len(own) == 1 else "")
    axes.set(title=literal(f"Estimated gain: {learner}"), xlabel="period")
    axes.locator_params(axis="x", integer=True, nbins=5)
    return axes


def _lines(
    periods: pd.DataFrame, column: str, key: Mapping[str, str], stretches: int
) -> list[dict[str, Any]]:
    values = periods[column].to_numpy(float)
    lines = []
    for learner, colour in key.items():
        own = (periods["learner"] == learner).to_numpy() & np.isfinite(values)
        when, places = np.unique(periods["period"].to_numpy()[own], return_inverse=True)
        means = np.bincount(places, values[own]) / np.bincount(places)
        kept = extremes(means, stretches)
        y = [float(f"{mean:.5g}") for mean in means[kept]]
        lines.append({"colour": colour, "x": when[kept].tolist(), "y": y})
    return lines
