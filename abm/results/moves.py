"""Who counts as having manipulated, in a report and in the live view.

Under a smooth cost everybody moves a little, so the share who moved at all says nothing.
"""

from typing import Any

import numpy as np

from abm._numerics.arrays import Array

SMALL_MOVE = 0.1
"""In standard deviations of a true feature. A smaller move counts only if it got the agent in."""


def distance(truth: Array, report: Array, is_category: bool = False) -> Array:
    """How far each agent moved a feature. Categories are held as codes in no order, so any change
    of one is a move of 1. A missing value never moves."""
    move = np.abs(report - truth)
    return (move > 0).astype(float) if is_category else np.where(np.isnan(move), 0.0, move)


def unit(truth: Array, is_category: bool = False) -> float:
    """What a `distance` is measured against: the true feature's standard deviation, or for a
    category one change."""
    if is_category:
        return 1.0
    known = truth[~np.isnan(truth)]
    return float(known.std()) if len(known) else 0.0


def mean_move(truth: Array, report: Array, is_category: bool = False) -> float:
    """How much a feature is gamed, in a `unit` that lets features be compared."""
    return float(distance(truth, report, is_category).mean()) / (unit(truth, is_category) or 1)


def least_move(spread: float) -> float:
    """The least move that counts, of a feature whose `unit` is this. It has two digits, so that a
    page can state it exactly."""
    return float(f"{SMALL_MOVE * spread:.2g}")


def changed(move: Array, least: float) -> Array:
    """Whose `move` of a feature counts. If the feature is the same for everybody, any does."""
    return move >= least if least else move > 0


def got_in(agents: Any, tiers: tuple[float, ...]) -> Any:
    """Who got any of the `tiers` but the lowest."""
    return agents["treatment"] > tiers[0]


def gamed_in(agents: Any, tiers: tuple[float, ...]) -> Any:
    """Who got in with an honest score below the lowest cutoff."""
    moved_in = got_in(agents, tiers) & (agents["manipulation"] > 0)
    return moved_in & (agents["honest_score"] < agents["cutoff"])
