"""What all the measures together show: how much people respond, and whether anything spills over.

Each chance comes from Bayes factors by Savage and Dickey's ratio: an effect's prior density at zero
over its posterior density there.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from abm._numerics.arrays import Array
from abm.learning.auto.constants import DOUBT, FEWEST
from abm.learning.auto.surface import Fit, Terms


class Signs(NamedTuple):
    """The arrays have a row for each axis."""

    spillover: float
    """The chance that some of a rule's effect comes late or through others."""
    outcomes_respond: float
    """The chance that a rule changes real outcomes, and not only reports."""
    size: Array
    """The mean square of the measures' responses that are beyond chance, in their own variances."""
    unknown: Array
    """How much more than that there may be."""
    responses: Array
    """Each measure's long-run response, shrunk towards zero by James and Stein's factor."""


def luckiest(axes: int) -> float:
    """About how many standard errors the largest of so many estimates lies from the truth."""
    return math.sqrt(1 + 2 * math.log(axes))


def read_signs(
    fit: Fit, terms: Terms, tested: Array, outcome: int, answers: list[int], chance: float
) -> Signs:
    """From a `fit` of many responses, whose prior means are what they would be if nobody responded.

    Args:
        fit: The cautious one.
        terms: The places of its unknowns.
        tested: The responses in which a spillover would show.
        outcome: The response that is the outcome.
        answers: The responses whose direct slopes are known, so that any other slope is an answer.
        chance: Of a spillover, before any evidence.
    """
    sds = np.sqrt(np.where(fit.noises > 0, fit.noises, np.inf))
    changes, variances = (fit.mean - fit.prior) / sds, fit.covariance.diagonal() / fit.noises[0]
    # Arms are wide, so they show a measure's slope only to within some share of itself.
    tolerances = DOUBT**2 * ((fit.mean[terms.own] / sds) ** 2).sum(axis=0)
    widened = variances[:, None] + tolerances
    narrowing = np.minimum(widened * fit.noises[0] / fit.prior_sd[:, None] ** 2, 1)
    evidence = (changes**2 / widened + np.log(narrowing)) / 2
    spillover = _chance(evidence[terms.spillover][:, tested], chance)
    outcomes_respond = _chance(evidence[np.r_[terms.own, terms.spillover], outcome], DOUBT)

    # In the long run: the answer to one's own offer, and as much of the spillover as is believed.
    total = np.zeros((terms.size, terms.count))
    total[:, terms.own] = np.eye(terms.size)
    total[:, terms.spillover] = spillover * np.eye(terms.size)
    errors = np.vecdot(total @ fit.sampling, total) / fit.noises[0]
    # The relative error of a mean of so many squares, which share the luck of an arm's few agents.
    luck = math.sqrt(2 / len(answers) + 4 / FEWEST)
    squares = ((total @ changes[:, answers]) ** 2).mean(axis=1)
    size = np.maximum(squares - (1 + luck * luckiest(terms.size)) * errors, 0)
    kept = np.divide(size, size + errors, out=np.zeros(terms.size), where=size > 0)
    responses = total @ (fit.mean - fit.prior) * kept[:, None]
    unknown = min(luck, 1) * variances[terms.own]
    return Signs(spillover, outcomes_respond, size, unknown, responses)


def _chance(log_bayes_factors: Array, prior: float) -> float:
    """That one of several effects is there, each of which has its own Bayes factor."""
    log_mean = np.logaddexp.reduce(log_bayes_factors, axis=None) - math.log(log_bayes_factors.size)
    return float(expit(logit(prior) + log_mean))
