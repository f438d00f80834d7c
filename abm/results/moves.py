"""Who counts as having manipulated, in a report and in the live view.

Under a smooth cost everybody moves a little, so the share who moved at all says nothing.
"""

from typing import Any

from abm._numerics.arrays import Array

SMALL_MOVE = 0.1
"""In standard deviations of a true feature. A smaller move counts only if it got the agent in."""


def least_move(spread: float) -> float:
    """The least move that counts, of a feature with this standard deviation. It has two digits, so
    that a page can state it exactly."""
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
