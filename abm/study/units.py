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
from abm.learning.preconditioner import score_unit
from abm.learning.steps import Stepping

TOO_WIDE, NARROWED, TOO_LONG = 0.5, 0.2, 10.0
"""Root mean square changes of scores, in standard deviations of the published rule's: offers
beyond the first are narrowed to the second, and a step beyond the third is refused."""
LOPSIDED = 100
"""An intercept so many times a weight suggests a feature that is large, or far from zero."""


def sizes_are_guessed(learner: Learner, given: dict[str, Any]) -> bool:
    """Whether the perturbations rest neither on reports nor on the settings `given`."""
    return isinstance(learner, Stepping) and "perturbation" not in given


def near_published(
    offer: Offer, policy: Policy, reports: Array | None, given: dict[str, Any]
) -> Offer:
    """`offer`, narrowed if it would move the scores of `reports` too far. With no reports to judge
    by, an offer that looks risky is not perturbed at all, and its wave then supplies them."""
    if offer.spread is None:
        return offer
    if reports is None:
        return Offer(offer.params, cutoff=offer.cutoff) if _looks_risky(offer, policy) else offer
    sized = replace(offer, cutoff_spread=None) if "cutoff_perturbation" in given else offer
    widths = np.sqrt(score_moments(sized, policy, reports).diagonal())
    widths *= np.sqrt(np.square(offer.levels).mean())
    if math.hypot(*widths) <= TOO_WIDE:
        return offer
    each = NARROWED / math.sqrt(offer.directions)
    return narrowed(offer, each / np.maximum(widths, each))


def narrowed(offer: Offer, shares: Array) -> Offer:
    """`offer`, with each direction cut to its one of `shares`."""
    assert offer.spread is not None
    shifts = None if offer.cutoff_spread is None else offer.cutoff_spread * shares
    return replace(offer, spread=offer.spread * shares, cutoff_spread=shifts)


def score_moments(offer: Offer, policy: Policy, reports: Array) -> Array:
    """M such that the draws z move the scores of `reports` by √(zᵀMz) standard deviations."""
    assert offer.spread is not None
    jacobian = policy.jacobian(reports, offer.params)
    changes = policy.feasible.tangent(offer.params, offer.spread).T @ jacobian
    if offer.cutoff_spread is not None:
        changes -= offer.cutoff_spread[:, None]
    spread = score_spread(policy, reports, offer.params)
    return changes @ changes.T / (reports.shape[1] * spread**2)


def distance(policy: Policy, reports: Array, old: Array, new: Array) -> float:
    """The root mean square change in the scores of `reports`, in their standard deviations."""
    change = policy.score(reports, new[:, None]) - policy.score(reports, old[:, None])
    return float(np.sqrt(np.mean(change**2)) / score_spread(policy, reports, old))


def require_modest_step(batch: Batch, new: Array, learner: Learner, given: dict[str, Any]) -> None:
    """Refuse a default step that leaps far beyond the scores that the wave has tried."""
    if not isinstance(learner, Stepping) or "step" in given:
        return
    length = distance(batch.problem.policy, batch.participants.reports, batch.offer.params, new)
    if length > TOO_LONG:
        raise RunError(
            f"the default step would move scores by {length:,.0f} standard deviations, as it does"
            " not suit these features' units. Set `step` under [learner] in study.toml, to about"
            f" {np.max(learner.step) * NARROWED / length:.1g}, and update again."
        )


def score_spread(policy: Policy, reports: Array, params: Array) -> float:
    """The starting rule's counts too, or a weight that passes zero would leave no scale."""
    spread = max(
        score_unit(policy.score(reports, rule[:, None])) for rule in (params, policy.start)
    )
    noise = getattr(policy.noise, "sd", 0.0)
    return math.hypot(spread, noise)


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
