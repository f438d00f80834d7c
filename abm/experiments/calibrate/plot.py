"""The plot of a calibration's fit."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from abm._io.files import atomically, require_new_image
from abm._io.page import COLOURS, FAINT, INK, PANEL, legend, literal, styled
from abm.results.plots.drawing import colours

ACROSS, LARGEST = 3, 12
"""The panels in a row, and how many of the largest gaps are drawn."""


@styled()
def plot_fit(
    distributions: pd.DataFrame, moments: pd.DataFrame, test: Mapping[str, Any], path: Path | None
) -> Figure:
    """A panel for each column's distribution, and one for the moments' largest gaps."""
    columns = list(distributions.groupby("column", sort=False))
    down = math.ceil(len(columns) / ACROSS)
    size = ACROSS * PANEL[0], (down + 1.2) * PANEL[1]
    if path is None:
        from matplotlib import pyplot as plt  # slow to import

        figure = plt.figure(figsize=size)
    else:
        require_new_image(path)
        figure = Figure(figsize=size)
    above, below = figure.subfigures(2, height_ratios=[down, 1.2], squeeze=False).flat
    across, palette = math.ceil(len(columns) / down), colours(distributions["rules"])
    for place, (name, bins) in enumerate(columns):
        _distribution(above.add_subplot(down, across, place + 1), str(name), bins, palette)
    entries = {"data": Line2D([], [], color=INK, marker="o", ms=3, ls="")}
    entries |= {"model": Line2D([], [], color=INK)}
    entries |= {name: Line2D([], [], color=colour, lw=5) for name, colour in palette.items()}
    legend(above, entries, loc="outside upper center", ncols=len(entries))
    _gaps(below.add_subplot(), moments, test)
    if path is not None:
        with atomically(path) as draft:
            figure.savefig(draft, format=path.suffix[1:].lower(), dpi=110)
    return figure


def _distribution(axes: Axes, name: str, bins: pd.DataFrame, palette: Mapping[str, str]) -> None:
    for rules, own in bins.groupby("rules", sort=False):
        edges, colour = [*own["from"], own["to"].iloc[-1]], palette[str(rules)]
        axes.stairs(own["model"], edges, color=colour, lw=1.2)
        axes.plot((own["from"] + own["to"]) / 2, own["data"], "o", color=colour, ms=3)
    axes.set(title=literal(name), ylabel="share of people")


def _gaps(axes: Axes, moments: pd.DataFrame, test: Mapping[str, Any]) -> None:
    worst = moments.loc[moments["z"].abs().nlargest(LARGEST).index[::-1]]
    labels = [
        literal(f"{row.moment}, by {row.response_to}" if row.response_to else row.moment, 60)
        for row in worst.itertuples()
    ]
    axes.axvspan(-2, 2, color=FAINT, zorder=0)
    axes.barh(np.arange(len(worst)), worst["z"], 0.6, color=COLOURS[0], tick_label=labels)
    verdict = "" if np.isnan(test["p_value"]) else f" (test of fit: p = {test['p_value']:.2g})"
    axes.set(
        title=f"The largest gaps among {len(moments)} moments{verdict}",
        xlabel="data less model, in standard errors; by chance one in twenty lies outside the band",
    )
