"""The gain of a rule that lies among those which were tried, but was not tried itself.

Each arm of each wave, the control group included, gives a noisy mean of the objective at one rule.
The objective is taken to be a smooth function of the scores that a rule gives: a Gaussian process
with a Matérn 5/2 kernel (Rasmussen and Williams 2006). How steep and how wavy it is are averaged
over a wide range, by how well each choice fits. With control groups every wave has a level of its
own, so only people of the same wave are compared.

The answer is a posterior. So it allows for the rule having been chosen on these data, and grows
vaguer the further the rule lies from those that were tried.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import softmax

from abm._numerics.arrays import Array
from abm.core.batch import Problem
from abm.learning.competition import depends_on_ranks_alone
from abm.learning.preconditioner import score_unit
from abm.study.gains import Sample
from abm.study.scores import scores_under

LENGTHS = (1.0, 2.0, 4.0)
"""Over how many standard deviations of the scores the objective's slope may change."""
SLOPES = np.geomspace(0.1, 100, 10)
"""Its typical slope, in standard deviations of one person's objective. Flatter ones are left out,
since they would pass off weak evidence as proof of no gain."""
MOST_ARMS, MOST_PEOPLE = 400, 1_000
"""Only the latest arms are used, and so many people's reports to measure distances."""
PRIOR_PEOPLE = 30
"""An arm's variance is pooled with that of all arms as if with so many more people."""


class ArmMean(NamedTuple):
    """The people of one `wave` who got one `rule`."""

    wave: int
    rule: Sequence[float]
    sample: Sample


def project(
    arm_means: Sequence[ArmMean], rule: Array, problem: Problem, reports: Array, by_wave: bool
) -> tuple[float, float]:
    """The gain of `rule` over the start, and its standard deviation. Waves have levels of their own
    if they are compared `by_wave`."""
    arm_means = arm_means[-MOST_ARMS:]
    means, errors, counts = np.transpose([arm_mean.sample for arm_mean in arm_means])
    variances = errors**2 * counts
    pooled_variance = float(np.average(variances, weights=counts)) or float(np.ptp(means)) ** 2
    if not pooled_variance:
        return 0.0, 0.0
    noise = ((counts * variances + PRIOR_PEOPLE * pooled_variance) / (counts + PRIOR_PEOPLE)) / (
        counts * pooled_variance
    )
    waves = np.array([arm_mean.wave * by_wave for arm_mean in arm_means])
    same_wave = waves[:, None] == waves
    # Differences within a wave, which are free of its level.
    basis = np.linalg.eigh(same_wave / same_wave.sum(axis=1))[1][:, : -len(set(waves))]
    contrasts, noise = (
        basis.T @ (means - means.mean()) / pooled_variance**0.5,
        (basis.T * noise) @ basis,
    )

    scores = _scores(
        [*(arm_mean.rule for arm_mean in arm_means), problem.policy.start, rule], problem, reports
    )
    distances = cdist(scores, scores) / scores.shape[1] ** 0.5
    fits = []
    for length, slope in itertools.product(LENGTHS, SLOPES):
        r = 5**0.5 * distances / length
        kernel = 0.6 * (slope * length) ** 2 * (1 + r + r**2 / 3) * np.exp(-r)
        with_gain = basis.T @ (kernel[:-2, -1] - kernel[:-2, -2])
        factor = cho_factor(basis.T @ kernel[:-2, :-2] @ basis + noise)
        fitted, explained = cho_solve(factor, contrasts), cho_solve(factor, with_gain)
        likelihood = -contrasts @ fitted / 2 - np.log(factor[0].diagonal()).sum()
        prior = 2 * (kernel[-1, -1] - kernel[-1, -2])
        fits.append((likelihood, with_gain @ fitted, max(prior - with_gain @ explained, 0)))
    likelihoods, gains, posterior_variances = np.transpose(fits)
    weights = softmax(likelihoods)
    gain = weights @ gains
    return float(gain * pooled_variance**0.5), float(
        (weights @ (posterior_variances + (gains - gain) ** 2) * pooled_variance) ** 0.5
    )


def _scores(rules: list, problem: Problem, reports: Array) -> Array:
    """A row of scores for each rule, in standard deviations, and without what cannot matter."""
    policy, allocation = problem.policy, problem.allocation
    reports = np.ascontiguousarray(reports[:, :: 1 + reports.shape[1] // MOST_PEOPLE])
    scores = np.array([scores_under(policy, reports, np.array(rule, float)) for rule in rules])
    if allocation.binary and problem.objective and not policy.noise:  # a rule's scale cannot
        ranked = depends_on_ranks_alone(allocation)
        if ranked or not allocation.competitive:
            scores -= scores.mean(axis=1, keepdims=True) if ranked else allocation.lowest_cutoff()
            return scores / np.array([[score_unit(each)] for each in scores])
    return scores / max(map(score_unit, scores[-2:]))
