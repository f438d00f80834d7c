"""The best policy: a search from several starts on a small mean field, polished on a large one,
and repeated on a better sample for as long as the peak's place is in doubt."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.errors import RunError
from abm.oracle.cycles import LONG_RUN, long_run
from abm.oracle.landscape import Landscape, simplex, worth
from abm.oracle.mean_field import MeanField
from abm.oracle.sample import LARGE, Sample

MANY = 12
"""With more parameters than this, the large field corrects the search instead of repeating it."""
SHARP, FINE = 0.25, 2e-3
"""A peak is resolved when the drop to its neighbours has a standard error below the first share of
that drop, and below the second share of the spread of agents' worth."""
BETTER = 0.7
"""The search is repeated only on a sample that cuts the error to this share."""
MOST_SEARCHED = 4 * LARGE
"""A search takes hundreds of passes over its sample, and so stops growing it sooner."""


def best_policy(sample: Sample) -> tuple[Array, Sample]:
    """The best parameters, and the sample on which they were found."""
    best = _search(sample, [])
    # The first sample to be adapted may have had only a plateau, or a poor rule, to go by.
    for grows in (False, False, True):
        if sample.exact or sample.world.declared.networks or _cycles(sample.small(), best):
            break
        rules = [best, *Landscape(sample.small(), best).neighbours()]
        if (uncertainty := _peak_uncertainty(sample, rules)) <= 1:
            break
        larger = sample.larger() if grows and sample.size < MOST_SEARCHED else None
        other = (larger or sample).adapted(rules)
        # On a plateau nothing can be compared, but a sample from the tails may find its end.
        if _peak_uncertainty(other, rules) < BETTER * uncertainty or (
            uncertainty == math.inf and not sample.densities
        ):
            sample, best = other, _search(other, [best])
    return best, sample


def _peak_uncertainty(sample: Sample, rules: Sequence[Array]) -> float:
    """The sample's error in telling the first rule from its neighbours, as a multiple of what will
    do. It is infinite if the neighbours are no worse."""
    if len(rules) == 1:
        return 0.0
    peak = sample.estimate(rules[0])
    drops = peak.replicates[:, None] - sample.replicate([Offer(each) for each in rules[1:]])
    if not (drop := drops.mean()) > 0:
        return math.inf
    error, stakes = math.sqrt(np.mean(sample.error(drops) ** 2)), max(peak.dispersion, drop)
    return max(error / (SHARP * drop), math.hypot(error, peak.beyond) / (FINE * stakes))


def _search(sample: Sample, known: Sequence[Array]) -> Array:
    """`known` are rules from which to climb, besides the starting rule and the best guesses."""
    small, policy = sample.small(), sample.world.policy
    ranked = sorted(guesses(Landscape(small, policy.start)), key=partial(worth, small))
    starts = [*(known or [policy.start]), *ranked[::-1][: 2 if policy.size < 8 else 1]]
    best = max((_ascend(small, each) for each in starts), key=partial(worth, small))
    if not _cycles(small, best):
        large = sample.final()
        best = _ascend(large, best) if policy.size <= MANY else _corrected(small, large, best)
        if not _cycles(small, best):
            return best
    return _best_in_the_long_run(small, best)


def guesses(around: Landscape) -> list[Array]:
    """Rules all over, since the start may lie on a plateau, far from anything of interest."""
    field, policy, start = around.field, around.policy, around.origin
    if not around.basis.size:
        return []
    shots = np.random.default_rng(0).normal(size=(64, around.basis.shape[1]))
    reach = np.concatenate([np.geomspace(0.2, 5, 44), np.geomspace(6, 1e4, 20)])
    found = list(map(around.params, shots * reach[:, None] / np.sqrt(shots.shape[1])))
    smaller = [start * 0.7**power for power in range(1, 12)]
    simpler, opposite = start * (1 - np.eye(policy.size)), [-params for params in found[::4]]
    found += [policy.project(params) for params in (*smaller, *simpler, *opposite) if params.any()]
    allocation = field.world.allocation
    if not allocation.competitive and (cutoff := allocation.lowest_cutoff()) is not None:
        # The same ranking with the cutoff among its scores, whatever the features' origins.
        centred = around.scores - around.scores @ around.weights + cutoff
        found += [around.nearest(centred + k * around.spread) for k in np.arange(-6, 6.1, 0.5)]
    return found


def _cycles(field: MeanField, params: Array) -> bool:
    return field.feeds_back and bool(long_run(field, params)[1].gain)


def _corrected(small: MeanField, large: MeanField, params: Array) -> Array:
    """Climbing a large field takes some twenty passes over it for each parameter. This takes one,
    to learn how the small field's slope is off, and climbs the small field without that error."""
    around = Landscape(small, params)
    points = np.vstack([0 * around.slope_correction, 0.02 * np.eye(len(around.slope_correction))])
    errors = np.array([worth(large, around.params(p)) - around.height(p) for p in points])
    around.slope_correction = np.nan_to_num((errors[1:] - errors[0]) / 0.02, posinf=0, neginf=0)
    return max(params, around.nearest_peak()[0], key=partial(worth, large))


def _best_in_the_long_run(field: MeanField, params: Array) -> Array:
    """Near a rule whose cutoff stays away from the equilibrium at which the rule looked best."""
    around = Landscape(field, params)

    def depth(point: Array, periods: int = 24) -> float:
        rest, cycle = long_run(field, around.params(point), periods)
        return -(rest.objective + cycle.gain)

    origin = np.zeros(around.basis.shape[1])
    found = simplex(depth, origin, field.grain) if len(origin) else origin
    return around.params(min(origin, found, key=partial(depth, periods=LONG_RUN)))


def _ascend(field: MeanField, params: Array) -> Array:
    """Climb; and after a long way climb again, in the units of the place that was reached."""
    for _ in range(4):
        params, distance = Landscape(field, params).nearest_peak()
        if distance < 100:
            return params
        if not np.abs(params).max() < 1e30:
            break
    raise RunError(
        "the oracle found no best policy: the objective keeps rising as the parameters grow. Is it"
        " a loss that should be negated? If not, bound the policy."
    )
