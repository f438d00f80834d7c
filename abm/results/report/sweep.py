"""A sweep's overview: who leads at each point, and how the measure varies, on a grid or not."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from abm._io.page import Cell, Page, literal, panel, styled
from abm.errors import InputError
from abm.results import plots
from abm.results.grid_values import short
from abm.results.metrics import is_loss
from abm.results.plots.choice import GridPoint
from abm.results.plots.drawing import words
from abm.results.plots.summaries import draw_effects, ranked_settings, varied
from abm.results.plots.ticks import coordinates, key_axis
from abm.results.report import glossary
from abm.results.report.cells import ROWS, estimate, interval
from abm.results.report.paths import PANELS
from abm.results.report.subject import Subject
from abm.results.standings import Verdict
from abm.results.wording import listed


def overview(page: Page, subject: Subject, found: list[Verdict], opened: list[int]) -> None:
    """`opened` has the places in `found` of the points that the page has in detail, in order."""
    chosen = subject.chosen
    measure, keys = words(chosen.measure()), varied(chosen)
    page.section("Across the sweep")
    page.table(_learners(subject, found), "Means over replicates, then over the points.")
    meanings = {measure: glossary.MEASURES[chosen.measure()]}
    if _has_rivals(chosen):
        meanings["Beyond chance"] = (
            "The learner is ahead of every other that keeps any bounds, on the same people, and"
            " each difference's 95% interval excludes zero. Where learners are truly equal, that"
            " still happens at up to one point in twenty."
        )
    page.terms(meanings, small=True)

    if len(keys) > 1 or chosen.results.manifest.get("scattered"):
        ranked = _effects(page, subject)
        keys = list(dict.fromkeys([*ranked, *keys])) if chosen.scattered else keys
    held = f" Settings that a figure does not vary stay at {chosen.name}." if len(keys) > 1 else ""
    if chosen.scattered:
        held = " Each dot is a point, so the other settings vary too."
    figures = [_bare(plots.sensitivity, chosen, key) for key in keys[:PANELS]]
    caption = f"Means over replicates, with 95% intervals where there are several.{held}"
    if len(keys) > 1 and "Beyond chance" in meanings:
        figures.append(_leaders(chosen, found, *keys[:2]))
        caption += " In the last figure, a full dot leads beyond chance, and a ring does not."
        if not all(verdict.contenders for verdict in found):
            caption += " There is neither where every learner breaks a bound."
    page.figures(*figures, key=chosen.palette, caption=caption)
    if not chosen.scattered:
        _heatmaps(page, chosen, keys, held if len(keys) > 2 else "")

    page.section("Every point", "Choose a point to see it in detail below.")
    caption = "The leader's mean and its lead over the next learner, above their 95% intervals."
    if len(opened) < len(found):
        caption += f" These are {ROWS:,} of {len(found):,} points: abm report --at shows any other."
    rows = [_point(subject, found[place], part) for part, place in enumerate(opened)]
    page.table(pd.DataFrame(rows), caption)


def _has_rivals(chosen: GridPoint) -> bool:
    return len(chosen.palette.keys() - {"oracle"}) > 1


def _learners(subject: Subject, found: list[Verdict]) -> pd.DataFrame:
    """A row for each learner, over all points. Those that break bounds least often come first."""
    measure = subject.chosen.measure()
    every = pd.DataFrame([each for verdict in found for each in verdict.standings])
    groups = every.assign(breaks=every["broken"].map(bool)).groupby("learner", sort=False)
    table = groups["mean"].agg(["count", "mean", "min", "max"]).join(groups["breaks"].sum())
    table = table.sort_values(["breaks", "mean"], ascending=[True, is_loss(measure)], kind="stable")
    columns: dict[str, Any] = {"Learner": list(map(subject.learner_cell, table.index))}
    columns["Points"] = table["count"].tolist()
    if table["breaks"].any():
        columns["Points with a bound broken"] = table["breaks"].tolist()
    leads = Counter((v.best.learner, v.clear) for v in found if len(v.contenders) > 1)
    for heading, clear in (("beyond chance", True), ("perhaps by chance", False)) if leads else ():
        counts = ["" if name == "oracle" else leads[name, clear] for name in table.index]
        columns[f"Points led {heading}"] = counts
    for name, column in (("Mean", "mean"), ("Lowest", "min"), ("Highest", "max")):
        columns[f"{name} {words(measure).lower()}"] = table[column].tolist()
    return pd.DataFrame(columns)


def _effects(page: Page, subject: Subject) -> list[str]:
    """Show how much each setting matters. Returns the settings, those that matter most first."""
    chosen = subject.chosen
    page.section("Which settings matter")
    try:
        table = chosen.effects()
    except InputError as error:
        page.text(f"The settings are not ranked. {error}")
        return []
    if is_loss(chosen.measure()) and len(table.index.unique("learner")) > 1:
        table = table.drop(index="oracle", level="learner", errors="ignore")
    settings, measure = ranked_settings(table), words(chosen.measure()).lower()
    palette = {name: chosen.palette[name] for name in table.index.unique("learner")}
    page.figures(_without_legend(draw_effects(panel(), table, palette)), key=palette)

    terms = subject.description.terms
    columns = {"Setting": [Cell(name, terms.get(name, "")) for name in settings]}
    for learner in palette:
        own = {row.Index: _effect(row) for row in table.loc[learner].itertuples()}
        columns[f"Effect under {learner}"] = [own.get(name, Cell("")) for name in settings]
    if table["se"].notna().any():
        caption = "Largest first, over all points. Under each effect is its 95% interval."
    else:
        caption = "Largest first, over all points. One replicate cannot tell an effect from noise."
    page.table(pd.DataFrame(columns), caption)
    page.terms({"Effect": glossary.EFFECT.format(measure)}, small=True)
    return settings


def _effect(row: Any) -> Cell:
    varies = row.high - row.low > 1e-9 * row.high  # by more than rounding
    return Cell(row.effect, interval(row.low, row.high) if varies else "")


def _point(subject: Subject, verdict: Verdict, part: int) -> dict[str, Any]:
    """Its row in the table of every point."""
    values = zip(subject.chosen.grid, verdict.point, strict=True)
    best, blank = verdict.best, Cell("")
    row = {
        "Point": Cell(", ".join(f"{key} = {short(value)}" for key, value in values), opens=part),
        "Leader": subject.learner_cell(best.learner),
        words(verdict.measure): estimate(best.mean, best.half),
    }
    if best.broken:
        row |= {"Leader": Cell("none", "each breaks a bound"), words(verdict.measure): blank}
    if not _has_rivals(subject.chosen):
        return row
    if len(verdict.contenders) < 2:
        why = "no other keeps the bounds" if len(verdict.ranking) > 1 else "no other finished"
        said = blank if best.broken else Cell(why)
        return row | {"Next": blank, "Lead": blank, "Beyond chance": said}
    if not verdict.testable:
        said = Cell("cannot tell", "one replicate")
    elif verdict.clear:
        said = Cell("yes", strong=True)
    else:
        said = Cell("no", f"level with {listed([each.learner for each in verdict.tied])}")
    second = verdict.contenders[1]
    lead = estimate(second.gap if is_loss(verdict.measure) else -second.gap, second.gap_half)
    return row | {"Next": subject.learner_cell(second.learner), "Lead": lead, "Beyond chance": said}


@styled()
def _leaders(chosen: GridPoint, found: list[Verdict], x: str, y: str) -> Axes:
    """Who leads, over two keys."""
    axes = panel()
    points = pd.DataFrame([verdict.point for verdict in found], columns=chosen.grid)
    held = [] if chosen.scattered else [key for key in chosen.grid if key not in (x, y)]
    shown = (points[held] == pd.Series(chosen.point)[held]).all(axis="columns")
    points = points[shown & np.array([bool(verdict.contenders) for verdict in found])]
    places = []
    for key in (x, y):
        values = chosen.values(key)
        places.append(coordinates(values)[pd.Index(values).get_indexer(points[key])])
    edges = [chosen.palette[found[place].best.learner] for place in points.index]
    faces = [
        edge if found[p].clear else "none" for edge, p in zip(edges, points.index, strict=True)
    ]
    size = float(np.clip(4000 / max(len(points), 1), 4, 90))
    axes.scatter(
        places[0],
        places[1],
        s=size,
        facecolors=faces,
        edgecolors=edges,
        rasterized=len(points) > 500,
    )
    axes.margins(0.08)
    key_axis(axes, "x", chosen.values(x))
    key_axis(axes, "y", chosen.values(y))
    axes.set(title="Who leads", xlabel=literal(x), ylabel=literal(y))
    return axes


def _heatmaps(page: Page, chosen: GridPoint, keys: list[str], held: str) -> None:
    learners = chosen.across(*keys[:2])["learner"].unique() if len(keys) > 1 else [None]
    shown = [n for n in learners if n != "oracle" or not is_loss(chosen.measure())] or learners
    page.figures(
        *(_bare(plots.heatmap, chosen, learner=name) for name in shown[:PANELS]),
        caption=f"Darker is worse, on one scale for all learners.{held}",
    )


def _bare(plot: Callable[..., Axes], *arguments: Any, **options: Any) -> Axes:
    return _without_legend(plot(*arguments, **options, ax=panel()))


def _without_legend(axes: Axes) -> Axes:
    """A panel's legend gives way to the key above the panels."""
    if own := axes.get_legend():
        own.remove()
    return axes
