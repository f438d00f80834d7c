"""The scores that rules give to real people's reports, and how far a change of rule moves them.

Distances are root mean square changes of the scores, in standard deviations of the scores. So they
do not depend on the features' units.
"""

import math
from dataclasses import replace

import numpy as np

from abm._numerics.arrays import Array
from abm.core.allocation import Allocation
from abm.core.clearing import BatchScores
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.learning.preconditioner import score_unit


def scores_under(policy: Policy, reports: Array, rule: Array) -> Array:
    """A score for each person, even if the `rule` gives one number for all."""
    return np.broadcast_to(policy.score(reports, rule[:, None]), reports.shape[1]).astype(float)


def clear(allocation: Allocation, scores: Array) -> tuple[float, ...]:
    """The public numbers, such as a cutoff, if people with these `scores` were everybody."""
    opted_out = bool(np.isinf(scores).any())
    return tuple(allocation.cleared(BatchScores(scores, 0, opted_out)).public)


def score_spread(policy: Policy, reports: Array, rule: Array) -> float:
    """The standard deviation of the scores, noise included. It is at least the starting rule's, or
    a weight that passes through zero would leave no scale."""
    spread = max(score_unit(scores_under(policy, reports, each)) for each in (rule, policy.start))
    return math.hypot(spread, getattr(policy.noise, "sd", 0.0))


def distance(policy: Policy, reports: Array, old: Array, new: Array) -> float:
    """How far the scores move from the rule `old` to the rule `new`."""
    change = scores_under(policy, reports, new) - scores_under(policy, reports, old)
    return float(np.sqrt(np.mean(change**2)) / score_spread(policy, reports, old))


def score_moments(offer: Offer, policy: Policy, reports: Array) -> Array:
    """M such that the draws z move the scores of `reports` by √(zᵀMz) standard deviations."""
    assert offer.spread is not None
    jacobian = policy.jacobian(reports, offer.params)
    changes = policy.feasible.tangent(offer.params, offer.spread).T @ jacobian
    if offer.cutoff_spread is not None:
        changes -= offer.cutoff_spread[:, None]
    spread = score_spread(policy, reports, offer.params)
    return changes @ changes.T / (reports.shape[1] * spread**2)


def mean_square_moves(offer: Offer, policy: Policy, reports: Array) -> Array:
    """For each direction of `offer`: the squared distance that it moves scores, averaged over the
    draws. The sum is the mean squared distance of a person's rule from the published one."""
    share = 1 / offer.directions if offer.one_at_a_time else 1
    return score_moments(offer, policy, reports).diagonal() * np.square(offer.levels).mean() * share


def narrowed(offer: Offer, shares: Array | float) -> Offer:
    """`offer`, with each direction multiplied by its entry in `shares`."""
    assert offer.spread is not None
    shifts = None if offer.cutoff_spread is None else offer.cutoff_spread * shares
    return replace(offer, spread=offer.spread * shares, cutoff_spread=shifts)
