"""The best response to any utility, found numerically.

One feature is probed near and far on both sides of the truth, and wherever the rule itself bends:
at a cutoff, through the noise around it, and where a treatment meets its bounds. With several
features, agents climb from the truth and from the cheapest report at each such bend, and the best
peak is then tested by probing along every feature.
"""

from functools import partial

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.best_response import newton
from abm.agents.best_response.boundary import cheapest_crossing, crossings, gradient, slope
from abm.agents.best_response.closed_forms import Rates
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.lines import Line, local_maximum, random_search

_PROBE_STEPS = 3.0 ** np.arange(-3, 3)
_CHANCES = np.array([0.015, 0.07, 0.16, 0.3, 0.85, 0.98, 0.9998])
"""Of acceptance, at which a noisy cutoff is probed. Two peaks part near 0.16."""
_TINY_MOVE = 1e-13
"""A move too small to matter, but for any fee on moving at all."""


def search(decision: Decision) -> tuple[Array, Array]:
    """The best reports, with discrete features as they are in `start`, and their utility."""
    start, free = decision.start, decision.free
    staying = decision.utility(start)
    decision.fail(np.isnan(staying), "its utility is NaN even without a move")
    if free and _only_passing_pays(decision):
        report, worth = _best_crossing(decision)
    elif len(free) <= 1:
        report, worth = (
            _best_along_feature(decision, start, staying, free[0]) if free else (start, staying)
        )
    else:
        report, worth = _best_of_several_features(decision)
    stay = staying >= worth
    return np.where(stay, start, report), np.where(stay, staying, worth)


def _only_passing_pays(decision: Decision) -> bool:
    """Whether an agent either stays or just crosses a cutoff, as it must at a built-in cost."""
    belief, agents = decision.belief, decision.agents
    hard = belief.allocation.levels is not None and not belief.policy.noise
    plain = (
        agents.defines("truth") and not agents.defines("utility") and decision.budget_rows is None
    )
    return hard and plain and Rates.of(decision) is not None


def _best_crossing(decision: Decision) -> tuple[Array, Array]:
    best, most = decision.start, np.full(len(decision), -np.inf)
    for cutoff in _cutoffs_and_kinks(decision):
        report = decision.start.copy()
        if len(rows := np.flatnonzero(_might_cross(decision, cutoff))):
            report[:, rows] = cheapest_crossing(decision[rows], cutoff[rows])
        worth = decision.utility(report)
        best, most = np.where(worth > most, report, best), np.fmax(worth, most)
    return best, most


def _cutoffs_and_kinks(decision: Decision) -> list[Array]:
    """The scores at which each agent's treatment jumps or turns."""
    belief = decision.belief
    return [np.broadcast_to(score, len(decision)) for score in (*belief.cutoffs, *belief.kinks)]


def _best_along_feature(
    decision: Decision, report: Array, worth: Array, axis: int
) -> tuple[Array, Array]:
    """The best value of one feature, with the others as they are in `report`."""
    origin = report.copy()
    origin[axis] = decision.start[axis]
    line, noise = Line(decision, Decision.utility, origin, axis), decision.belief.policy.noise
    low, high, unit = line.limits
    centre = _TINY_MOVE * np.where(high > 0, unit, -unit)
    probes = (
        [step * unit for step in -_PROBE_STEPS[::-1]]
        + [centre]
        + [step * unit for step in _PROBE_STEPS]
    )
    more = [low, high] if decision.bounds else []
    if np.isfinite(high - low).any():
        more += [
            low + part * (high - low) for part in np.linspace(0, 1, decision.moves.grid + 1)[1:-1]
        ]
    for level in _cutoffs_and_kinks(decision):
        for t in crossings(line, level):
            more.append(t)
            if noise is not None:
                steepness = slope(decision, line.point(np.nan_to_num(t)), axis)
                more += [t - luck / steepness for luck in noise.ppf(1 - _CHANCES)]
    probes += [np.where(np.isfinite(probe), probe, centre) for probe in more]
    return line.improve(report, worth, probes)


