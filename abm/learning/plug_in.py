"""The two-stage plug-in (Miller, Perdomo and Zrnic 2021), for data that form a location family:

    z = z₀ + μ·β,  with z₀ independent of the rule.

Stage one gives each agent a random rule, and fits μ by least squares. Stage two maximises the mean
of v(z₀ + μ·β; β), and keeps the result. The paper draws fresh z₀; stage one's residuals serve here.
"""

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.errors import RunError, require_count
from abm.learning.counterfactual import (
    counterfactual_objection,
    observations,
    usual_treatment,
    worth,
)
from abm.learning.learner import Learner, State
from abm.learning.ruler import frame, measure, require_positive, score_unit, whiten

KEPT = 100_000
"""About the most agents that stage one keeps."""


class PlugIn(Learner):
    """Two stages: fit how rules shift the data, then keep the rule that is best by that model."""

    perturbation: float = 0.5
    """Stage one's, along each direction, in standard deviations of the score."""
    periods: int = 5
    """Stage one's length, after a first period that sets the units."""
    reach: float = 5.0
    """How far stage two may go along each direction: a fitted model need not have a maximum."""

    def objection(self, problem: Problem) -> str | None:
        return counterfactual_objection(problem)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_positive("perturbation", self.perturbation)
        require_positive("reach", self.reach)
        require_count("periods", self.periods)
        return {"params": problem.policy.start}

    def ask(self, state: State, problem: Problem) -> Offer:
        if "seen" in state:
            return Offer(state["params"], self.perturbation * state["axes"])
        return Offer(state["params"])

    def tell(self, state: State, batch: Batch) -> State:
        policy = batch.problem.policy
        if "axes" not in state:
            axes = frame(policy, policy.start, measure(batch))
            return state | {"axes": axes, "reference": usual_treatment(batch), "seen": []}
        if "seen" not in state or batch.offer.spread is None:
            return state
        columns = {
            "rules": batch.offers,
            "data": observations(batch, state["reference"]),
            "noise": batch.score - policy.score(batch.reports, batch.offers),
            "given": batch.treatment,
            "outcome": batch.outcome,
        }
        stride = 1 + len(batch) * self.periods // KEPT
        seen = [*state["seen"], {name: x[..., ::stride].copy() for name, x in columns.items()}]
        if len(seen) < self.periods:
            return state | {"seen": seen}
        pooled = {name: np.concatenate([part[name] for part in seen], axis=-1) for name in columns}
        params = _optimise(batch.problem, state["axes"], self.reach, **pooled)
        return {"params": params, "axes": state["axes"]}


def _optimise(
    problem: Problem,
    axes: Array,
    reach: float,
    rules: Array,
    data: Array,
    noise: Array,
    given: Array,
    outcome: Array,
) -> Array:
    policy, features = problem.policy, len(problem.policy.features)
    moves = rules - rules.mean(axis=1, keepdims=True)
    moves[np.ptp(rules, axis=1) == 0] = 0
    root = whiten(moves @ moves.T)
    shift = data @ moves.T @ root @ root.T
    if np.array_equal(outcome, outcome.round()):
        shift[features:] = 0  # labels, which cannot move by a fraction
    earned = shift @ rules
    reports = data[:features] - earned[:features]
    outcome = outcome - earned[features:].reshape(outcome.shape)

    def values(u: Array) -> Array:
        rule = (policy.start + axes @ u)[:, None]
        if policy.sphere:  # a box is left to the solver: clipping would bend its gradients
            rule = policy.project(rule)
        moved = shift @ rule
        score = policy.score(reports + moved[:features], rule) + noise
        shifted = outcome + moved[features:].reshape(*outcome.shape[:-1], 1)
        return worth(problem, score, given, shifted, score_unit(score))

    origin = np.zeros(axes.shape[1])
    start = values(origin)
    level, unit = start.mean(), start.std() or 1.0
    bounded = (policy.low < policy.high) & np.isfinite([policy.low, policy.high]).any(axis=0)
    room = (np.array([policy.low, policy.high]) - policy.start)[:, bounded]
    found = minimize(
        lambda u: (level - values(u).mean()) / unit,
        origin,
        method="SLSQP",
        bounds=[(-reach, reach)] * len(origin),
        constraints=[LinearConstraint(axes[bounded], *room)] if bounded.any() else (),
        options={"ftol": 1e-8, "maxiter": 500},
    )
    if not found.success:
        raise RunError(f"the plug-in found no best rule for its fitted model: {found.message}.")
    return policy.project(policy.start + axes @ found.x)
