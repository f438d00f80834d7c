"""Default sizes that are chosen without knowing the features' units, checked against real reports.

The papers' learners perturb and step in the parameters' own units, and `auto` begins with a share
of each parameter. Either can move scores without limit when a feature is an income or a year.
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
from abm.learning.learner import State
from abm.learning.preconditioner import score_unit
from abm.learning.steps import Stepping

TOO_WIDE, NARROWED, TOO_LONG = 0.5, 0.2, 10.0
"""Root mean square changes of scores, in standard deviations of the published rule's: offers
beyond the first are narrowed to the second, and a step beyond the third is refused."""
LOPSIDED = 100
"""An intercept so many times a weight suggests a feature that is large, or far from zero."""


def sizes_are_guessed(learner: Learner, state: State, given: dict[str, Any]) -> bool:
    """Whether the next perturbations rest neither on reports nor on the settings `given`."""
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
    jacobian = policy.jacobian(reports, offer.params)
    changes = policy.feasible.tangent(offer.params, offer.spread).T @ jacobian
    if offer.cutoff_spread is not None and "cutoff_perturbation" not in given:
        changes -= offer.cutoff_spread[:, None]
    widths = np.sqrt((changes**2).mean(axis=1) * np.square(offer.levels).mean())
    widths /= _score_spread(policy, reports, offer.params)
    if math.hypot(*widths) <= TOO_WIDE:
        return offer
    each = NARROWED / math.sqrt(offer.directions)
    shares = each / np.maximum(widths, each)
    shifts = None if offer.cutoff_spread is None else offer.cutoff_spread * shares
    return replace(offer, spread=offer.spread * shares, cutoff_spread=shifts)


def explanation(offer: Offer) -> str:
    """What to tell a user of an `offer` that `near_published` has changed."""
    if offer.directions:
        return "The learner's default perturbations were narrowed, to stay near the rule's scores."
    return (
        "Everybody gets the published rule, since no reports show yet how far it is safe to perturb"
        " it. A baseline, or the features in the roster, would save this wave."
    )


def require_modest_step(batch: Batch, new: Array, learner: Learner, given: dict[str, Any]) -> None:
    """Refuse a default step that leaps far beyond the scores that the wave has tried."""
    if not isinstance(learner, Stepping) or "step" in given:
        return
    policy, reports, old = batch.problem.policy, batch.reports, batch.offer.params
    change = policy.score(reports, new[:, None]) - policy.score(reports, old[:, None])
    length = np.sqrt(np.mean(change**2)) / _score_spread(policy, reports, old)
    if length > TOO_LONG:
        raise RunError(
            f"the default step would move scores by {length:,.0f} standard deviations, as it does"
            " not suit these features' units. Set `step` under [learner] in study.toml, to about"
            f" {np.max(learner.step) * NARROWED / length:.1g}, and update again."
        )


def _score_spread(policy: Policy, reports: Array, params: Array) -> float:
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
