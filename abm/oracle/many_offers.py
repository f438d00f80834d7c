"""The objective of many similar offers at once, where each period stands alone.

What agents are worth under one offer of a run is nearly a linear combination of what they are worth
under a few others. So all offers are tried side by side on a sixteenth of a field's agents, which
shows those combinations, and only the few on the whole field (an interpolative decomposition).
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.streams import Source
from abm._numerics.sums import finite, total
from abm.agents.beliefs import Myopic
from abm.agents.fields import assembled, fields_of
from abm.agents.population import Part
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.oracle.cycles import has_a_past
from abm.oracle.expectations import in_pairs, mean_objective, treat
from abm.oracle.mean_field import MeanField, table_rows
from abm.simulation.responses import PeriodContext

SHARE = 16
"""One in so many of a field's agents meets every offer."""
TOLERANCE = 0.01
"""How much of the spread of an offer's differences from the first may be left unexplained. The
error that this leaves is about the field's own, or less."""
PARTS = 8
"""The field's error is judged from so many consecutive parts of it. Its points are spread more
evenly than those of independent parts would be, so this errs on the safe side."""
AT_ONCE = 1 << 15
"""Agents in one pass. More would not stay in the processor's cache."""


def applies_to(field: MeanField) -> bool:
    """Periods must stand alone, and a few of the field's agents must be like the rest. They are not
    if they are a table's first rows, or if some agents jump at a cutoff."""
    world = field.world
    groups = world.population.groups
    alone = not (world.statistic_names or has_a_past(world) or len(world.allocation.cutoffs()))
    myopic = all(type(group.belief) is Myopic for group in groups)
    even = not any(source.densities for source in field.sources) and all(field.draws)
    return alone and myopic and even and all(table_rows(group) == 1 for group in groups)


def shortfalls(
    field: MeanField, last: Array, offers: Sequence[Offer], shares: Array
) -> tuple[Array, Array]:
    """Compare a run's `offers` with the rule `last` on a `field`.

    Returns:
        A row for each offer: how much less its published rule earns; how much less it earns with
        its perturbations; and the variance of its agents' objective. Then the standard errors of
        the means of the first two, in which the offers count by their `shares`.
    """
    listed = [Offer(last), *(Offer(offer.params) for offer in offers), *offers]
    places: dict[object, int] = {}
    place = np.array([places.setdefault(offer.identity, len(places)) for offer in listed])
    distinct = [listed[first] for first in np.unique(place, return_index=True)[1].tolist()]
    by_part, variances = against_the_first(field, distinct)
    published_and_played = place[1:].reshape(2, -1)
    less = by_part[published_and_played]
    found = np.column_stack([*less.mean(axis=2), variances[published_and_played[1]]])
    return found, np.std(shares @ less, axis=1, ddof=1) / math.sqrt(PARTS)


def against_the_first(field: MeanField, offers: Sequence[Offer]) -> tuple[Array, Array]:
    """How much less than the first each of the `offers` earns in each part of a `field`, as
    (offers, parts); and the variance of its agents' objective."""
    if len(offers) > 2 * SHARE:
        some, variances, weights = _worths(field, offers, SHARE)
        differences = some[0] - some
        means = (differences @ weights)[:, None]
        if skeleton := _skeleton((differences - means) * np.sqrt(weights)):
            chosen, combinations = skeleton
            exact, spreads = _exact_shortfalls(field, [offers[k] for k in (0, *chosen)])
            # Few agents have too many or too few of the outliers that make most of a variance.
            variances *= spreads.sum() / (variances[[0, *chosen]].sum() or 1)
            return means + combinations @ (exact[1:] - means[chosen]), variances
    return _exact_shortfalls(field, offers)


