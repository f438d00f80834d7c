"""A measure of whole runs: by learner, along one key of a sweep, over two, or by their effects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, NullFormatter

from abm._io.page import INK, MUTED, PANEL, legend, literal, show, styled
from abm._numerics.arrays import Array
from abm.errors import InputError, unknown
from abm.results.grid_values import numeric
from abm.results.metrics import is_loss, violation_columns
from abm.results.plots.choice import (
    GridPoint,
    GridValues,
    Source,
    choose,
    intervals,
)
from abm.results.plots.drawing import (
    axes_for,
    legend_place,
    line_style,
    logarithmic,
    words,
)
from abm.results.plots.ticks import coordinates, key_axis, label_ticks

SETTINGS = 12
"""The most whose effects are drawn."""


@styled()
def comparison(
    results: Source, measure: str | None = None, *, at: GridValues = None, ax: Axes | None = None
) -> Axes:
    """Plot each learner's mean, its 95% interval, and a faint mark for each replicate.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        measure: "regret", "deployed_regret", "objective" or "realised_objective". By default
            deployed regret, or the realised objective where the oracle has no answer.
        at: The point of a sweep's grid. A key that is left out takes its first value.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        results = abm.run("pricing", ["naive", "retrain"], agents=100, periods=3, replicates=2)
        abm.plots.comparison(results, "deployed_regret")
    """
    chosen = choose(results, at)
    measure, palette = chosen.measure(measure), chosen.palette
    means = intervals(chosen.runs, ["learner"], measure)
    axes = axes_for(ax)
    for place, (learner, (mean, half)) in enumerate(means.iterrows()):
        each = chosen.runs.loc[chosen.runs["learner"] == learner, measure].head(100)
        axes.plot(each, [place] * len(each), "|", color=palette[learner], alpha=0.45, ms=9)
        bar = _bars(np.array([mean]), np.array([half]), measure, chosen.runs)
        axes.errorbar(mean, place, xerr=bar, fmt="o", color=palette[learner], markersize=5)
    axes.set_yticks(range(len(means)), [literal(name, 20) for name in means.index])
    axes.set(title=words(measure), ylim=(len(means) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5)
    if is_loss(measure):
        logarithmic(axes, "x", list(means[["mean"]].to_numpy()))
    return axes


@styled()
def sensitivity(
    results: Source,
    key: str | None = None,
    measure: str | None = None,
    *,
    at: GridValues = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each learner's mean and 95% interval along one key of a sweep's grid.

    Where the points are scattered, and no grid, each gets a dot and no other key is held.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        key: The key to vary; by default the first with several values.
        measure: "regret", "deployed_regret", "objective" or "realised_objective". By default
            deployed regret, or the realised objective where the oracle has no answer.
        at: The values at which to hold the other keys; by default their first.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        grid = {"agents": [100, 200]}
        results = abm.sweep("pricing", grid, "naive", periods=3, workers=0)
        abm.plots.sensitivity(results, "agents")
    """
    chosen = choose(results, at)
    key, measure = key or varied(chosen)[0], chosen.measure(measure)
    runs = chosen.across(key, *(chosen.grid if chosen.scattered else ()))
    others = [other for other in chosen.grid if other != key and chosen.scattered]
    means = intervals(runs, ["learner", key, *others], measure)
    values, palette = chosen.values(key), chosen.palette
    axes, lines, series = axes_for(ax), {}, []
    numbers = numeric(values)
    x = coordinates(values)
    learners = means.index.unique("learner")
    for place, learner in enumerate(learners):
        own = means.loc[learner].droplevel(others) if others else means.loc[learner].reindex(values)
        mean, half = own.to_numpy().T
        across = x[pd.Index(values).get_indexer(own.index)]
        style: dict[str, Any] = line_style(learner, palette)
        style |= {} if numbers and not others else {"linestyle": ""}
        aside = 0 if numbers else 0.5 * ((place + 0.5) / len(learners) - 0.5)
        style |= {"marker": "o", "markersize": 4 if len(values) < 25 else 2, "elinewidth": 0.9}
        bars = _bars(mean, half, measure, chosen.runs)
        lines[learner] = axes.errorbar(across + aside, mean, bars, **style)[0]
        series.append(mean)
    key_axis(axes, "x", values)
    axes.set(title=literal(f"{words(measure)} by {key}"), xlabel=literal(key))
    if is_loss(measure):
        logarithmic(axes, "y", series)
    legend(axes, lines, **legend_place(ax))
    return axes


