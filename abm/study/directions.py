"""The directions in which a wave's offers varied, and keeping the rule's move within them."""

from dataclasses import replace

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.least_squares import LeastSquares
from abm.core.batch import Batch
from abm.core.offer import Offer
from abm.errors import InputError
from abm.learning import Auto, Equilibrium, Learner
from abm.learning.competition import depends_on_ranks_alone
from abm.learning.steps import Stepping

CORRELATED = 0.1
"""A correlation between draws that matters, if it is also beyond `CHANCE` standard errors."""
CHANCE = 5
ALL_ALIKE = "Everybody was offered the same rule, so there is no gradient to find."


def merged(offer: Offer, draws: Array) -> tuple[Offer, Array]:
    """The same offers, with draws that always go together as one direction, and without draws
    that are always zero. Two arms are one direction, however many parameters they differ in."""
    kept: list[int] = []
    weights = np.zeros((len(draws), len(draws)))
    for j, row in enumerate(draws):
        twins = [(k, s) for k in kept for s in (1, -1) if np.array_equal(row, s * draws[k])]
        if twins:
            weights[j, twins[0][0]] = twins[0][1]
        elif row.any():
            weights[j, j] = 1
            kept.append(j)
    if offer.spread is None or len(kept) == len(draws):
        return offer, draws
    if not kept:
        raise InputError(ALL_ALIKE)
    weights = weights[:, kept]
    shifts = None if offer.cutoff_spread is None else offer.cutoff_spread @ weights
    return replace(offer, spread=offer.spread @ weights, cutoff_spread=shifts), draws[kept]


def reads_any_arms(learner: Learner) -> bool:
    """Whether `learner` can learn from any few rules, whoever chose them."""
    return isinstance(learner, Auto)


def independent(draws: Array) -> bool:
    """Whether the effect of each direction can be estimated on its own."""
    if len(draws) < 2:
        return True
    worst = np.abs(np.triu(np.corrcoef(draws), 1)).max()
    return bool(worst <= max(CORRELATED, CHANCE / draws.shape[1] ** 0.5))


def inseparable(draws: Array, source: str) -> str | None:
    """The refusal of answers in which the effect of one direction cannot be told from another's."""
    if len(draws) and (rank := LeastSquares(draws).rank) < len(draws):
        return (
            f"{source}: the offers differ in {len(draws)} ways, but these answers can tell only"
            f" {rank} of them apart, so the wave was not applied. Give answers from every arm; or"
            " vary each parameter independently, or exactly in step with another."
        )
    return None


def require_readable(
    offer: Offer, draws: Array, competing: bool, learner: Learner, source: str
) -> None:
    """Refuse imported offers that `learner` would misread. The papers' learners move each
    parameter by one direction's slope. Under a capacity, `auto` and `equilibrium` need a direction
    that moves the cutoff alone, and `equilibrium` takes the last for it."""
    if offer.spread is None:
        return
    shifts = offer.cutoff_spread
    alone = [False] if shifts is None else (shifts != 0) & ~offer.spread.any(axis=0)
    cutoff_alone = any(alone) if reads_any_arms(learner) else alone[-1]
    if competing and not cutoff_alone and isinstance(learner, Auto | Equilibrium):
        raise InputError(
            f"{source}: under a capacity the gradient needs offers in which the cutoff varies"
            " independently of the rule. Give its shifts as cutoff_shift or sign_cutoff."
        )
    if isinstance(learner, Equilibrium) and not independent(draws):
        raise InputError(
            f"{source}: two perturbations are correlated, and this learner would credit one with"
            " the other's effect. Randomise them independently."
        )
    if isinstance(learner, Stepping) and ((offer.spread != 0).sum(axis=1) > 1).any():
        raise InputError(
            f"{source}: several arms change the same parameter, which this learner cannot read."
            " Use 'auto'."
        )


def varied(batch: Batch, learner: Learner, old: Array) -> Array | None:
    """Columns that span the moves from the rule `old` which the wave supports, the offer's own
    directions first; None if it supports them all."""
    policy, offer = batch.problem.policy, batch.offer
    assert offer.spread is not None
    # A move that the feasible set undoes, such as rescaling a rule on the sphere, needs no support.
    span = np.column_stack([offer.spread, policy.feasible.normals(offer.params)])
    if not np.allclose(offer.params, old, rtol=1e-9, atol=0):  # the champion is another rule
        span = np.column_stack([span, offer.params - old])
    if getattr(learner, "refit_intercept", False):  # which needs no experiment
        span = np.column_stack([span, np.eye(policy.size)[0]])
    sizes = np.abs(span).max(axis=1, keepdims=True)  # so that units do not decide the rank
    rank = np.linalg.matrix_rank(span / np.where(sizes > 0, sizes, 1))
    return None if rank >= policy.feasible.free.sum() else span


def restricted(batch: Batch, span: Array, old: Array, new: Array) -> Array:
    """`new`, if the move from `old` lies in `span`. Otherwise the move along `span` that changes
    this batch's scores most alike, cut short at the farthest offer and at any bound."""
    policy, move = batch.problem.policy, new - old
    along = span @ np.linalg.lstsq(span, move)[0]
    if np.allclose(along, move, rtol=1e-9, atol=1e-15 * np.abs(old)):
        return new
    jacobian = policy.jacobian(batch.reports, old)
    # Where only ranks matter, a change in everybody's score alike is left to an intercept.
    ranks = depends_on_ranks_alone(batch.problem.allocation)
    steps = LeastSquares(span.T @ jacobian, intercept=ranks).slopes(move @ jacobian)
    move = span @ steps / np.abs(steps[: batch.offer.directions]).max(initial=1.0)
    # Clipping would leave the span, so the move ends where it first meets a bound.
    return policy.project(old + policy.feasible.until_wall(old, move))
