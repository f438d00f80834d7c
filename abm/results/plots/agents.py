"""Figures of agents: of those stored in one period, and of who got in among everybody."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from abm._io.page import INK, MUTED, PANEL, legend, literal, styled
from abm.errors import InputError, require_count, unknown
from abm.results import census
from abm.results.everybody import Everybody
from abm.results.moves import gamed_in, got_in, mean_move
from abm.results.plots.choice import GridPoint, GridValues, Source, choose, has
from abm.results.plots.drawing import axes_for, group_colours, line_style, note
from abm.results.plots.ticks import label_ticks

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
    categories = chosen.results.manifest.get("categories", {})
    known = _most_gamed(agents, categories)
    feature = known[0] if feature is None else feature
    if feature not in known:
        raise unknown("feature", feature, known)
    axes = draw_feature(axes_for(ax), agents, feature, feature, categories.get(feature, ()))
    return _of_stored(axes, agents)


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
    return _of_stored(draw_scores(axes_for(ax), agents, chosen.tiers(agents)), agents)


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
    pooled, palette = chosen.pooled(period), chosen.palette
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
    return _of_stored(axes, pooled[pooled["learner"] == chosen.best])


@styled()
def admitted(
    results: Source, *, period: int | None = None, at: GridValues = None, ax: Axes | None = None
) -> Axes:
    """Plot, for each learner, the share of all agents who got in, split by group.

    To get in is to get any treatment above the lowest. The pale part of a bar are those whose
    honest score was below the lowest cutoff. Agents are rebuilt, as by `abm.trace`. If they cannot
    be, the figure is of one period's stored agents, and says so.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        period: Any one; by default the later periods, as in a report.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("hard_threshold", "naive", agents=100, periods=3)
        abm.plots.admitted(results)
    """
    chosen = choose(results, at)
    everybody = Everybody(chosen.results, chosen.runs)
    periods, runs = census.scope(everybody.runs)
    if period is not None:
        require_count("period", period)
        if period > periods[-1]:
            raise InputError(f"The run has periods 1 to {periods[-1]}; got {period}.")
        periods = range(period, period + 1)
    if counted := census.take(everybody, periods, runs):
        _require_tiers(counted.tiers)
        means, whom = (
            counted.means(["learner", "group"]),
            f"all agents of {census.in_words(periods)}",
        )
    else:
        means, whom = _stored_shares(chosen, period)
    return draw_admitted(axes_for(ax, bars_size(len(chosen.learners))), means, whom)


def _stored_shares(chosen: GridPoint, period: int | None) -> tuple[pd.DataFrame, str]:
    agents = chosen.pooled(period)
    _require_tiers(tiers := chosen.tiers(agents))
    groups = agents.assign(got_in=got_in(agents, tiers), gamed_in=gamed_in(agents, tiers)).groupby(
        ["learner", "group"], sort=False
    )
    means = groups[["got_in", "gamed_in"]].mean().assign(agents=groups.size())
    return means, f"the stored agents of period {agents['period'].iloc[0]:,}"


def _require_tiers(tiers: tuple[float, ...]) -> None:
    if not tiers:
        raise InputError(
            "Nobody gets in or stays out here: the scenario has no cutoff that leads to a higher"
            " tier. Draw distribution(results, 'treatment') instead."
        )


def _of_stored(axes: Axes, agents: pd.DataFrame) -> Axes:
    """Say whom a figure shows, since another period may look quite different."""
    note(axes, f"{len(agents):,} stored agents of period {agents['period'].iloc[0]:,}", below=True)
    return axes


@styled()
def draw_feature(
    axes: Axes, agents: pd.DataFrame, feature: str, title: str, categories: Sequence[str] = ()
) -> Axes:
    """If the feature has `categories`, they label the axes, and the dots are spread out a little
    so that they do not all hide one another."""
    x, y = f"true_{feature}", f"report_{feature}"
    if categories:
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, (2, len(agents)))
        agents = agents.assign(**{x: agents[x] + jitter[0], y: agents[y] + jitter[1]})
    _scatter(axes, agents, x, y)
    if categories:
        label_ticks(axes, "x", list(categories))
        label_ticks(axes, "y", list(categories))
    axes.set(title=literal(f"Feature: {title}"), xlabel="true", ylabel="reported")
    return axes


@styled()
def draw_scores(axes: Axes, agents: pd.DataFrame, tiers: tuple[float, ...]) -> Axes:
    _scatter(axes, agents, "honest_score", "score")
    axes.set(title="Score", xlabel="without manipulating", ylabel="as it was")
    if has(agents, "cutoff"):
        cutoff = agents["cutoff"].mean()
        for line in (axes.axhline, axes.axvline):
            line(cutoff, color=INK, linewidth=0.8, linestyle=(0, (4, 2)))
        place = axes.get_yaxis_transform()
        label = "lowest cutoff" if len(tiers) > 2 else "cutoff"
        label = f"mean {label}" if agents["cutoff"].nunique() > 1 else label
        axes.text(0.99, cutoff, label, transform=place, ha="right", va="bottom", size="small")
    return axes


@styled()
def draw_admitted(axes: Axes, means: pd.DataFrame, whom: str) -> Axes:
    """The figure of `admitted`. For each learner and group, `means` has the number of `agents`, and
    the shares of them who `got_in` and `gamed_in`."""
    learners, palette = means.index.unique("learner"), group_colours(means.reset_index())
    weights = means["agents"] / means["agents"].groupby("learner").transform("sum")
    honestly, gamed = (
        (weights * share).unstack(fill_value=0).loc[learners]
        for share in (means["got_in"] - means["gamed_in"], means["gamed_in"])
    )
    left = np.zeros(len(learners))
    for group, colour in palette.items():
        for shares, alpha in ((honestly, 1), (gamed, 0.4)):
            share = shares[group].to_numpy()
            axes.barh(range(len(learners)), share, 0.62, left, color=colour, alpha=alpha, lw=0)
            left = left + share
    axes.set_yticks(range(len(learners)), [literal(name, 20) for name in learners])
    axes.set(title="Who got in", xlabel=f"share of {whom}", ylim=(len(learners) - 0.5, -1.4))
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


def _most_gamed(agents: pd.DataFrame, categories: Collection[str]) -> list[str]:
    """The features, by how far reports are from the truth in units of its spread."""

    def gaming(name: str) -> float:
        truth, report = agents[[f"true_{name}", f"report_{name}"]].to_numpy(float).T
        return mean_move(truth, report, name in categories)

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
