"""The stored agents of one period: by default the last stored, under the best learner."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from abm._io.page import INK, MUTED, PANEL, legend, literal, styled
from abm.errors import InputError, unknown
from abm.results.plots.choice import GridValues, Source, choose, has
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
    at: GridValues = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each stored agent's true value of a feature against the reported one, by group.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        feature: Its name; by default the one that is gamed most.
        learner: Whose run to show; by default the best learner's.
        period: One whose agents are stored; by default the last.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3)
        abm.plots.features(results, "searches")
    """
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
    at: GridValues = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each stored agent's honest score against the real one, with the lowest cutoff if any.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        learner: Whose run to show; by default the best learner's.
        period: One whose agents are stored; by default the last.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3)
        abm.plots.scores(results)
    """
    chosen = choose(results, at)
    agents = chosen.agents(learner or chosen.best, period)
    axes = _scatter(axes_for(ax), agents, "honest_score", "score")
    axes.set(title="Score", xlabel="without manipulating", ylabel="as it was")
    if has(agents, "cutoff"):
        cutoff = agents["cutoff"].mean()
        for line in (axes.axhline, axes.axvline):
            line(cutoff, color=INK, linewidth=0.8, linestyle=(0, (4, 2)))
        place = axes.get_yaxis_transform()
        label = "lowest cutoff" if len(chosen.tiers(agents)) > 2 else "cutoff"
        axes.text(0.99, cutoff, label, transform=place, ha="right", va="bottom", size="small")
    return axes


@styled()
def distribution(
    results: Source,
    column: str = "manipulation",
    *,
    period: int | None = None,
    at: GridValues = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot, for each learner, the share of stored agents with at least each value of a column.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        column: Any column of numbers in `results.agents`.
        period: One whose agents are stored; by default the last.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3)
        abm.plots.distribution(results, "treatment")
    """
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
    results: Source, *, period: int | None = None, at: GridValues = None, ax: Axes | None = None
) -> Axes:
    """Plot, for each learner, the share of agents who got in, split by group.

    To get in is to get any treatment above the lowest. The pale part of a bar are those whose
    honest score was below the lowest cutoff.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        period: One whose agents are stored; by default the last.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("hard_threshold", "naive", agents=100, periods=3)
        abm.plots.admitted(results)
    """
    chosen = choose(results, at)
    agents = chosen.pooled(period)
    if not (tiers := chosen.tiers(agents)):
        raise InputError(
            "Nobody gets in or stays out here: the scenario has no cutoff that leads to a higher"
            " tier. Draw distribution(results, 'treatment') instead."
        )
    return draw_admitted(agents, tiers, ax)


@styled()
def draw_admitted(agents: pd.DataFrame, tiers: tuple[float, ...], ax: Axes | None) -> Axes:
    """The figure of `admitted`, from a table of agents."""
    learners, palette = agents["learner"].unique(), group_colours(agents)
    axes = axes_for(ax, bars_size(len(learners)))
    admitted, gamed = got_in(agents, tiers), gamed_in(agents, tiers)
    left = np.zeros(len(learners))
    for group, colour in palette.items():
        for part, alpha in ((~gamed, 1), (gamed, 0.4)):
            counted = admitted & part & (agents["group"] == group)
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


def got_in(agents: pd.DataFrame, tiers: tuple[float, ...]) -> pd.Series:
    """Who got any of the `tiers` but the lowest."""
    return agents["treatment"] > tiers[0]


def gamed_in(agents: pd.DataFrame, tiers: tuple[float, ...]) -> pd.Series:
    """Who got in with an honest score below the lowest cutoff."""
    moved_in = got_in(agents, tiers) & (agents["manipulation"] > 0)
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
