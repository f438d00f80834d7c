"""The agents that a report's explorer holds: as many as keep the page small."""

from typing import Any

import numpy as np
import pandas as pd

from abm._io.page import without_folders
from abm.results.plots.choice import GridPoint, has
from abm.results.records import KEYS

VALUES = 250_000
"""About how many numbers the page may hold, at some seven bytes each."""
POINTS, FEWEST, MOST = 8, 20, 300
"""The most points of a grid, and the fewest and most agents of a period."""


def explorer_data(chosen: GridPoint) -> dict[str, Any]:
    """A view for each point, learner and stored period, from the first replicate."""
    example = chosen.agents(chosen.best)
    row_cost = len(chosen.learners) * len(chosen.stored) * example.shape[1]
    points = _points(chosen, int(np.clip(VALUES // (100 * row_cost), 1, POINTS)))
    rows = int(np.clip(VALUES // (len(points) * row_cost), FEWEST, MOST))
    views = []
    for point in points:
        for learner in point.learners:
            run = point.runs[point.runs["learner"] == learner].iloc[0]
            about = {"replicate": int(run["replicate"]), "returning": bool(run["returning"])}
            sizes = point.results.read("periods", run=run["run"], period=point.stored)["agents"]
            for period, size in zip(point.stored, sizes.to_pylist(), strict=True):
                agents = point.agents(learner, period).head(rows)
                kept = [c for c in agents if c not in (*KEYS, "period") and has(agents, c)]
                where = {"point": point.name, "learner": learner, "period": period}
                sample = about | {"size": len(agents), "of": size}
                sample |= {"tiers": [_short(tier) for tier in point.tiers(agents)]}
                views.append(where | sample | {"columns": {c: _packed(agents[c]) for c in kept}})
    return {"learner": chosen.best, "views": views}


def _points(chosen: GridPoint, most: int) -> list[GridPoint]:
    """The chosen point, and others spread over the grid."""
    if not chosen.grid:
        return [chosen]
    others = [p for p in chosen.labels.drop_duplicates().to_dict("records") if p != chosen.point]
    places = np.linspace(len(others) - 1, 0, min(len(others), most - 1)).round().astype(int)
    return [chosen, *(GridPoint(chosen.results, others[place]) for place in sorted(places))]


def _packed(column: pd.Series) -> Any:
    """A list for JSON, or one value if everybody has the same."""
    if column.dtype == float:  # rounding error would show as 1e-16 where zero is meant
        column = column.mask(column.abs() < 1e-12 * column.abs().median(), 0.0)
    values = [_short(value) for value in column.tolist()]
    return values[0] if len(set(values)) == 1 else values


def _short(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.6g}") if np.isfinite(value) else None
    return value if isinstance(value, int | None) else without_folders(str(value))
