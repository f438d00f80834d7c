"""Guard-rails on a wave's offers, whichever learner made them, tried on real people's reports."""

from dataclasses import replace

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.core.policy import Linear, Policy
from abm.errors import InputError
from abm.learning import Auto
from abm.study import arms, default_sizes
from abm.study.answers import Answers, whole_reports
from abm.study.headroom import with_headroom
from abm.study.scores import (
    distance,
    narrowed,
    score_moments,
    score_spread,
)
from abm.study.session import Session

CLEAR = 0.1
"""A weight clearly has a sign if its feature moves scores by this many standard deviations."""
REACH = 0.8
"""An arm that would reverse such a weight changes it by this share instead."""

_NO_REPORTS = (
    "Everybody gets the published rule, since no reports show yet how far it is safe to perturb it."
    " A baseline, or the features in the roster, would save this wave. Give its reports to `abm"
    " study update` before the next one, even if their outcomes are not known."
)
_NEAR_LIMIT = (
    "The published rule was moved away from a constraint's limit, to leave room for the first"
    " experiment's arms."
)


def guarded(offer: Offer, session: Session, latest: Answers | None) -> tuple[Offer, str]:
    """`offer` within the study's guard-rails, and what had to be changed. The rules are tried
    on the reports of the `latest` people."""
    design, policy, published = session.design, session.policy, session.published()
    reports = whole_reports(latest)
    settings, learner, notes = design.settings, design.learner, []

    def change(new: Offer, note: str) -> Offer:
        """`new`, with the `note` kept if it differs from the offer so far."""
        if new is not offer:
            notes.append(note if new.directions or not offer.directions else _NO_REPORTS)
        return new

    if isinstance(learner, Auto) and reports is None and not offer.directions:
        return offer, _NO_REPORTS
    if default_sizes.sizes_are_guessed(learner, settings.learner):
        offer = change(
            default_sizes.near_published(offer, policy, reports, settings.learner),
            "The learner's default perturbations were narrowed, to stay near the rule's scores.",
        )
    if latest:
        offer = change(_with_rule(offer, with_headroom(offer, session, latest)), _NEAR_LIMIT)
    kept = "A weight was kept from changing its sign, which keep_signs = false would allow."
    # Other learners step as they were told to, and `auto` may take over a rule from one of them.
    if design.keeps_signs and isinstance(learner, Auto) and (offer.params != session.rule()).any():
        offer = change(
            _with_rule(offer, rule_keeping_signs(policy, reports, published, offer.params)), kept
        )
    if settings.max_step and reports is not None:
        rule = within_step(policy, reports, published, offer.params, settings.max_step)
        offer = change(_with_rule(offer, rule), "The rule's step was shortened to max_step.")
    if design.keeps_signs:
        offer = change(_arms_keeping_signs(offer, policy, reports), kept)
    if settings.max_offer:
        offer = change(
            _within_width(offer, policy, reports, settings.max_offer),
            "The offers were narrowed to max_offer.",
        )
    if (allowed := design.guard_rails.get("arms")) and arms.count(offer) > allowed:
        raise InputError(
            f"'{settings.learner['name']}' makes {arms.count(offer):,} distinct rules, and arms ="
            f" {settings.arms} leaves it {allowed}. Use 'auto', which takes the directions in turn."
        )
    return offer, " ".join(dict.fromkeys(notes))


def within_step(policy: Policy, reports: Array, old: Array, new: Array, most: float) -> Array:
    """`new`, or the rule on the way to it that moves scores by the `most` that is allowed."""
    # One pass is exact for a linear rule that is not kept on the sphere.
    for _ in range(20):
        length = distance(policy, reports, old, new)
        if length <= most * (1 + 1e-9):
            break
        new = policy.project(old + (new - old) * most / length)
    return new


def _with_rule(offer: Offer, rule: Array) -> Offer:
    return offer if rule is offer.params else replace(offer, params=rule)


def _has_clear_sign(policy: Policy, reports: Array | None, rule: Array) -> Array:
    """Which parameters are weights with a clear sign, that their bounds would let change. A weight
    that was clear in the start stays so, however small it has become."""
    if not isinstance(policy, Linear):
        return np.zeros(policy.size, bool)
    signed = (rule != 0) & (policy.feasible.low < 0) & (policy.feasible.high > 0)
    signed[: policy.has_intercept] = False
    if reports is None:
        return signed
    spreads = policy.jacobian(reports, rule).std(axis=1)

    def matters(params: Array) -> Array:
        return np.abs(params) * spreads >= CLEAR * score_spread(policy, reports, params)

    return signed & (matters(rule) | matters(policy.start) & (policy.start * rule > 0))


def rule_keeping_signs(policy: Policy, reports: Array | None, old: Array, new: Array) -> Array:
    """`new`, in which a weight that was clear in `old` is halved where it would be reversed."""
    flips = _has_clear_sign(policy, reports, old) & (old * new <= 0)
    if not flips.any():
        return new
    return policy.project(_keep_mean_score(policy, reports, new, np.where(flips, old / 2, new)))


def _arms_keeping_signs(offer: Offer, policy: Policy, reports: Array | None) -> Offer:
    """`offer`, in which no arm reverses a clear weight of the published rule."""
    if offer.spread is None:
        return offer
    reach = np.abs(offer.spread) * max(offer.levels)
    if not offer.one_at_a_time:  # somebody is moved along all the directions at once
        reach = reach.sum(axis=1, keepdims=True)
    sizes = np.where(_has_clear_sign(policy, reports, offer.params), np.abs(offer.params), np.inf)[
        :, None
    ]
    if (reach < sizes).all():
        return offer
    spread = offer.spread / np.where(reach < sizes, 1, reach / (REACH * sizes))
    return replace(offer, spread=_keep_mean_score(policy, reports, offer.spread, spread))


def _keep_mean_score(policy: Policy, reports: Array | None, wanted: Array, allowed: Array) -> Array:
    """Set any intercept in `allowed`, so that those parameters give the same mean score as the ones
    that were `wanted`."""
    if reports is not None and isinstance(policy, Linear) and policy.has_intercept:
        allowed[0] += reports.mean(axis=1) @ (wanted - allowed)[1:]
    return allowed


def _within_width(offer: Offer, policy: Policy, reports: Array | None, most: float) -> Offer:
    if offer.spread is None:
        return offer
    if reports is None:
        return Offer(offer.params, cutoff=offer.cutoff)
    moments = score_moments(offer, policy, reports)
    squares = moments.diagonal() if offer.one_at_a_time else np.abs(moments).sum()
    widths = np.broadcast_to(np.sqrt(squares) * max(offer.levels), offer.directions)
    if widths.max() <= most * (1 + 1e-9):
        return offer
    return narrowed(offer, most / np.maximum(widths, most))
