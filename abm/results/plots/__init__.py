"""Figures of results. Each takes `Results`, draws on `ax` or on new axes, and returns those.

In a sweep, `at={"key": value}` picks the point of the grid; a key left out takes its first value.
"""

from abm.results.plots.agents import admitted, distribution, features, scores
from abm.results.plots.frontiers import frontier
from abm.results.plots.paths import convergence, cutoff, parameter, path, regret
from abm.results.plots.summaries import comparison, effects, heatmap, sensitivity

__all__ = [
    "admitted",
    "comparison",
    "convergence",
    "cutoff",
    "distribution",
    "effects",
    "features",
    "frontier",
    "heatmap",
    "parameter",
    "path",
    "regret",
    "scores",
    "sensitivity",
]
