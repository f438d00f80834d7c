"""Axes along the values of a grid's key, or along names."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from abm._io.page import literal, show
from abm._numerics.arrays import Array
from abm.results.grid_values import numeric


def coordinates(values: list[str]) -> Array:
    """Where each of a key's `values` lies on its axis."""
    return np.array(values, dtype=float) if numeric(values) else np.arange(len(values))


def key_axis(axes: Axes, which: str, values: list[str]) -> None:
    """Give an axis the scale and the ticks that suit a key's `values`."""
    axis, at = getattr(axes, f"{which}axis"), coordinates(values)
    if not numeric(values):
        label_ticks(axes, which, values)
        axes.set(**{f"{which}lim": (-0.5, len(values) - 0.5)})
        return
    if at[0] > 0 and at[-1] >= 30 * at[0] and np.median(at) < at[-1] / 4:
        axes.set(**{f"{which}scale": "log"})
        axis.set_minor_formatter(NullFormatter())
        axis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))
    if len(values) <= 4:
        axis.set_ticks(at, [show(value) for value in at])


def label_ticks(axes: Axes, which: str, labels: list[str]) -> None:
    """At most twelve labels, slanted if they would collide."""
    labels = [show(float(text)) for text in labels] if numeric(labels) else labels
    places = range(0, len(labels), -(-len(labels) // 12))
    # Paths of files differ at their ends.
    ends = [labels[i] if len(labels[i]) <= 16 else "…" + labels[i][-15:] for i in places]
    crowded = which == "x" and max(map(len, ends)) * len(ends) > 34
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    getattr(axes, f"{which}axis").set_ticks(places, [literal(end) for end in ends], **slant)
