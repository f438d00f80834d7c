"""The cells and the size of a report's tables."""

from collections.abc import Collection

import pandas as pd

from abm._io.page import Cell, show
from abm.results.metrics import half_width

ROWS = 1000


def estimate(mean: float, half: float, strong: bool = False) -> Cell:
    """A mean above its interval. Replicates that agree but for rounding get none."""
    varies = half > 1e-9 * abs(mean)
    return Cell(mean, interval(mean - half, mean + half) if varies else "", strong=strong)


def share(mean: float, half: float) -> Cell:
    """The same for a share, which cannot leave the range from 0 to 1."""
    if pd.isna(mean):
        return Cell(mean)
    low, high = f"{100 * max(mean - half, 0):.1f}", f"{100 * min(mean + half, 1):.1f}"
    note = f"{low} to {high}%" if half > 0 and low != high else ""
    return Cell(mean, note, shown=f"{mean:.1%}")


def over_replicates(values: pd.DataFrame, shares: Collection[str] = ()) -> pd.DataFrame:
    """A cell for each column's mean over the last level of the index. Some are `shares`."""
    groups = values.groupby(values.index.names[:-1], sort=False)
    means, halves = groups.mean(), half_width(groups)
    cells = {
        name: list(map(share if name in shares else estimate, means[name], halves[name]))
        for name in values
    }
    return pd.DataFrame(cells, means.index)


def interval(low: float, high: float) -> str:
    """With enough digits to tell its ends apart."""
    digits = next((d for d in range(4, 10) if show(low, d) != show(high, d)), 4)
    return f"{show(low, digits)} to {show(high, digits)}"


def capped(table: pd.DataFrame, caption: str = "") -> tuple[pd.DataFrame, str]:
    """As many rows as a page can bear, and a caption that says so."""
    if len(table) > ROWS:
        caption = f"{caption} These are the first {ROWS:,} of {len(table):,} rows.".strip()
    return table.head(ROWS), caption


def about_intervals(replicates: int) -> str:
    if replicates > 1:
        return "Under each mean is its 95% interval, from the differences between replicates."
    return "One replicate gives no intervals."
