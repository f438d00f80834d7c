"""A learner with nothing to tune.

Offers are perturbed in coordinates that the reports make free of units (`frame`). What comes of
them (`reading`) updates a local quadratic model of the objective (`surface`), from which follow a
trust-region Newton step and the size of the next perturbations (`plan`). Under a capacity each
agent's cutoff is shifted so as to cancel its perturbation at the margin (`side_effects`).
"""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.errors import InputError
from abm.learning.auto import plan, side_effects
from abm.learning.auto.absorb import absorb, first_look, jumped
from abm.learning.auto.frame import carry
from abm.learning.auto.reading import add_batch, begin_trial, continues
from abm.learning.auto.surface import Surface
from abm.learning.competition import needs_capacity
from abm.learning.learner import Learner, State
from abm.learning.steps import Sizes

FIRST = 0.1
"""The first perturbations, as a share of each parameter."""
PATIENCE, LONGEST = 0.14, 25
"""A trial lasts this share of the calm before it, and at most so many periods."""


class Auto(Learner):
    """Experiments and steps at sizes that it finds for itself, with or without a capacity.

    It perturbs each agent's rule, and tracks the objective's gradient g and curvature H near the
    published rule with a Kalman filter. Each step is Newton's,

        β ← β − H⁻¹·g,

    within a trust region. Under a capacity g is Sahoo and Wager's gradient. The state's `low` and
    `high` are 95% intervals for the best rule. `docs/auto.md` describes the method.

    Args:
        cap: How far a parameter of an offer may differ from the published rule's: one number, or
            one for each. By default there is no limit.

    Example:
        model = abm.Simulation(abm.load_scenario("pricing"), abm.Auto(), agents=500)
        model.run(5)
        model.planner.state["params"]
    """

    cap: Sizes | None = None

    def objection(self, problem: Problem) -> str | None:
        policy, allocation = problem.policy, problem.allocation
        if not policy.feasible.directions(policy.start).size:
            return "no parameter is free to move"
        return needs_capacity(allocation)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        policy = problem.policy
        # A cutoff cannot be shifted before scores have been seen.
        width = 0.0 if problem.allocation.competitive else FIRST
        return _blind(policy, np.array(policy.start), width, self._cap(policy))

    def ask(self, state: State, problem: Problem) -> Offer:
        offer = state["offer"]
        levels = (-1, *[0] * (offer["odds"] - 2), 1)
        return Offer(
            offer["params"], offer["spread"], offer.get("shifts"), levels, offer.get("cutoff")
        )

    def tell(self, state: State, batch: Batch) -> State:
        policy = batch.problem.policy
        if len(batch) - (0 if batch.opted_out is None else np.count_nonzero(batch.opted_out)) < 2:
            return state
        if "frame" in state:
            state = dict(state)
        elif search := _search(state, batch, self._cap(policy)):
            return search
        else:
            state = first_look(batch)
        if state["trial"] and not continues(state["trial"], batch.offer):
            absorb(state, batch)
        trial = state["trial"] or begin_trial(batch.offer)
        state["trial"] = trial = add_batch(trial, batch, state["side"]["price"])
        # The longer things have been calm, the less one more batch changes, so trials lengthen.
        if trial["periods"] >= min(PATIENCE * state["calm"], LONGEST) or jumped(state):
            absorb(state, batch)
            _replan(state, batch, self._cap(policy))
        if batch.cutoff is not None:
            state["offer"] = state["offer"] | {"cutoff": side_effects.cutoff(state, batch)}
        return state

    def is_guessing(self, state: State) -> bool:
        """Whether the offer in `state` is the first guess, sized without a look at any report."""
        return "frame" not in state and state["width"] <= FIRST

    def _cap(self, policy: Policy) -> Array:
        if self.cap is None:
            return np.full(policy.size, math.inf)
        cap = policy.per_parameter("cap", self.cap)
        if not (cap > 0)[policy.feasible.free].all():
            raise InputError(f"cap must be above zero, or nothing can be learnt; got {self.cap}.")
        return np.where(cap > 0, cap, math.inf)


def _blind(policy: Policy, params: Array, width: float, cap: Array) -> State:
    """The state while only the rule and its box hint at the units."""
    feasible = policy.feasible
    box = np.where(np.isfinite(feasible.width), feasible.width, 0)
    sizes = np.where(params, np.abs(params), box / 2)
    if feasible.is_curved or (width > FIRST and not sizes.any()):
        sizes = np.ones(policy.size)
    basis = feasible.directions(params)
    spread = sizes[:, None] * basis * width * min(1, math.sqrt(2 / basis.shape[1]))
    room = np.minimum(cap, feasible.room(params))
    if width > FIRST:
        room = cap  # a search may run into the walls
    spread = spread[:, spread.any(axis=0) & ~spread[room == 0].any(axis=0)]
    spread = plan.confine(policy, params, spread, np.where(room > 0, room, np.inf))
    offer = {"params": params, "spread": spread if spread.size else None, "odds": 3}
    return {"params": params, "offer": offer, "width": width}


def _search(state: State, batch: Batch, cap: Array) -> State | None:
    """While everybody fares the same there is no slope, so offers spread further each period until
    somebody does better. Learning then starts from that agent's offer. None if it can now."""
    policy, params, value = batch.problem.policy, state["params"], batch.value
    if value.max() == value.min():
        return _blind(policy, params, min(2 * max(state["width"], FIRST), 1e3), cap)
    if state["width"] <= FIRST or not batch.offer.directions:
        return None
    if value.max() > np.median(value):
        params = batch.offers[:, value.argmax()].copy()
        return _blind(policy, params, FIRST, cap)
    return None


def _replan(state: State, batch: Batch, cap: Array) -> None:
    """Step, and set the next offer."""
    policy, frame, surface = batch.problem.policy, state["frame"], Surface(state["surface"])
    curvature = surface.curvature()
    bends = curvature.bends()
    state["params"], state["held"] = plan.climb(
        policy, frame, state["centre"], surface, bends, state["trust"]
    )
    params, spread, odds = plan.perturb(policy, state, surface, bends, len(batch), cap)
    state |= plan.interval(policy, state, surface, curvature, spread)
    state["offer"] = {"params": params, "spread": spread, "odds": odds}
    if batch.cutoff is not None:
        sizes = np.linalg.norm(carry(policy, params, frame)["dual"] @ spread, axis=0)
        nudge = sizes.max() * state["scales"]["scale"]
        state["offer"]["shifts"] = np.append(side_effects.score_slope(state) @ spread, nudge)
        state["offer"]["spread"] = np.hstack([spread, np.zeros((policy.size, 1))])
