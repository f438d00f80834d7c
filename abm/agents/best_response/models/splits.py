"""Where an ensemble's splits lie on one feature, in the feature's own units and to the last bit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.best_response.models.ensemble import Ensemble
from abm.agents.best_response.models.inputs import inputs_along, transform_of
from abm.core.fitted import Fitted

BATCH = 4096
"""While few splits are left to locate, each is tried at more points, up to about so many in all."""


class Splits(NamedTuple):
    """The splits cut a feature into cells. Cell c runs from `edges[c − 1]` to just below
    `edges[c]`."""

    edges: Array
    nodes: Array
    """The nodes that split on the feature."""
    places: Array
    """Each one's place in `edges`."""
    falling: Array
    """Whether it sends low values of the feature to the right."""


def locate_splits(
    policy: Fitted, ensemble: Ensemble, reports: Array, feature: int
) -> Splits | None:
    """None if the pipeline mixes the `feature` with others. `reports` are some that it takes."""
    tried = transform_of(policy, reports, feature)
    if tried is None:
        return None
    table, found = ensemble.nodes, [(np.empty(0), np.empty(0, int), np.empty(0, bool))]
    for column, inputs in zip(tried.columns, tried.inputs.T, strict=True):
        nodes = np.flatnonzero((table["left"] >= 0) & (table["column"] == column))
        if (table["category_set"][nodes] >= 0).any():
            return None
        rounded, thresholds = inputs.astype(ensemble.precision), table["threshold"][nodes]
        nodes = nodes[(rounded.min() <= thresholds) & (thresholds < rounded.max())]
        thresholds, own = np.unique(table["threshold"][nodes], return_inverse=True)

        def transform(values: Array, column: int = column) -> Array:
            return inputs_along(policy, reports[:, 0], feature, values)[:, column]

        edges = _first_beyond(transform, thresholds, tried.values, inputs, ensemble.precision)
        found.append((edges[own], nodes, np.full(len(nodes), inputs[0] > inputs[-1])))
    edges, nodes, falling = map(np.concatenate, zip(*found, strict=True))
    edges, places = np.unique(edges, return_inverse=True)
    return Splits(edges, nodes, places, falling)


def _first_beyond(
    transform: Callable[[Array], Array],
    thresholds: Array,
    values: Array,
    inputs: Array,
    precision: type,
) -> Array:
    """For each threshold, the least value of the feature that it sends the other way than the very
    lowest. `inputs` are what `transform` makes of some rising `values`."""
    falling, rounded = bool(inputs[0] > inputs[-1]), inputs.astype(precision).astype(float)
    if falling:
        after = np.searchsorted(-rounded, -thresholds, side="left")
    else:
        after = np.searchsorted(rounded, thresholds, side="right")
    low, high = _ranks(values[after - 1]), _ranks(values[after])

    # If the transform is linear, the first two tries leave only a few floats between them.
    kept: Array = thresholds.astype(precision)
    kept = np.where(kept > thresholds, np.nextafter(kept, precision(-np.inf)), kept)
    turn = (kept.astype(float) + np.nextafter(kept, precision(np.inf))) / 2
    slope = (inputs[after] - inputs[after - 1]) / (values[after] - values[after - 1])
    guess = values[after - 1] + (turn - inputs[after - 1]) / slope
    tries = _ranks(guess)[:, None] + np.array([-64, 64])

    rows = np.arange(len(thresholds))
    while len(rows):
        tries = tries.clip(low[rows, None], high[rows, None])
        found: Array = transform(_floats(tries.ravel())).astype(precision)
        beyond = (found.reshape(tries.shape) > thresholds[rows, None]) != falling
        low[rows] = np.where(beyond, low[rows, None], tries).max(axis=1)
        high[rows] = np.where(beyond, tries, high[rows, None]).min(axis=1)
        rows = rows[high[rows] - low[rows] > 1]
        count = min(max(BATCH // max(len(rows), 1), 1), 255)
        stride = np.maximum((high[rows] - low[rows]) // (count + 1), 1)
        tries = low[rows, None] + stride[:, None] * np.arange(1, count + 1)
    return _floats(high)


def _ranks(values: Array) -> Array:
    """Whole numbers in the order of the floats, which differ by one for neighbouring floats."""
    return np.where(values < 0, -1, 1) * np.abs(values).view(np.int64)


def _floats(ranks: Array) -> Array:
    return np.where(ranks < 0, -1, 1) * np.abs(ranks).view(np.float64)
