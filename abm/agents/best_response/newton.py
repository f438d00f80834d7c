"""Newton's method with finite differences, for those whose utility is a smooth hill.

It takes a third as many evaluations as searching along lines. It gives up on an agent at the first
sign of a kink, a bound or a hollow, and such agents are left to `lines`.
"""

import itertools
import math

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.compiling import compiled
from abm.agents.best_response.decision import Decision

STEPS = 12
FIRST_WIDTH = 1e-4
"""Of the differences, in the usual size of a move. Later ones suit the curvature."""
DROP = 1e-10
"""The share of the utility by which it should fall over that width. Rounding then hides as little
of the slope as the third derivative does."""
GOING, ARRIVED, FAILED = range(3)


def climb(decision: Decision, report: Array) -> tuple[Array, Array, Array]:
    """The top of the hill under each `report`, its utility, and for whom it was found."""
    free, agents = decision.free, len(decision)
    tops, heights, found = report.copy(), np.empty(agents), np.zeros(agents, bool)
    rows, widths = np.arange(agents), FIRST_WIDTH * decision.scale[free]
    report, worth = report.copy(), decision.utility(report).copy()
    curvatures = np.zeros(widths.shape)
    for _ in range(STEPS):
        around = _around(decision, report, widths)
        moves, gains = np.zeros(widths.shape), np.zeros(len(rows))
        states, tried = np.empty(len(rows), np.int8), widths.copy()
        _step(moves, gains, states, worth, around, widths, curvatures)
        report[free] += moves
        if decision.bounds:
            low, high = decision.box[:, free]
            room = np.minimum(report[free] - low, high - report[free])
            states[(room < tried).any(axis=0)] = FAILED
            report = report.clip(*decision.bounds)
        before, worth = worth, np.array(decision.utility(report))
        # A step that gains much less or more than was foreseen may have leapt to another hill.
        states[~(np.abs(worth - before - gains) <= gains / 2 + DROP * np.abs(before))] = FAILED
        done = np.flatnonzero(states == ARRIVED)
        tops[:, rows[done]], heights[rows[done]] = report[:, done], worth[done]
        found[rows[done]] = True
        if not len(going := np.flatnonzero(states == GOING)):
            break
        if len(going) < len(rows):
            decision, rows, worth = decision[going], rows[going], worth[going]
            report, widths, curvatures = (it.take(going, 1) for it in (report, widths, curvatures))
    return tops, heights, found


def _around(decision: Decision, report: Array, widths: Array) -> Array:
    """The utility a width up each feature, a width down each, and up each pair of them."""
    free = decision.free
    places = range(len(free))
    ways: list[tuple[int, tuple[int, ...]]] = [(side, (k,)) for side in (1, -1) for k in places]
    ways += [(1, pair) for pair in itertools.combinations(places, 2)]
    found = np.empty((len(ways), report.shape[1]))
    for heights, (side, moved) in zip(found, ways, strict=True):
        point = report.copy()
        for k in moved:
            point[free[k]] += side * widths[k]
        heights[:] = decision.utility(point.clip(*decision.bounds) if decision.bounds else point)
    return found


@compiled(nogil=True, error_model="numpy")
def _step(
    moves: Array,
    gains: Array,
    states: Array,
    worth: Array,
    around: Array,
    widths: Array,
    curvatures: Array,
) -> None:
    """Newton's `moves` and their `gains`, by Gauss's elimination in units of the `widths`. Those
    and the `curvatures` are brought up to date. An agent has arrived once its move is about as
    small as the width, and its curvatures are as they were: at a kink they would not be."""
    size = len(moves)
    system = np.empty((size, size + 1))
    for i in range(len(worth)):
        here, pair, steady = worth[i], 2 * size, True
        for j in range(size):
            up, down = around[j, i] - here, around[size + j, i] - here
            system[j, j], system[j, size] = -up - down, (up - down) / 2
            for k in range(j + 1, size):
                system[j, k] = system[k, j] = up + around[k, i] - around[pair, i]
                pair += 1
            curvature = system[j, j] / widths[j, i] ** 2
            steady &= abs(curvature - curvatures[j, i]) < 0.01 * curvature
            curvatures[j, i] = curvature
        hill, longest = True, 0.0
        for j in range(size):
            hill &= 1e-14 * abs(here) < system[j, j] < np.inf
            for k in range(size):
                if k != j:
                    factor = system[k, j] / system[j, j]
                    for m in range(j, size + 1):
                        system[k, m] -= factor * system[j, m]
        if not hill:
            states[i] = FAILED
            continue
        for j in range(size):
            length = system[j, size] / system[j, j]
            moves[j, i], longest = length * widths[j, i], max(longest, abs(length))
            gains[i] += length * (around[j, i] - around[size + j, i]) / 4
            suited = math.sqrt(DROP * abs(here) / curvatures[j, i])
            widths[j, i] = min(max(suited, widths[j, i] / 10), 10 * widths[j, i])
        states[i] = ARRIVED if steady and longest < 2 else GOING
