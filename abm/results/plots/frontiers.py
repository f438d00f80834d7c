"""The frontier between the objective and a bound."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from abm._io.files import atomically
from abm._io.page import COLOURS, literal, panel, styled
from abm.results.plots.drawing import axes_for, note


@styled()
def frontier(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the best objective against a bound, with the oracle's 95% intervals.

    Args:
        table: What `abm.frontier` gave.
        ax: The axes to draw on; by default those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        abm.plots.frontier(abm.frontier("fair_threshold", "gap", high=[0.1, 0.3]))
    """
    axes, table = axes_for(ax), table.sort_values("bound")
    errors = 1.96 * table["objective_se"]
    axes.errorbar(table["bound"], table["objective"], errors, fmt="o-", color=COLOURS[0], ms=4)
    side = "at least" if table["end"].iloc[0] == "low" else "at most"
    axes.set(title="Best objective", xlabel=f"{literal(table['statistic'].iloc[0])}, {side}")
    if lacking := table["objective"].isna().sum():
        note(axes, f"no rule meets {lacking} of the bounds")
    return axes


@styled()
def save_frontier(table: pd.DataFrame, path: Path) -> None:
    axes = frontier(table, ax=panel((5.5, 3.5)))
    with atomically(path) as draft:
        axes.get_figure(root=True).savefig(draft, format=path.suffix[1:].lower(), dpi=130)  # type: ignore[union-attr]
