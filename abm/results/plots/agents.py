"""The stored agents of one period: by default the last stored, under the best learner."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from abm._io.page import INK, MUTED, PANEL, legend, literal, styled
from abm.errors import InputError, unknown
from abm.results.plots.choice import Point, Source, choose, has
from abm.results.plots.drawing import axes_for, colours, group_colours, line_style

_TAILS = {
    "manipulation": ("Agents who moved at least so far", "distance from the truth"),
    "treatment": ("Agents who got at least so much", "treatment"),
}


@styled()
def features(
    results: Source,
    feature: str | None = None,
    *,
    learner: str | None = None,
    period: int | None = None,
    at: Point = None,
    ax: Axes | None = None,
) -> Axes:
    """A feature's true value against its reported one, by group; by default the most gamed."""
    chosen = choose(results, at)
    agents = chosen.agents(learner or chosen.best, period)
    known = most_gamed(agents)
    feature = known[0] if feature is None else feature
    if feature not in known:
        raise unknown("feature", feature, known)
    axes = _scatter(axes_for(ax), agents, f"true_{feature}", f"report_{feature}")
    axes.set(title=literal(f"Feature: {feature}"), xlabel="true", ylabel="reported")
    return axes


@styled()
def scores(
    results: Source,
    *,
    learner: str | None = None,
    period: int | None = None,
    at: Point = None,
    ax: Axes | None = None,
) -> Axes:
    """The score that the truth would have earned against the real one, and any cutoff."""
    chosen = choose(results, at)
    agents = chosen.agents(learner or chosen.best, period)
    axes = _scatter(axes_for(ax), agents, "honest_score", "score")
    axes.set(title="Score", xlabel="without manipulating", ylabel="as it was")
    if has(agents, "cutoff"):
        cutoff = agents["cutoff"].mean()
        for line in (axes.axhline, axes.axvline):
            line(cutoff, color=INK, linewidth=0.8, linestyle=(0, (4, 2)))
        place = axes.get_yaxis_transform()
        axes.text(0.99, cutoff, "cutoff", transform=place, ha="right", va="bottom", size="small")
    return axes


@styled()
def distribution(
    results: Source,
    column: str = "manipulation",
    *,
    period: int | None = None,
    at: Point = None,
    ax: Axes | None = None,
) -> Axes:
    """Under each learner, the share of agents whose value in `column` was at least x."""
    chosen = choose(results, at)
    pooled, palette = chosen.pooled(period), colours(chosen.results.runs["learner"])
    if column not in (known := pooled.select_dtypes("number").columns):
        raise unknown("column", column, known)
    axes, shares, lines = axes_for(ax), np.linspace(0, 1, 201), {}
    for learner, agents in pooled.groupby("learner", sort=False):
        values = agents[column].quantile(1 - shares, interpolation="nearest")
        lines[learner] = axes.plot(values, shares, **line_style(learner, palette))[0]
    title, label = _TAILS.get(column, ("Agents with at least so much", literal(column)))
    axes.set(title=title, xlabel=label)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes, lines, fontsize="small", loc="upper right")
    return axes


@styled()
def admitted(
    results: Source, *, period: int | None = None, at: Point = None, ax: Axes | None = None
) -> Axes:
    """Under each learner, the share of agents who got in, split by group. The pale part of a bar
    are those whose honest score was below the cutoff."""
    agents = choose(results, at).pooled(period)
    if not has(agents, "cutoff"):
        raise InputError("Nobody gets in or stays out here: the scenario has no cutoff.")
    return draw_admitted(agents, ax)


@styled()
def draw_admitted(agents: pd.DataFrame, ax: Axes | None) -> Axes:
    """The figure of `admitted`, from a table of agents."""
    learners, palette = agents["learner"].unique(), group_colours(agents)
    axes = axes_for(ax, bars_size(len(learners)))
    got_in, left = agents["treatment"] > 0, np.zeros(len(learners))
    for group, colour in palette.items():
        for part, alpha in ((~gamed_in(agents), 1), (gamed_in(agents), 0.4)):
            counted = got_in & part & (agents["group"] == group)
            share = counted.groupby(agents["learner"]).mean()[learners].to_numpy()
            axes.barh(range(len(learners)), share, 0.62, left, color=colour, alpha=alpha, lw=0)
            left = left + share
    axes.set_yticks(range(len(learners)), [literal(name, 20) for name in learners])
    axes.set(title="Who got in", xlabel="share of all agents", ylim=(len(learners) - 0.5, -1.4))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0 if left.max() > 0.1 else None))
    axes.grid(False, axis="y")
    entries = {group: Patch(color=colour) for group, colour in palette.items()}
    entries = entries if len(entries) > 1 else {}
    entries["pale: by manipulating"] = Patch(color=MUTED, alpha=0.4, linewidth=0)
    options = {"handlelength": 0.8, "handletextpad": 0.4, "columnspacing": 0.9, "borderpad": 0}
    legend(axes, entries, fontsize="small", loc="upper left", ncols=3, **options)
    return axes


def bars_size(bars: int) -> tuple[float, float]:
    return PANEL[0], max(PANEL[1], 1.2 + 0.25 * bars)


def gamed_in(agents: pd.DataFrame) -> pd.Series:
    """Who got in with an honest score below the cutoff."""
    moved_in = (agents["treatment"] > 0) & (agents["manipulation"] > 0)
    return moved_in & (agents["honest_score"] < agents["cutoff"])


def most_gamed(agents: pd.DataFrame) -> list[str]:
    """The features, by how far reports are from the truth in units of its spread."""

    def gaming(name: str) -> float:
        truth = agents[f"true_{name}"]
        return (agents[f"report_{name}"] - truth).abs().mean() / (truth.std(ddof=0) or 1)

    names = [c.removeprefix("true_") for c in agents if c.startswith("true_") and has(agents, c)]
    return sorted(names, key=gaming, reverse=True)


def _scatter(axes: Axes, agents: pd.DataFrame, x: str, y: str) -> Axes:
    palette = group_colours(agents)
    # Shuffled, so that no group is painted over another.
    dots = agents.sample(frac=1, random_state=0)
    paint = [palette[group] for group in dots["group"]]
    size = float(np.clip(5000 / len(dots), 5, 18))
    axes.scatter(dots[x], dots[y], size, paint, alpha=0.6, linewidths=0, rasterized=True)
    middle = dots[x].median()
    axes.axline((middle, middle), slope=1, color=MUTED, linewidth=0.8, zorder=0.9)
    if len(palette) > 1:
        marks = {name: Line2D([], [], color=c, marker="o", ls="") for name, c in palette.items()}
        legend(axes, dict(list(marks.items())[:10]), fontsize="small", handletextpad=0)
    return axes
