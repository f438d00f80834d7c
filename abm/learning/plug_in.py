"""The two-stage plug-in."""

from typing import ClassVar

import numpy as np
from scipy.optimize import minimize

from abm._numerics.arrays import Array
from abm._numerics.least_squares import LeastSquares
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.errors import RunError, require_count
from abm.learning.counterfactual import (
    counterfactual_objection,
    observations,
    usual_treatment,
    worth,
)
from abm.learning.learner import Learner, State, require_positive
from abm.learning.preconditioner import orthonormal_basis, score_metric, score_unit

KEPT = 100_000
"""About the most agents that stage one keeps."""


class PlugIn(Learner):
    """Two stages: fit how rules shift the data, then keep the rule that is best by that model.

    The data are taken to form a location family:

        z = z₀ + μ·β,  with z₀ independent of the rule.

    Stage one gives each agent a random rule, and fits μ by least squares. Stage two maximises the
    mean of v(z₀ + μ·β; β). From Miller, Perdomo and Zrnic (2021), who draw fresh z₀; stage one's
    residuals serve here.

    The random rules are sized on the reports of a baseline, so stage one begins in period 1. No
    outcome of the baseline is used. In a study, a first wave under the starting rule sizes them.

    Args:
        perturbation: Stage one's, along each direction, in standard deviations of the score.
        periods: Stage one's length.
        reach: How far stage two may go along each direction, since a fitted model need not have a
            maximum.

    Example:
        scenario = abm.load_scenario("classification")
        model = abm.Simulation(scenario, abm.PlugIn(periods=2), agents=500)
        model.run(5)
        model.planner.state["params"]
    """

    perturbation: float = 0.5
    periods: int = 5
    reach: float = 5.0
    wants_baseline: ClassVar[bool] = True
    participants_only: ClassVar[bool] = True

    def objection(self, problem: Problem) -> str | None:
        return counterfactual_objection(problem)

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_positive("perturbation", self.perturbation)
        require_positive("reach", self.reach)
        require_count("periods", self.periods)
        state = {"params": problem.policy.start}
        if baseline is None or len(baseline) <= problem.policy.size + 1:  # nearly all opted out
            return state
        return state | _stage_one(baseline)

    def ask(self, state: State, problem: Problem) -> Offer:
        if "seen" in state:
            return Offer(state["params"], self.perturbation * state["axes"])
        return Offer(state["params"])

    def tell(self, state: State, batch: Batch) -> State:
        policy = batch.problem.policy
        if "axes" not in state:
            return state | _stage_one(batch)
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


def _stage_one(batch: Batch) -> State:
    """Its directions, of unit length on the reports of a `batch` under the starting rule."""
    policy = batch.problem.policy
    axes = orthonormal_basis(policy.feasible, policy.start, score_metric(batch))
    return {"axes": axes, "reference": usual_treatment(batch), "seen": []}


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
    """Stage two: the best rule `start + axes @ u`, with each entry of u within `reach`."""
    policy, features = problem.policy, len(problem.policy.features)
    shift = LeastSquares(rules).slopes(data)
    if np.array_equal(outcome, outcome.round()):
        shift[features:] = 0  # labels, which cannot move by a fraction
    earned = shift @ rules
    reports = data[:features] - earned[:features]
    outcome = outcome - earned[features:].reshape(outcome.shape)

    def values(u: Array) -> Array:
        rule = policy.feasible.retract((policy.start + axes @ u)[:, None])
        moved = shift @ rule
        score = policy.score(reports + moved[:features], rule) + noise
        shifted = outcome + moved[features:].reshape(*outcome.shape[:-1], 1)
        return worth(problem, score, given, shifted, score_unit(score))

    origin = np.zeros(axes.shape[1])
    start = values(origin)
    level = start.mean()
    unit = start.std() if np.ptp(start) else abs(level) or 1.0
    found = minimize(
        lambda u: (level - values(u).mean()) / unit,
        origin,
        method="SLSQP",
        bounds=[(-reach, reach)] * len(origin),
        constraints=policy.feasible.walls(policy.start, axes),
        options={"ftol": 1e-8, "maxiter": 500},
    )
    if not found.success:
        raise RunError(f"the plug-in found no best rule for its fitted model: {found.message}.")
    return policy.project(policy.start + axes @ found.x)
