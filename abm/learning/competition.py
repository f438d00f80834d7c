"""What learners and studies share where agents compete, above all Sahoo and Wager's gradient.

Under a capacity, let v be the objective and W the admission, and Γ their slopes in the rule β and
in the cutoff s. Then

    gradient = Γ_v,β − Γ_v,s · Γ_W,β / Γ_W,s:

the effect of β, plus that of the move in the cutoff which keeps the seats just filled. A seat is
worth λ = Γ_v,s / Γ_W,s, and by the delta method the gradient's error is, to first order, that of
the same combination of the slopes of v − λW.
"""

import numpy as np

from abm._numerics.arrays import Array
from abm.core.allocation import Allocation
from abm.core.batch import Batch
from abm.core.clearing import WeightedScores
from abm.core.noise import Gaussian
from abm.errors import RunError

_POPULATIONS = ((0.0, 1.0), (0.0, 1e-6), (-1e9, 1e6), (1e9, 1e6))
"""The mean and standard deviation of made-up scores, far enough apart to straddle any reserve."""


def equilibrium_weights(
    direct: Array, value: Array, seats: Array, cutoff_effect: float
) -> tuple[Array, float]:
    """The matrix that turns the objective's slopes into the gradient, and a seat's worth λ.

    Args:
        direct: That matrix if the cutoff stood still: (parameters, directions). The last direction
            moves the cutoff alone, so its column is zero.
        value: The objective's slope in each direction.
        seats: The admission's slope in each direction.
        cutoff_effect: Γ_W,s, which must be negative: the last of `seats`, or another estimate.
    """
    weights, own = direct.copy(), seats.item(-1)
    weights[:, -1] = direct.dot(seats) / -cutoff_effect  # how far the cutoff must rise
    # The regression's own slope shares its noise with the objective's, so their ratio is steadier.
    return weights, value.item(-1) / (own if own < 0 else cutoff_effect)


def admitted(batch: Batch) -> Array:
    """Under a capacity, 1 for each agent who got in and 0 for the rest, whatever a seat awards."""
    levels = batch.problem.allocation.levels
    assert levels is not None
    return batch.treatment if levels == (0, 1) else (batch.treatment == levels[-1]) * 1.0


def depends_on_ranks_alone(allocation: Allocation) -> bool:
    """Whether shifting or stretching everybody's scores alike changes nobody's level."""
    if allocation.capacity is not None:
        return True
    if not (allocation.competitive and allocation.levels):
        return False

    def treatments(mean: float, sd: float) -> tuple[float, ...]:
        clearing = allocation.cleared(WeightedScores(np.array([mean]), np.ones(1), Gaussian(sd)))
        return tuple(allocation.assign(mean + sd * np.linspace(-4, 4, 200), clearing.statistics))

    try:
        with np.errstate(all="ignore"):
            return len({treatments(mean, sd) for mean, sd in _POPULATIONS}) == 1
    except RunError:  # its statistics overflow, so the scores' size matters
        return False


def needs_capacity(allocation: Allocation, otherwise: str | None = None) -> str | None:
    """The objection of a learner that rests on Sahoo and Wager's theory, or None if that holds.
    It is `otherwise` where nobody competes."""
    if allocation.capacity is not None:
        return None
    if not allocation.competitive:
        return otherwise
    return (
        "where agents compete it needs a capacity, one cutoff that admits a fixed share, and"
        f" {type(allocation).__name__} is not one; use 'flaxman'"
    )


def ignores_competition(allocation: Allocation, under_capacity: str) -> str | None:
    """The objection of a learner that takes each agent alone, or None if nobody competes. It is
    `under_capacity` where there is one."""
    if not allocation.competitive:
        return None
    if allocation.capacity is not None:
        return under_capacity
    return (
        f"under {type(allocation).__name__} an agent's treatment depends on the others' scores,"
        " which it ignores; use 'flaxman'"
    )
