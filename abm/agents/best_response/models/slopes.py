"""Finishing a search against a model that has slopes. Each step calls the model twice."""

import itertools
from collections.abc import Callable

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.sums import dot
from abm.agents.best_response.closed_forms import Rates, cheapest
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.space import Incumbents

STEPS = 14
NUDGE = 3e-6
"""For differences, as a share of a feature's range."""
_STRIDES = np.array([1, 2, 4, 0.6, 0.3, 0.1, 0.03, 0.01])[:, None]
_BLENDS, _BEYOND = np.reshape(
    list(itertools.product([1, 0.5, 0.2, 0.05], [1e-10, 1e-6, 1e-3, 0.02])), (-1, 2, 1)
).swapaxes(0, 1)
"""Shares of the way to a tangent plane's cheapest point, and how much further out to try there."""


def along_boundary(best: Incumbents, cutoff: Array) -> None:
    """Aim again and again at the cheapest point of the `cutoff`'s tangent plane."""
    space = best.space
    if space.decision.agents.defines("utility"):
        return
    rows, axes = np.flatnonzero(_has_slope(best)), np.eye(len(space.features))
    for _ in range(STEPS):
        if not len(rows) or (rates := Rates.of(some := space.decision[rows])) is None:
            return
        here, nudge, scores = _around(best, rows, np.hstack([axes, -axes]), Decision.score)
        slopes = np.zeros(some.start.shape)
        rise = scores[1 : 1 + len(axes)] - scores[1 + len(axes) :]
        slopes[space.features] = np.nan_to_num(rise / (2 * nudge))
        gain = cutoff[rows] - scores[0] + dot(slopes[space.features], here)
        aim = np.nan_to_num(cheapest(some, rates, slopes, gain) - some.start)[space.features]
        tries = (here[:, None] + _BLENDS * (aim - here)[:, None]) * (1 + _BEYOND)
        sloping = slopes.any(axis=0)
        rows = rows[sloping]
        rows = rows[best.attempt(rows, space.shares(rows, tries[..., sloping]))]


def newton_ascent(best: Incumbents) -> Array:
    """Newton's method on the utility. Returns who has a slope to follow."""
    space, sloping = best.space, _has_slope(best)
    rows, axes = np.flatnonzero(sloping), np.eye(len(space.features))
    pairs = np.triu_indices(len(axes), 1)
    stencil = np.hstack([axes, -axes, axes[:, pairs[0]] + axes[:, pairs[1]]])
    for _ in range(STEPS):
        if not len(rows):
            break
        here, nudge, heights = _around(best, rows, stencil, Decision.utility)
        up, down, both = np.split(heights[1:] - heights[0], [len(axes), 2 * len(axes)])
        curvature = np.zeros((len(axes), len(axes), len(rows)))
        curvature[pairs] = curvature[pairs[::-1]] = both - up[pairs[0]] - up[pairs[1]]
        curvature[np.diag_indices(len(axes))] = up + down
        # A feature stays where it is at a bound, or at the truth if any move of it loses.
        held = (np.maximum(up, down) <= 0) & ((here == 0) | (up == 0) | (down == 0))
        held |= ~np.isfinite(up + down)
        curvature = np.where(held | held[:, None], 0, np.nan_to_num(curvature, posinf=0, neginf=0))
        eigenvalues, eigenvectors = np.linalg.eigh(curvature.transpose(2, 0, 1))
        sizes = np.abs(eigenvalues)  # so that the step leads uphill even at a saddle
        sizes = np.maximum(sizes, 1e-9 * sizes.max(axis=1, keepdims=True) + 1e-300)
        slope = np.where(held, 0, (up - down) / 2).T[:, :, None]
        along_each = (eigenvectors * slope).sum(axis=1) / sizes
        step = (eigenvectors * along_each[:, None]).sum(axis=2).T * ~held
        tries = here[:, None] + _STRIDES * (nudge * step)[:, None]
        # Near the top, heights differ by no more than rounding, and the whole step is right.
        close = np.abs(step).max(axis=0) < 1
        best.attempt(rows[close], space.shares(rows[close], tries[:, :1, close]), slack=1e-12)
        rows = rows[~close]
        rows = rows[best.attempt(rows, space.shares(rows, tries[..., ~close]))]
    return sloping


def _has_slope(best: Incumbents) -> Array:
    """Whose score changes in both halves of a small step, which a tree's split does not do."""
    axes = np.eye(len(best.space.features))
    stencil = np.hstack([axes / 2, -axes / 2, axes, -axes])
    scores = _around(best, best.everyone, stencil, Decision.score)[2]
    halfway, whole = np.split(scores[1:], 2)
    return ((halfway != scores[0]) & (halfway != whole)).any(axis=0)


def _around(
    best: Incumbents, rows: Array, stencil: Array, function: Callable[[Decision, Array], Array]
) -> tuple[Array, Array, Array]:
    """The best moves of `rows`, a small step in each feature, and `function` at the best report and
    at each column of `stencil`, in such steps from it."""
    space = best.space
    here = space.moves(rows, best.shares[:, rows])
    nudge = NUDGE * (space.up + space.down)[:, rows]
    offsets = np.hstack([np.zeros((len(stencil), 1)), stencil])[:, :, None]
    moves = (here[:, None] + offsets * nudge[:, None]).reshape(len(stencil), -1)
    owner = np.tile(rows, offsets.shape[1])
    values = function(space.decision[owner], space.reports(owner, moves))
    return here, nudge, values.reshape(-1, len(rows))
