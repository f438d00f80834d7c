"""From what is known of the surface: where to go, how far to perturb, and how sure that is."""

import math

import numpy as np
from scipy.special import ndtri

from abm._numerics.arrays import Array
from abm.core.policy import Policy
from abm.learning.auto.frame import carry, offset
from abm.learning.auto.surface import Curvature, Surface
from abm.learning.learner import State

BOLDNESS = 1.5
"""What perturbing costs, as a multiple of what the error in the rule costs. One would be best if
the curvature were known, and a little more pays for learning it."""
WIDEST = 0.5
"""The most that perturbations may spread, all axes together."""
RAREST = 24
"""At least one agent in so many is moved up along each axis."""


def climb(
    policy: Policy,
    frame: State,
    centre: Array,
    surface: Surface,
    bends: tuple[Array, Array],
    trust: float,
) -> tuple[Array, bool]:
    """The best feasible rule within `trust` of `centre`, and whether the trust held it back."""
    values, vectors = bends
    slope, axes = vectors.T @ surface.gradient, frame["axes"] @ vectors
    # A gradient that could be noise earns only a short step, so the next batch can still undo it.
    evidence = float(surface.gradient @ np.linalg.solve(surface.gradient_cov, surface.gradient))
    trust = min(trust, 1.0) if policy.feasible.is_curved else trust
    damping, trust = 0.0, min(trust, max(0.07, (evidence / (surface.d + 7)) ** 2))
    for _ in range(60):
        stiff = values + damping
        target = centre + axes @ (slope / stiff)
        target = _in_box(policy, target, frame, stiff, vectors)
        length = math.hypot(*frame["dual"] @ (target - centre))
        if length <= 1.2 * trust:
            break
        damping += (length / trust - 1) * float(stiff.min())
    return policy.feasible.walk(centre, target - centre), damping > 0


def _in_box(policy: Policy, point: Array, frame: State, values: Array, vectors: Array) -> Array:
    """The feasible rule that loses least against `point`, at this curvature."""
    if not policy.feasible.has_walls:
        return point
    root = np.sqrt(values)[:, None] * (vectors.T @ frame["dual"])
    return policy.feasible.within_walls(point, root)


def perturb(
    policy: Policy,
    state: State,
    surface: Surface,
    bends: tuple[Array, Array],
    agents: float,
    cap: Array,
) -> tuple[Array, Array, int]:
    """The rule to publish, the spread of offers around it, and the odds: one in so many is moved
    up in each direction, and as many down."""
    frame, params, d = state["frame"], state["params"], surface.d
    values, vectors = bends
    bend = surface.gentlest()
    # In each direction, spend on perturbing a fixed multiple of what ignorance will still cost.
    quiet = state["direct"]["quiet"] > 0
    known = bend / np.where(quiet, state["direct"]["doubt"], surface.gradient_cov.diagonal())
    boldness = np.where(quiet, BOLDNESS / 8, BOLDNESS)
    rate = agents / state["noise"]
    cost = 2 * boldness / (known + np.sqrt(known**2 + 4 * boldness * rate))
    sd = np.minimum(np.sqrt(cost / bend), WIDEST / math.sqrt(max(d, 2)))
    axes = carry(policy, params, frame)["axes"]

    room = cap
    if policy.feasible.has_walls:
        # Next to a wall, the published rule steps back from it by as much as the same budget buys.
        push = frame["dual"].T @ surface.gradient
        wall = policy.feasible.room(params)
        back = np.divide(cost.mean(), np.abs(push), out=np.full(len(push), np.inf), where=push != 0)
        room = np.minimum(np.minimum(wall + back, policy.feasible.width / 2), cap)
        room = np.where(policy.feasible.free, room, np.inf)

    # Few agents moved far show the curvature, and many moved a little keep the gradient unbiased.
    share = max(2 * math.exp(np.log(sd).sum() / d), float(sd.max()) ** 2)
    share = max(share, float(((np.abs(axes) @ sd / cap) ** 2).max()), 60 / agents)
    odds = min(max(round(2 / share), 3), RAREST)
    spread = axes * (sd * math.sqrt(odds / 2))
    if room.min() < math.inf:
        spread = confine(policy, params, spread, room)
    if not policy.feasible.has_walls:
        return params, spread, odds
    root = np.sqrt(values)[:, None] * (vectors.T @ frame["dual"])
    inner = policy.feasible.inset(np.abs(spread).sum(axis=1))
    return inner.within_walls(params, root), spread, odds


def confine(policy: Policy, params: Array, spread: Array, room: Array) -> Array:
    """Shrink `spread` until no offer differs from `params` by more than `room`. Only the
    combinations that move a cramped parameter shrink."""
    tight = np.abs(spread).sum(axis=1) / room
    for j in np.flatnonzero(tight > 1):
        row = spread[j]
        if (excess := np.abs(row).sum() / room[j]) > 1:
            spread = spread - np.outer(spread @ row, row) * (1 - 1 / excess) / (row @ row)
    reach = np.abs(spread).sum(axis=1)
    if policy.feasible.is_curved:  # normalising an offer moves it a little more
        reach = reach + np.abs(params) * (reach @ reach) / 2
    return spread / max(1.0, float((reach / room).max()) * (1 + 1e-9))


def interval(
    policy: Policy, state: State, surface: Surface, curvature: Curvature, spread: Array
) -> State:
    """95% intervals for the best rule, all parameters at once: the delta method with a cautious
    curvature, and Bonferroni's correction."""
    frame, centre, params = state["frame"], state["centre"], state["params"]
    # Only what the experiment has shown counts, and not the hope that an axis is quiet.
    surface, direct = Surface(vars(surface)), state["direct"]
    surface.correct(
        direct["quiet"] * (direct["rest"] @ frame["axes"]), direct["quiet"] * direct["doubt"]
    )
    values, vectors = curvature.bends(caution=1.0, least=0.7)
    inverse = frame["axes"] @ (vectors / values) @ vectors.T
    there = surface.shift(offset(policy, frame, centre, params))[1 : 1 + surface.d]
    errors = inverse @ there
    half = ndtri(1 - 0.025 / surface.d) * np.sqrt(np.abs(np.vecdot(errors @ surface.cov, errors)))
    # Perturbing finds the top of a smoothed hill, which lies within their reach of the real one.
    half += np.sqrt(np.vecdot(spread, spread))
    top = params + inverse @ (there @ surface.mean)
    low, high = policy.feasible.low, policy.feasible.high
    top = _in_box(policy, top, frame, values, vectors)
    if policy.feasible.is_curved:
        half += np.abs(params) * (half @ half) / 8
        top, low, high = policy.project(top), np.array(-1.0), np.array(1.0)
    dual = frame["dual"].T
    return {
        "low": (np.minimum(top, params) - half).clip(low, high),
        "high": (np.maximum(top, params) + half).clip(low, high),
        "gradient": dual @ surface.gradient,
        "gradient_se": np.sqrt(np.abs(np.vecdot(dual @ surface.gradient_cov, dual))),
    }
