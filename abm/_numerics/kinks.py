"""Finding where a function of one variable changes its slope abruptly."""

from collections.abc import Callable

import numpy as np

from abm._numerics.arrays import Array

HALVINGS = 8
"""A stretch is halved so many times before each of two looks at it."""
ROUNDING = 1e-13


@np.errstate(all="ignore")
def find_kinks(function: Callable[[Array], Array], grid: Array) -> Array:
    """The kinks of a continuous `function`, in order. Of several within two steps of the rising
    `grid`, only one may be found.

    Each stretch is halved towards its largest second difference. The change of slope which that
    shows fades with the stretch where the function is smooth, stays at a kink, and grows at a jump.
    """
    centre, step = (grid[2:] + grid[:-2]) / 2, (grid[2:] - grid[:-2]) / 2
    offsets, stretches, turns = np.arange(-2, 3)[:, None], np.arange(len(centre)), []
    for halving in range(1, 2 * HALVINGS + 1):
        step = step / 2
        points = centre + offsets * step
        values = function(points.ravel()).reshape(points.shape)
        bends = np.abs(np.diff(values, 2, axis=0))
        centre = points[1 + np.nan_to_num(bends).argmax(axis=0), stretches]
        if halving % HALVINGS == 0:
            turns.append(bends.sum(axis=0) / step)
    slope = np.abs(np.diff(values, axis=0)).max(axis=0) / step
    noise = ROUNDING * (np.abs(values).max(axis=0) + slope * np.abs(centre))
    lasts = (turns[1] > turns[0] / 4) & (turns[1] < turns[0] * 2**HALVINGS / 4)
    found = lasts & (bends.sum(axis=0) > np.fmax(noise, np.finfo(float).tiny / ROUNDING))
    centre, step = centre[found], step[found]

    # Between straight pieces, the second differences have their centre of mass just at the kink.
    points = centre + offsets * step
    bends = np.abs(np.diff(function(points.ravel()).reshape(points.shape), 2, axis=0))
    kinks = centre + step * (bends[2] - bends[0]) / bends.sum(axis=0)
    order = np.argsort(kinks)
    return kinks[order][np.diff(kinks[order], prepend=-np.inf) > 8 * step[order]]
