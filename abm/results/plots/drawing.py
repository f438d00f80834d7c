"""What the plots share: axes, colours, scales and titles."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from abm._io.page import COLOURS, INK, MUTED, PANEL, literal, show
from abm._numerics.arrays import Array


def axes_for(given: Axes | None, size: tuple[float, float] = PANEL) -> Axes:
    """`given`, or new axes that pyplot shows, as a notebook or `plt.show()` expects."""
    if given is not None:
        return given
    from matplotlib import pyplot as plt  # slow to import, and `abm run` has no need of it

    return plt.figure(figsize=(1.6 * size[0], 1.25 * size[1])).subplots()


def legend_place(given: Axes | None) -> dict[str, Any]:
    """Beside new axes, clear of the lines; inside the user's, where there may be no room beside."""
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    return beside if given is None else {"fontsize": "small"}


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name, in order of first appearance. The oracle is always black."""
    supply = cycle(COLOURS)
    return {name: INK if name == "oracle" else next(supply) for name in pd.Series(names).unique()}


def line_style(learner: str, palette: dict[str, str]) -> dict[str, Any]:
    oracle = {"linestyle": (0, (4, 2)), "linewidth": 1.1, "zorder": 3}
    return {"color": palette[learner]} | (oracle if learner == "oracle" else {})


def group_colours(agents: pd.DataFrame) -> dict[str, str]:
    """From the palette's far end, so that a group is not mistaken for a learner."""
    supply = cycle(COLOURS[7:] + COLOURS[:7])
    return dict(zip(sorted(agents["group"].unique()), supply, strict=False))


def words(column: str) -> str:
    """A column's name as a title."""
    text = column[:1] + column[1:].replace("_", " ")
    return text[:1].upper() + text[1:]


def note(axes: Axes, text: str, below: bool = False) -> None:
    """A remark in the top right corner, or in the one `below` it."""
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1.5}
    place: dict[str, Any] = {"transform": axes.transAxes, "ha": "right", "va": "top"}
    place |= {"x": 0.99, "y": 0.98} | ({"y": 0.02, "va": "bottom"} if below else {})
    axes.text(s=literal(text, 50), color=MUTED, size="small", bbox=box, **place)


def logarithmic(axes: Axes, which: str, series: Sequence[Array]) -> None:
    """For regrets, which differ by orders of magnitude: logarithmic, but linear near the oracle's
    zero. Values of one order of magnitude keep a linear axis."""
    sizes = [values[values > 0] for values in series if (values > 0).any()]
    if not sizes:
        return
    top = max(values.max() for values in sizes)
    least = max(min(np.quantile(values, 0.25) for values in sizes), top * 1e-6)
    if top > 20 * least:
        axis = getattr(axes, f"{which}axis")
        linear = 10 ** np.floor(np.log10(least))
        getattr(axes, f"set_{which}scale")("symlog", linthresh=linear, linscale=0.7)
        axis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))
        axis.set_minor_locator(NullLocator())
        axis.set_label_text("log scale")
        axes.autoscale_view()
