"""What a change of rule does besides changing the objective: it moves the mean score through
people's reports, and under a capacity it moves the cutoff.

A seat has a `price`: what the planner loses when a higher cutoff leaves one more empty. The slope
of v − price·W is Sahoo and Wager's gradient, and needs no density.
"""

import math

import numpy as np
from scipy.special import ndtri

from abm._numerics.arrays import Array
from abm.core.batch import Batch
from abm.learning.auto.frame import sample
from abm.learning.auto.reading import Reading
from abm.learning.competition import admitted
from abm.learning.learner import State


def first_guess(batch: Batch, scale: float, d: int) -> State:
    """Nobody responds, and a seat is worth what those just inside gain over those just outside."""
    found = {"response": np.zeros(batch.problem.policy.size), "doubt": np.ones(d), "price": 0.0}
    capacity = batch.problem.allocation.capacity
    if capacity is None:
        return found
    some = sample(batch := batch.participants, 32)
    value, seats = batch.value[some], admitted(batch)[some]
    margin = np.abs(batch.score[some] - batch.cutoff)
    sides = (seats > 0, seats == 0)
    inside, outside = (
        value[side][margin[side] <= np.median(margin[side])].mean() if side.any() else 0.0
        for side in sides
    )
    price = float(inside - outside)
    density = math.exp(-(float(ndtri(capacity)) ** 2) / 2) / math.sqrt(2 * math.pi)
    return found | {
        "doubt": np.full(d, 0.25),
        "price": price,
        "price_doubt": float(np.var(value - price * seats)),
        "density": density,  # seats lost when the cutoff rises by one scale
        "density_doubt": density**2 / 4,
    }


def update(state: State, trial: State, reading: Reading, moved: float) -> tuple[State, Array]:
    """The new estimates, and the reading's effects at the new price of a seat."""
    side, frame, scale = dict(state["side"]), state["frame"], state["scales"]["scale"]
    effects, spread = reading.effects.copy(), trial["spread"]
    m, fade = spread.shape[1], moved**2 / 4 + 1e-4
    seen, variance = reading.other[:m] / scale, reading.other_variance / scale**2
    if trial["nudge"]:
        nudge, density = trial["nudge"] / scale, side["density"]
        side["density_doubt"] += fade * density**2
        gain = _gain(side, "density", nudge, reading.other_variance)
        side["density"] += max(gain * (-reading.other[m] - nudge * density), -density / 2)
        side["price_doubt"] += fade * state["noise"]
        gain = _gain(side, "price", -nudge * side["density"], reading.slope_variance)
        side["price"] += gain * reading.slopes[m]
        effects[1 : 1 + m] -= gain * reading.slopes[m] * reading.other[:m]
    if "density" in side:
        seen = trial["shifts"] / scale + reading.other[:m] / side["density"]
        variance = reading.other_variance / side["density"] ** 2
    surprise = seen - score_slope(state) @ spread / scale
    change, side["doubt"] = refine(
        side["doubt"] + fade, frame["dual"] @ spread, surprise, variance + 1e-12
    )
    side["response"] = side["response"] + scale * (change @ frame["dual"])
    return side, effects


def score_slope(state: State) -> Array:
    """How the mean score, or under a capacity the cutoff, moves with each parameter."""
    return state["scales"]["mean"] + state["side"]["response"]


def cutoff(state: State, batch: Batch) -> float:
    """The cutoff to announce: the last one, moved along with the rule. Going only part of the way
    from the expected cutoff to the real one calms a market that would swing."""
    assert batch.cutoff is not None and batch.expected_cutoff is not None
    settled = batch.cutoff + (batch.expected_cutoff - batch.cutoff) / 3
    return float(settled + score_slope(state) @ (state["offer"]["params"] - batch.offer.params))


def refine(doubt: Array, spread: Array, surprise: Array, variance: float) -> tuple[Array, Array]:
    """The change in an estimated slope along each axis, and its new variance, from readings along
    the columns of `spread`. Row sums stand in for a matrix, and never overshoot it."""
    doubt = 1 / (1 / doubt + np.abs(spread @ spread.T).sum(axis=1) / variance)
    return doubt * (spread @ surprise) / variance, doubt


def _gain(side: State, name: str, slope: float, variance: float) -> float:
    """A scalar Kalman gain for a reading of `slope` times the estimate; its doubt is updated."""
    doubt = side[f"{name}_doubt"]
    gain = doubt * slope / (doubt * slope**2 + variance)
    side[f"{name}_doubt"] = doubt * (1 - gain * slope)
    return gain
