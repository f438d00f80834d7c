"""Best responses: a closed form for whom it is exact, and a numerical search for the rest."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.sums import finite
from abm.agents.beliefs import Belief
from abm.agents.best_response.boundary import cheapest_crossing
from abm.agents.best_response.closed_forms import closed_form, cost_of_reaching
from abm.agents.best_response.decision import Decision, Responder, block_of_one
from abm.agents.best_response.models import solve as models
from abm.agents.best_response.search import search


@np.errstate(all="ignore")
def best_response(agents: Responder, belief: Belief) -> Array:
    """The reports that maximise a block's utility."""
    decision = Decision.of(agents, belief)
    if models.applies(decision):
        return decision.shown(models.best_reports(decision).report)
    report = closed_form(decision)
    if report is None:
        report = _over_options(decision, search)[0]
    elif not finite(report):
        rows = np.flatnonzero(~np.isfinite(report).all(axis=0))
        report[:, rows] = _over_options(decision[rows], search)[0]
    return decision.shown(report)


def cost_of_acceptance(agents: Responder, belief: Belief, truth: Array | None = None) -> Array:
    """Each agent's least cost of bringing its score, before noise, up to `belief.cutoff`.

    It is 0 for those already there, infinite for those whose `moves` do not allow it, and NaN when
    the class has no `truth`, or neither `effort` nor `utility`. A block's `truth` may be given, if
    it is at hand.
    """
    if belief.params.ndim == 1:
        return cost_of_acceptance(*block_of_one(agents, belief))[0]
    decision = Decision.of(agents, belief, truth)
    if not (agents.defines("truth") and (agents.defines("effort") or agents.defines("utility"))):
        return np.full(len(decision), np.nan)
    with np.errstate(all="ignore"):
        if not models.applies(decision) and (cost := cost_of_reaching(decision)) is not None:
            return cost
    cost = np.zeros(len(decision))
    rows = np.flatnonzero(decision.score(decision.truth) < belief.cutoff)
    if len(rows):
        with np.errstate(all="ignore"):
            if models.applies(decision):
                cost[rows] = models.least_cost(decision[rows])
            else:
                cost[rows] = -_over_options(decision[rows], _accepted)[1]
    return cost


def _accepted(decision: Decision) -> tuple[Array, Array]:
    """The cheapest accepted reports, and their cost negated."""
    cutoff, report = np.broadcast_to(decision.belief.cutoff, len(decision)), decision.start.copy()
    rows = np.flatnonzero(decision.score(report) < cutoff)
    if len(rows) and decision.free:
        report[:, rows] = cheapest_crossing(decision[rows], cutoff[rows])
    passes = (decision.score(report) >= cutoff) & (decision.unspent(report) >= -1e-9)
    return report, np.where(passes, -decision.effort(report), -np.inf)


def _over_options(
    decision: Decision, solve: Callable[[Decision], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """The best of what `solve` finds for each combination of discrete values, with its worth."""
    options = decision.moves.options(decision.belief.policy.features)
    if not options:
        return solve(decision)
    held = replace(decision, frozen=(*decision.frozen, *options))
    report, worth = solve(held)
    # None keeps a feature's true value, which may not be among those listed.
    keep = {j: [] if np.isin(decision.truth[j], v).all() else [None] for j, v in options.items()}
    for values in itertools.product(*([*keep[j], *options[j]] for j in options)):
        start = decision.truth.copy()
        for j, value in zip(options, values, strict=True):
            if value is not None:
                start[j] = value
        allowed = ((decision.box[0] <= start) & (start <= decision.box[1])).all(axis=0)
        rows = np.flatnonzero(allowed & (start != decision.truth).any(axis=0))
        if len(rows):
            other, more = solve(replace(held, start=start)[rows])
            better = more > worth[rows]
            report[:, rows[better]], worth[rows[better]] = other[:, better], more[better]
    return report, worth