@styled()
def effects(results: Source, measure: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot each setting's effect on a measure, largest first, with its 95% interval.

    The effects are those of `Results.effects`, over all of a sweep's points.

    Args:
        results: What `abm.sweep` or `abm.load` gave.
        measure: As for `Results.effects`. By default deployed regret, or the realised objective
            where the oracle has no answer.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        grid = {"max_ability": [1, 3], "agents": [100, 200]}
        results = abm.sweep("pricing", grid, "naive", periods=2, oracle=False, workers=0)
        abm.plots.effects(results)
    """
    chosen = choose(results, None)
    table = chosen.effects(measure)  # first, so that a refusal leaves no empty figure
    return draw_effects(axes_for(ax), table, chosen.palette, **legend_place(ax))


@styled()
def draw_effects(axes: Axes, table: pd.DataFrame, palette: Mapping[str, str], **place: Any) -> Axes:
    """A `table` of `Results.effects`. `place` is that of the legend."""
    settings, learners = ranked_settings(table)[:SETTINGS], table.index.unique("learner")
    lines = {}
    for number, learner in enumerate(learners):
        own = table.loc[learner].reindex(settings)
        rows = np.arange(len(settings)) + 0.6 * ((number + 0.5) / len(learners) - 0.5)
        axes.hlines(rows, own["low"], own["high"], color=palette[learner], linewidth=1)
        (lines[learner],) = axes.plot(own["effect"], rows, "o", color=palette[learner], ms=4)
    axes.set_yticks(range(len(settings)), [literal(name, 20) for name in settings])
    title = literal(f"Effect on the {words(table['measure'].iloc[0]).lower()}")
    axes.set(title=title, xlabel="standard deviation", ylim=(len(settings) - 0.5, -0.5))
    axes.axvline(0, color=MUTED, linewidth=0.8)
    axes.locator_params(axis="x", nbins=5)
    legend(axes, lines, **place)
    return axes


def ranked_settings(table: pd.DataFrame) -> list[str]:
    """The settings of a `table` of effects, by their largest effect on any learner."""
    largest = table["effect"].groupby("setting", sort=False).max()
    return list(largest.sort_values(ascending=False, kind="stable").index)


@styled()
def heatmap(
    results: Source,
    x: str | None = None,
    y: str | None = None,
    measure: str | None = None,
    *,
    learner: str | None = None,
    at: GridValues = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one learner's mean over two keys of a grid, or every learner's over the only key.

    Darker is worse, on one scale for all learners. A cell with no finished run is blank.

    Args:
        results: What `abm.run`, `abm.sweep` or `abm.load` gave.
        x: The key across; by default the first with several values.
        y: The key up the side; by default the next.
        measure: "regret", "deployed_regret", "objective" or "realised_objective". By default
            deployed regret, or the realised objective where the oracle has no answer.
        learner: Whose means to show. With two keys, by default the best learner's.
        at: The values at which to hold the other keys; by default their first.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        grid = {"agents": [100, 200]}
        results = abm.sweep("pricing", grid, "naive", periods=3, workers=0)
        abm.plots.heatmap(results)
    """
    chosen = choose(results, at)
    measure, keys = chosen.measure(measure), varied(chosen)
    if chosen.scattered:
        raise InputError("These points are scattered, and fill no grid: draw `effects` instead.")
    x = x or next((key for key in keys if key != y), keys[0])
    y = y or next((key for key in keys if key != x), None)
    if x == y:
        raise InputError(f"A heatmap needs two different keys; got '{x}' twice.")
    by = [x] if y is None else [y, x]
    means = intervals(chosen.across(*by), ["learner", *by], measure)["mean"]
    learners = list(means.index.unique("learner"))
    if learner is not None and learner not in learners:
        raise unknown("learner", learner, learners)
    if y is None:
        title, cells = words(measure), means.unstack().reindex([learner] if learner else learners)
    else:
        learner = learner or chosen.best
        title = f"{words(measure)}: {learner}"
        cells = means.loc[learner].unstack().reindex(chosen.values(y)[::-1])
    cells = cells.reindex(columns=chosen.values(x))

    axes, scale = axes_for(ax, PANEL), _scale(means, measure)
    shades = "Blues" if is_loss(measure) else "Blues_r"
    shown = cells.clip(lower=scale.vmin).to_numpy()  # a logarithm has no place for zero
    image = axes.imshow(shown, shades, scale, aspect="auto", interpolation="none")
    if cells.shape[1] <= 7 and cells.shape[0] <= 12:
        for (row, column), value in np.ndenumerate(cells.to_numpy()):
            dark = np.isfinite(value) and sum(image.to_rgba(shown[row, column])[:3]) < 1.6
            ink, size = "white" if dark else INK, 8.5 if cells.shape[1] < 6 else 7
            axes.text(column, row, show(value, 3), ha="center", va="center", color=ink, size=size)
    else:
        bar = axes.figure.colorbar(image, ax=axes, format=FuncFormatter(lambda v, _: show(v)))
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    label_ticks(axes, "x", list(cells.columns))
    label_ticks(axes, "y", list(cells.index))
    axes.set(title=literal(title), xlabel=literal(x), ylabel=literal(y or ""))
    axes.grid(False)
    axes.spines[:].set_visible(False)
    return axes


def varied(chosen: GridPoint) -> list[str]:
    """The grid's keys, those with several values first."""
    if not chosen.grid:
        raise InputError("These results have no grid: this plot is for a sweep.")
    return sorted(chosen.grid, key=lambda key: len(chosen.values(key)) == 1)


def _bars(mean: Array, half: Array, measure: str, runs: pd.DataFrame) -> Array:
    """How far intervals reach down and up. That of a loss above zero stops there, unless the `runs`
    had bounds, by breaking which a learner can beat the oracle."""
    stops = is_loss(measure) and not violation_columns(runs)
    down = np.where(mean >= 0, np.minimum(half, mean), half) if stops else half
    return np.array([down, half])


def _scale(means: pd.Series, measure: str) -> Normalize:
    positive = means[means > 0]
    if is_loss(measure) and positive.max() > 30 * positive.min():
        return LogNorm(max(positive.min(), positive.max() * 1e-6), positive.max())
    return Normalize(means.min(), means.max()) if means.notna().any() else Normalize(0, 1)