def _exact_shortfalls(field: MeanField, offers: Sequence[Offer]) -> tuple[Array, Array]:
    part = np.concatenate([np.arange(len(own)) * PARTS // len(own) for _, own in field.parts])
    weights = (part == np.arange(PARTS)[:, None]) * (PARTS * field.weights)
    found = [_worths(field, some, 1) for some in batched(offers, 4 * SHARE)]
    means = np.concatenate([worths @ weights.T for worths, _, _ in found])
    return means[0] - means, np.concatenate([variances for _, variances, _ in found])


def _skeleton(rows: Array) -> tuple[list[int], Array] | None:
    """Some of the `rows`, and the combination of them that is nearest to each, by Cholesky's
    method with pivoting. None if it takes so many that they would fit noise."""
    sizes, most = np.vecdot(rows, rows), rows.shape[1] // 4
    left, factor, chosen = sizes.copy(), np.zeros((most, len(rows))), list[int]()
    scales = np.divide(1, sizes, out=np.zeros(len(rows)), where=sizes > 0)
    for k in range(most):
        worst = int((left * scales).argmax())
        if left[worst] * scales[worst] <= TOLERANCE**2:
            return chosen, np.linalg.solve(factor[:k, chosen], factor[:k]).T
        factor[k] = (rows @ rows[worst] - factor[:k, worst] @ factor[:k]) / np.sqrt(left[worst])
        left -= factor[k] ** 2
        chosen.append(worst)
    return None


def _worths(field: MeanField, offers: Sequence[Offer], one_in: int) -> tuple[Array, Array, Array]:
    """For the first of each group's agents, `one_in` so many: their expected objectives as (offers,
    agents), the objective's variance under each offer, and their weights."""
    by_design = defaultdict(list)
    for place, offer in enumerate(offers):
        by_design[_design(offer)].append(place)
    means, within, weights = [], np.zeros(len(offers)), []
    for part, own in field.parts:
        count = len(own) // one_in
        weights.append(own[:count] * own.sum() / own[:count].sum())
        means.append(np.empty((len(offers), count)))
        for alike in by_design.values():
            for some in map(list, batched(alike, max(AT_ONCE // count, 1))):
                together = _SideBySide.of([offers[place] for place in some])
                mean, variance = _play(field, _repeated(part, count, len(some)), together)
                means[-1][some] = mean.reshape(-1, count)
                within[some] += variance.reshape(-1, count) @ weights[-1] if variance.ndim else 0
    worths, shares = np.hstack(means), np.concatenate(weights)
    deviations = worths - (worths @ shares)[:, None]
    between = np.square(deviations, out=deviations) @ shares
    return worths, within + between, shares


def _play(field: MeanField, part: Part, offer: Offer) -> tuple[Array, Array]:
    """The mean and variance of each agent's objective, over its perturbations and choices."""
    context = PeriodContext.of(field.world, offer)
    treated = treat(in_pairs(context, part, 1.0), context, context.as_expected())
    mean = total([people.value * chance for people, chance in treated])
    if not finite(mean):
        mean_objective([(people, np.ones(people.size)) for people, _ in treated])  # says why
    if len(treated) == 1:
        return mean, np.array(0.0)
    return mean, total([chance * (people.value - mean) ** 2 for people, chance in treated])


def _design(offer: Offer) -> tuple[object, ...]:
    """Offers that agree in this give each agent the same draws."""
    return offer.directions, tuple(offer.levels), offer.one_at_a_time


@dataclass(frozen=True, eq=False)
class _SideBySide(Offer):
    """Offers of one design, each for its own copy of some agents."""

    offers: Sequence[Offer] = ()

    @classmethod
    def of(cls, offers: Sequence[Offer]) -> "_SideBySide":
        return cls(**vars(offers[0]), offers=offers)

    def rules(self, draws: Array, policy: Policy) -> Array:
        size = draws.shape[1] // len(self.offers)
        params = np.array([each.params for each in self.offers]).T
        if self.spread is None:
            return np.repeat(params, size, axis=1)
        spreads = np.array([each.spread for each in self.offers]).transpose(1, 0, 2)
        # One product of large matrices, in which the published rule goes with a row of ones.
        terms = np.concatenate([params[..., None], spreads], axis=2)
        factors = np.vstack([np.ones(size), draws[:, :size]])
        moved = terms.reshape(-1, len(factors)) @ factors
        return policy.project(moved.reshape(len(params), -1))


class _Repeated(NamedTuple):
    """The source of a field's first `count` agents, so many `times` over."""

    source: Source
    first: int
    times: int
    searches_tails: bool = True

    @property
    def agents(self) -> int:
        return self.first * self.times

    def uniforms(self, name: str, rows: int, low: float = 0.0, span: float = 1.0) -> Array:
        return _tiled(self.source.uniforms(name, rows, low, span), self.first, self.times)

    def picks(self, name: str, rows: int, levels: tuple[int, ...]) -> Array:
        return _tiled(self.source.picks(name, rows, levels), self.first, self.times)

    def following(self) -> "_Repeated":
        return self


def _repeated(part: Part, first: int, times: int) -> Part:
    fields = {name: _tiled(it, first, times) for name, it in fields_of(part.agents).items()}
    source = _Repeated(part.source, first, times)
    return Part(part.group, assembled(type(part.agents), fields), slice(0, source.agents), source)


def _tiled(values: Array, first: int, times: int) -> Array:
    """The `first` agents' `values`, so many `times` over. It is quicker than `np.tile`."""
    return values[..., None, :first].repeat(times, axis=-2).reshape(*values.shape[:-1], -1)
