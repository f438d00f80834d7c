"""Columns of the period table over time: a line for each learner, in a band of its replicates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from abm._io.page import MUTED, PANEL, legend, literal, styled
from abm._numerics.arrays import Array
from abm.errors import InputError, unknown
from abm.results.plots.choice import GridValues, Source, choose, has
from abm.results.plots.drawing import (
    axes_for,
    legend_place,
    line_style,
    logarithmic,
    note,
    words,
)
from abm.results.plots.palette import learner_colours

BAND = (0.1, 0.9)
STRETCHES = 400
"""A long path is cut into this many stretches, about one a pixel, of which the extremes stay."""


@styled()
def path(results: Source, column: str, *, at: GridValues = None, ax: Axes | None = None) -> Axes:
    """Plot a column by period: a line for each learner, in a band of its replicates.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        column: Any column of `results.periods`, such as a statistic's or a collector's.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3)
        abm.plots.path(results, "realised_objective")
    """
    chosen = choose(results, at)
    periods = chosen.periods
    known = list(periods.select_dtypes(["number", "bool"]))
    if column not in known:
        raise unknown("column", column, known)
    axes, palette = axes_for(ax), chosen.palette
    draw(axes, periods, column, palette, chosen.statistics)
    legend(axes, _handles(periods, palette), **legend_place(ax))
    return axes


def parameter(
    results: Source, name: str | None = None, *, at: GridValues = None, ax: Axes | None = None
) -> Axes:
    """Plot one parameter of the published rule by period.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        name: The parameter; by default the one that moves most.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3)
        abm.plots.parameter(results)
    """
    chosen = choose(results, at)
    names = chosen.results.manifest["parameters"]
    known = most_varied(chosen.periods, names, 1 if name is None else None)
    if name is not None and name not in known:
        raise unknown("parameter", name, known)
    return path(chosen, f"param_{name or known[0]}", ax=ax)


def regret(
    results: Source, *, deployed: bool = False, at: GridValues = None, ax: Axes | None = None
) -> Axes:
    """Plot the regret by period: the best possible objective less that of the published rule.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        deployed: Whether to score the offers really made instead, experiments included.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3)
        abm.plots.regret(results, deployed=True)
    """
    return path(results, "deployed_regret" if deployed else "regret", at=at, ax=ax)


def cutoff(results: Source, *, at: GridValues = None, ax: Axes | None = None) -> Axes:
    """Plot the cutoff that cleared in each period; of several, the lowest.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("admissions", "naive", agents=100, periods=3)
        abm.plots.cutoff(results)
    """
    chosen = choose(results, at)
    if not has(chosen.periods, "cutoff"):
        own = ", ".join(chosen.statistics)
        hint = f" `path` draws the allocation's statistics: {own}." if own else ""
        raise InputError(f"These results have no cutoff that clears: seats are not limited.{hint}")
    return path(chosen, "cutoff", ax=ax)


@styled()
def convergence(periods: pd.DataFrame, manifest: dict[str, Any]) -> Figure:
    """Draw a run's convergence.png: the parameters that move most, the statistics and the regret.

    Args:
        periods: The period table of a run, or of one point of a grid.
        manifest: That of the same results.

    Returns:
        A figure with a panel for each.

    Example:
        results = abm.run("pricing", "naive", agents=100, periods=3)
        abm.plots.convergence(results.periods, results.manifest)
    """
    names = most_varied(periods, manifest["parameters"], 4)
    columns = [f"param_{name}" for name in names]
    statistics = [name for name in manifest.get("statistics", ()) if name != "cutoff"]
    columns += statistic_columns(periods, statistics)
    columns.append("regret" if has(periods, "regret") else "realised_objective")
    across = 2 if len(columns) == 4 else min(len(columns), 3)
    down = -(-len(columns) // across)
    palette = learner_colours(periods["learner"].unique())
    figure = Figure(figsize=(PANEL[0] * across, PANEL[1] * down + 0.8))
    figure.set_layout_engine("constrained", h_pad=0.07, w_pad=0.1)
    swinging = [
        draw(figure.add_subplot(down, across, place), periods, column, palette, statistics)
        for place, column in enumerate(columns, start=1)
    ]
    handles = {
        f"{name} (swings to and fro)" if name in swinging[0] else name: line
        for name, line in _handles(periods, palette).items()
    }

    title = manifest["scenario"]
    if len(names) < (count := len(manifest["parameters"])):
        title += f": the {len(names)} of {count} parameters that move most"
    figure.suptitle(literal(title, 100), color=MUTED)
    legend(figure, handles, loc="outside lower center", ncols=2 * across)
    return figure


def statistic_columns(periods: pd.DataFrame, statistics: list[str]) -> list[str]:
    """The columns of an allocation's `statistics`, and the cutoff unless it is one of them."""
    columns = [name for name in statistics if has(periods, name)]
    if has(periods, "cutoff") and not any(periods["cutoff"].equals(periods[c]) for c in columns):
        return ["cutoff", *columns]
    return columns


def parameter_names(periods: pd.DataFrame) -> list[str]:
    """Settings can change the rule, so a point of a grid may have others than the manifest."""
    columns = [column for column in periods if column.startswith("param_")]
    known = periods[columns].notna().any()
    return [column.removeprefix("param_") for column in known.index[known]]


