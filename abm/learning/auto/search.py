"""A start at which everybody fares the same, such as a price at which nobody buys, has no slope.

Offers then spread twice as far each period, until some arm clearly fares otherwise.
"""

import numpy as np

from abm.core.arms import ByArm
from abm.core.batch import Batch
from abm.learning.auto.constants import FEWEST
from abm.learning.auto.state import AutoState

FURTHEST = 1000
"""Offers spread up to so many times wider than usual."""


def is_on(state: AutoState, batch: Batch) -> bool:
    """Whether this `batch` belongs to the search."""
    return state["search"] > 1 or ("levels" not in state and not np.ptp(batch.value))


def advance(state: AutoState, batch: Batch) -> None:
    """Spread the offers further, or move to the best arm and end the search."""
    if not batch.offer.directions:
        return
    differing = np.count_nonzero(batch.value != np.median(batch.value))
    if differing < (min(FEWEST, len(batch) / 20) if state["search"] < FURTHEST else 1):
        state["search"] = min(2 * state["search"], FURTHEST)
        return
    table = ByArm.of(batch.draws, [batch.value])
    means = np.where(table.counts > 0, table.differences[:, 0], -np.inf)
    draws = ByArm.draws(batch.offer.directions)[:, [means.argmax()]]
    state["params"] = batch.offer.rules(draws, batch.problem.policy)[:, 0].copy()
    state["search"] = 1.0
