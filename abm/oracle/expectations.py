"""What follows the reports of a continuum: its clearing, each treatment with its chance, and the
means of what comes of them. These are a `Period`'s steps, with weights in place of draws."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from abm._numerics.arrays import Array, same_for_all
from abm.agents.population import Part
from abm.core.allocation import chance
from abm.core.clearing import Clearing, WeightedScores
from abm.core.statistics import Mean
from abm.errors import RunError
from abm.oracle.steady_state import Tally
from abm.scenario.scenario import Scenario
from abm.simulation.checks import require_finite
from abm.simulation.means import Averaging
from abm.simulation.people import People
from abm.simulation.responses import PeriodContext, Responses
from abm.simulation.today import Today

type Weighted = list[tuple[Responses, Array]]
"""Each group's responses, with the weights of its agents."""
type Treatments = list[tuple[People, Array]]
"""The same, once more for each treatment that they may get."""


def in_pairs(context: PeriodContext, part: Part, weights: Any) -> Weighted:
    """Each way in which agents with these `weights` may respond. Perturbations come in opposite
    pairs, so that their first-order effects cancel."""
    draws = context.offer.draw(part.source)
    sides = (draws,) if context.offer.spread is None else (draws, -draws)
    ways = (way for side in sides for way in context.respond_every_way(part, side))
    return [(responses, weights * (share / len(sides))) for responses, share in ways]


def clear(world: Scenario, weighted: Weighted) -> Clearing:
    """Noise is integrated out or drawn, just as in `treat`."""
    if not world.allocation.competitive:
        return Clearing()
    present = [(r, w) for r, w in weighted if r.opted_out is None or not r.opted_out[0]]
    drawn = world.allocation.levels is None
    scores = np.concatenate([(r.noisy_score() if drawn else r.score) - r.shift for r, _ in present])
    weights = np.concatenate([weights for _, weights in present])
    noise = None if drawn else world.policy.noise
    return world.allocation.cleared(WeightedScores(scores, weights, noise))


def treat(weighted: Weighted, context: PeriodContext, today: Today) -> Treatments:
    """Agents with each treatment that they may get, weighted by its chance.

    Where treatments come in levels those chances are exact, and otherwise the noise is drawn.
    Where there are ties, everybody holds each range of tickets with its chance.
    """
    allocation, noise, clearing = today.world.allocation, today.world.policy.noise, today.clearing
    edges = sorted({0.0, *(tie.last_ticket for tie in clearing.ties), 1.0})
    tickets = [((low + high) / 2, high - low) for low, high in pairwise(edges)]
    found = []
    for responses, weights in weighted:
        people, shift = People(responses, context, today), responses.shift
        if allocation.levels is None:
            standing = people.score - shift if allocation.competitive else people.score
            for ticket, share in tickets:
                treatment = allocation.assign(clearing.lift(standing, ticket), clearing.statistics)
                found.append((people.given(treatment), weights * share if share < 1 else weights))
            continue
        score = responses.score
        lifted = [(clearing.lift(score - shift, t), 0.0, share) for t, share in tickets]
        reached = [
            sum(share * chance(s, cutoff + h, noise) for s, h, share in lifted)
            if clearing.ties
            else chance(score, cutoff + shift, noise)
            for cutoff in allocation.cutoffs(*clearing.statistics)
        ]
        for level, (at, past) in zip(allocation.levels, pairwise([1, *reached, 0]), strict=True):
            found.append((people.given(same_for_all(level, people.size)), weights * (at - past)))
    return found


def add_up(treated: Treatments, today: Today) -> Tally:
    """Take the scenario's statistics in the order of a period, and then the mean objective."""
    world = today.world
    for means in (*world.means_read_today, world.declared.means):
        if lacking := today.lacking(means):
            averaging = Averaging(lacking)
            today.add(averaging.finish(averaging.sums(*each) for each in treated))
    declared = tuple(today.declared[name] for name in world.declared.names)
    accepted = (
        sum(weights.sum() for _, weights in treated[1::2]) if world.allocation.capacity else 0.0
    )
    statistics = today.clearing.public + (declared if world.statistics_feed_back else ())
    return Tally(mean_objective(treated), float(accepted), statistics, declared)


def mean_objective(treated: Treatments) -> float:
    objective = 0.0
    for people, weights in treated:
        if not math.isfinite(objective := objective + float(people.value @ weights)):
            responses, statistics = people.responses, people.today.statistics
            require_finite(people.value, "objective", responses.part, responses.offered, statistics)
            raise RunError("the objective is too large to add up.")
    return objective


def spreads(treated: Treatments, today: Today) -> Array:
    """The standard deviation of what each of the scenario's statistics is a mean of, by the delta
    method for arithmetic on means."""
    add_up(treated, today)
    declared = today.world.declared
    averaging = Averaging(declared.means)
    total, count, squares = np.sum([averaging.sums(*each) for each in treated], axis=0).T
    means = dict(zip(declared.means, total / count, strict=True))
    sds = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))

    def values(moved: Mapping[Mean, float]) -> Array:
        return np.array([each.evaluate(means | moved) for each in declared.named.values()])  # type: ignore[operator]

    nudged = ({m: means[m] + 1e-3 * sd} for m, sd in zip(declared.means, sds, strict=True))
    changes = np.nan_to_num([values(moved) - values({}) for moved in nudged])
    return np.linalg.norm(changes, axis=0) / 1e-3