def _best_of_several_features(decision: Decision) -> tuple[Array, Array]:
    start, free = decision.start, decision.free
    nudged = start + _TINY_MOVE * decision.scale * np.where(start < decision.box[1], 1, -1)
    nudged = nudged.clip(*decision.box)
    report = np.where(decision.utility(nudged) > -np.inf, nudged, start)
    report, worth = _nearest_peak(decision, report)

    def try_from(rows: Array, begin: Array) -> None:
        """Climb from `begin`, and keep the peak where it is higher."""
        other, more = _nearest_peak(decision[rows], begin)
        better = more > worth[rows]
        report[:, rows[better]], worth[rows[better]] = other[:, better], more[better]

    for level in _cutoffs_and_kinks(decision):
        rows = np.flatnonzero(_might_cross(decision, level))
        if len(rows):
            try_from(rows, cheapest_crossing(decision[rows], level[rows]))

    if decision.weights is None and len(rows := np.flatnonzero(~gradient(decision, start).any(0))):
        try_from(rows, random_search(decision[rows], Decision.utility, start[:, rows]))

    rows = np.arange(len(decision))
    for _ in range(20):
        some, other, more = decision[rows], report[:, rows], worth[rows]
        other, more = _trade_within_budget(some, other, more)
        for axis in free:
            other, more = _undo_needless_move(
                some, *_best_along_feature(some, other, more, axis), axis
            )
        higher = (more - worth[rows] > 1e-9 * np.abs(more)) & some.apart(other, report[:, rows])
        report[:, rows], worth[rows] = other, more
        rows = rows[higher]
        if not len(rows):
            break
        try_from(rows, other[:, higher])
    decision.fail(rows, "the search kept finding higher peaks")
    if decision.agents.defines("utility") or Rates.of(decision) is None:
        decision.fail(
            _held_by_joint_limit(decision, report),
            "it is held by a limit on several features together, along which the search cannot"
            " move. State that limit as abm.Moves(budget=..., prices=...), or as low and high",
        )
    return report, worth


def _nearest_peak(decision: Decision, report: Array) -> tuple[Array, Array]:
    """A local maximum of the utility near `report`, and its height."""
    top, worth, found = newton.climb(decision, report)
    if len(rows := np.flatnonzero(~found)):
        top[:, rows], worth[rows] = local_maximum(decision[rows], Decision.utility, report[:, rows])
    return top, worth


def _trade_within_budget(decision: Decision, report: Array, worth: Array) -> tuple[Array, Array]:
    """Those who have spent their budget trade features against each other."""
    rows = np.flatnonzero(decision.unspent(report) < 1e-6)
    if len(rows) and decision.budget_rows is not None:
        height = partial(Decision.utility, slack=1e-9)  # rounding must not count as overspending
        report, worth, prices = report.copy(), worth.copy(), decision.budget_rows[:-1, rows]
        report[:, rows], worth[rows] = local_maximum(
            decision[rows], height, report[:, rows], prices
        )
    return report, worth


def _held_by_joint_limit(decision: Decision, report: Array) -> Array:
    """Who has two features that cannot go on, for an impossibility that is not in its `Moves`."""
    blocked = np.zeros(len(decision), int)
    for axis in decision.free:
        line = Line(decision, partial(Decision.utility, slack=np.inf), report, axis)
        up, down = (line(side * 1e-6 * decision.scale[axis]) == -np.inf for side in (1, -1))
        blocked += up != down
    return blocked > 1


def _might_cross(decision: Decision, level: Array) -> Array:
    """Who might want to be on the other side of `level`."""
    if not decision.belief.allocation.binary:
        return np.ones(len(decision), bool)
    accepted, rejected = (decision.expecting(s).utility(decision.start) for s in (-np.inf, np.inf))
    return ~np.where(
        decision.score(decision.start) < level, accepted < rejected, accepted > rejected
    )


def _undo_needless_move(
    decision: Decision, report: Array, worth: Array, axis: int
) -> tuple[Array, Array]:
    """Put one feature back to the truth, for those who lose nothing by it."""
    back = report.copy()
    back[axis] = decision.start[axis]
    there = decision.utility(back)
    return np.where(there >= worth, back, report), np.fmax(there, worth)