def most_varied(periods: pd.DataFrame, names: list[str], most: int | None) -> list[str]:
    """The `most` parameters that vary most over periods and learners, in the order of `names`."""
    present = parameter_names(periods)
    names = [name for name in dict.fromkeys([*names, *present]) if name in present]
    rules = periods[[f"param_{name}" for name in names]].to_numpy(float)
    spans = np.nanmax(rules, axis=0) - np.nanmin(rules, axis=0)
    return [names[place] for place in sorted(np.argsort(-spans, kind="stable")[:most])]


def draw(
    axes: Axes, periods: pd.DataFrame, column: str, palette: dict[str, str], statistics: list[str]
) -> list[str]:
    """One column's lines and bands, with no legend. Returns the learners that swing to and fro."""
    values = periods[column].astype(float)
    values = values[np.isfinite(values)]  # a long run has regrets for only a sample of periods
    means, swinging = {}, []
    for learner, own in values.groupby(periods["learner"], sort=False, observed=True):
        by_period = own.groupby(periods["period"].loc[own.index])
        mean = by_period.mean()
        when, means[learner] = mean.index.to_numpy(), mean.to_numpy()
        kept, style = extremes(means[learner]), line_style(learner, palette)
        if len(when) == 1:
            style |= {"marker": "o"}
        elif _swings(means[learner]):  # dots, since a full line would paint over the others
            faint = to_rgba(palette[learner], np.clip(14 / len(kept), 0.06, 0.4))
            dots = {"marker": "o", "ms": 2.2 if len(kept) < 150 else 1.4, "mew": 0}
            style |= dots | {
                "mfc": palette[learner],
                "color": faint,
                "linewidth": 0.6,
                "zorder": 1.5,
            }
            swinging.append(learner)
        axes.plot(when[kept], means[learner][kept], label=literal(learner), **style)
        if len(own) > len(mean):
            low, high = (by_period.quantile(share).to_numpy()[kept] for share in BAND)
            axes.fill_between(
                when[kept], low, high, color=palette[learner], alpha=0.17, linewidth=0
            )

    axes.set_title(literal(_title(column, statistics)))
    axes.set_xlabel("period")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.margins(x=0.01)
    if not means:
        note(axes, "no values")
    elif column in ("regret", "deployed_regret"):
        # The oracle's own is noise about zero, which would take up most of a logarithmic axis.
        logarithmic(axes, "y", [own for learner, own in means.items() if learner != "oracle"])
    else:
        _ignore_diverging(axes, means)
    return swinging


def extremes(values: Array, stretches: int = STRETCHES) -> Array:
    """The positions of the ends, and of each stretch's least and greatest value. Unlike averages
    or every k-th value, they keep a cycle or a spike in sight."""
    if len(values) <= 2 * stretches:
        return np.arange(len(values))
    by_stretch = pd.Series(values).groupby(np.arange(len(values)) * stretches // len(values))
    return np.unique(np.r_[0, by_stretch.idxmin(), by_stretch.idxmax(), len(values) - 1])


def _title(column: str, statistics: list[str]) -> str:
    if column in statistics:
        return f"Statistic: {column}"
    name = column.removeprefix("param_")
    return words(column) if name == column else f"Parameter: {name}"


def swings(periods: pd.DataFrame) -> set[str]:
    """The learners whose rule goes back and forth, in the parameter that varies most."""
    name = f"param_{most_varied(periods, [], 1)[0]}"
    means = periods.groupby(["learner", "period"])[name].mean()
    # Half of the range of all learners' rules tells a cycle from the jitter of sampling.
    wide = (
        (learner, own)
        for learner, own in means.groupby("learner")
        if np.ptp(own) > np.ptp(means) / 2
    )
    return {learner for learner, own in wide if _swings(own.to_numpy())}


def _swings(values: Array) -> bool:
    """Whether a path crosses much of its range at most steps. A short one may do so by chance, and
    so has to cross nearly all of it."""
    rounding, share = 1e-9 * np.abs(values).max(), 0.4 if len(values) > 20 else 0.8
    return len(values) > 3 and np.abs(np.diff(values)).mean() > share * np.ptp(values) > rounding


def _ignore_diverging(axes: Axes, means: dict[str, Array]) -> None:
    """A learner that diverges must not flatten the others' lines."""
    reach = {learner: np.abs(values).max() for learner, values in means.items()}
    usual = np.quantile(list(reach.values()), 0.5, method="lower")
    diverging = [learner for learner in means if reach[learner] > 100 * usual]
    rest = np.concatenate([means[learner] for learner in means if learner not in diverging])
    if diverging and (span := np.ptp(rest)) > 0.01 * usual > 0:
        axes.set_ylim(rest.min() - span / 2, rest.max() + span / 2)
        note(axes, f"off the scale: {', '.join(diverging)}")


def _handles(periods: pd.DataFrame, palette: dict[str, str]) -> dict[str, Line2D]:
    return {
        name: Line2D([], [], **line_style(name, palette)) for name in periods["learner"].unique()
    }
