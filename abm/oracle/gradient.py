"""The true gradient, by central differences on a mean field.

Under a capacity, with L(β, s, r) the objective when agents expect s and r is applied,

    gradient = ∂L/∂β + (∂L/∂s + ∂L/∂r) · ds/dβ = model effect + equilibrium effect,

and ds/dβ is what keeps the seats filled, so no cutoff is solved for under a nudged rule.

Derivatives are per unit of each column of `moves`, which is also the difference's step.
"""

from collections.abc import Callable

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.oracle.mean_field import MeanField, Tally

EFFECTS = ("gradient", "model_effect", "equilibrium_effect", "cutoff_gradient")


def effects(field: MeanField, params: Array, moves: Array, cutoff: float, shift: float) -> Array:
    """A row for each of `EFFECTS` at the equilibrium `cutoff`, which is nudged by `shift`. All but
    the model effect are NaN if that frees no seats."""
    model, taken = _changes(field, params, moves, lambda offer: field.tally(offer, [cutoff]))
    up, down = (field.tally(Offer(params), [cutoff + side]) for side in (shift, -shift))
    rise = 2 * shift * taken / (down.accepted - up.accepted or np.nan)
    indirect = rise * (up.objective - down.objective) / (2 * shift)
    return np.array([model + indirect, model, indirect, rise])


def gradient(field: MeanField, params: Array, moves: Array) -> Array:
    """With the steady state found again after each move: dearer, but good across jumps."""
    return _changes(field, params, moves, field.steady_state)[0]


def _changes(
    field: MeanField, params: Array, moves: Array, tally: Callable[[Offer], Tally]
) -> Array:
    """Of the objective, and of the share accepted."""
    policy = field.world.policy

    def at(rule: Array) -> Array:
        return np.array(tally(Offer(policy.feasible.retract(rule)))[:2])

    return np.reshape([at(params + move) - at(params - move) for move in moves.T], (-1, 2)).T / 2
