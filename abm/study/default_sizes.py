"""Default sizes that are chosen without knowing the features' units, checked against real reports.

The papers' learners perturb and step in the parameters' own units, which can move scores without
limit when a feature is an income or a year.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch
from abm.core.offer import Offer
from abm.core.policy import Linear, Policy
from abm.errors import RunError
from abm.learning import Learner
from abm.learning.steps import Stepping
from abm.study.scores import distance, mean_square_moves, narrowed

TOO_WIDE = 0.5
"""Default offers that move scores by more standard deviations than this are narrowed."""
NARROWED = 0.2
"""How far they move scores afterwards."""
TOO_LONG = 10.0
"""A default step that moves scores by more standard deviations than this is refused."""
LOPSIDED = 100
"""An intercept so many times a weight suggests a feature that is large, or far from zero."""


def sizes_are_guessed(learner: Learner, options: dict[str, Any]) -> bool:
    """Whether the perturbations rest neither on reports nor on the settings `options`."""
    return isinstance(learner, Stepping) and "perturbation" not in options


def near_published(
    offer: Offer, policy: Policy, reports: Array | None, options: dict[str, Any]
) -> Offer:
    """`offer`, narrowed if it would move the scores of `reports` too far. With no reports to judge
    by, an offer that looks risky is not perturbed at all, and its wave then supplies them."""
    if offer.spread is None:
        return offer
    if reports is None:
        return Offer(offer.params, cutoff=offer.cutoff) if _looks_risky(offer, policy) else offer
    sized = replace(offer, cutoff_spread=None) if "cutoff_perturbation" in options else offer
    widths = np.sqrt(mean_square_moves(sized, policy, reports))
    if math.hypot(*widths) <= TOO_WIDE:
        return offer
    each = NARROWED / math.sqrt(offer.directions)
    return narrowed(offer, each / np.maximum(widths, each))


def require_modest_step(
    batch: Batch, new: Array, learner: Learner, options: dict[str, Any]
) -> None:
    """Refuse a default step that leaps far beyond the scores that the wave has tried."""
    if not isinstance(learner, Stepping) or "step" in options:
        return
    length = distance(batch.problem.policy, batch.participants.reports, batch.offer.params, new)
    if length > TOO_LONG:
        raise RunError(
            f"the default step would move scores by {length:,.0f} standard deviations, as it does"
            " not suit these features' units. Set `step` under [learner] in study.toml, to about"
            f" {np.max(learner.step) * NARROWED / length:.1g}, and update again."
        )


def _looks_risky(offer: Offer, policy: Policy) -> bool:
    """Whether the rule itself suggests that its features are not of about unit size."""
    assert offer.spread is not None
    first = int(isinstance(policy, Linear) and policy.has_intercept)
    weights, reach = np.abs(offer.params[first:]), np.abs(offer.spread[first:]).sum(axis=1)
    # A zero on the sphere, or within bounds, has a scale all the same.
    bounded = policy.feasible.is_curved | np.isfinite(policy.feasible.width)[first:]
    swamped = (reach > weights) & ((weights > 0) | ~bounded)
    lopsided = (weights > 0) & (first * abs(offer.params[0]) > LOPSIDED * weights)
    return bool((swamped | lopsided).any())
