"""What the gradient learners share: perturbing each parameter, and stepping along a gradient."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.feasible import FeasibleSet
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.errors import InputError, unknown
from abm.learning.learner import Learner, State

type Sizes = float | Sequence[float]
"""One number for all parameters, or one for each."""

SCHEDULES: dict[str, Callable[[int], float]] = {
    "harmonic": lambda t: 2 / (t + 1),
    "root": lambda t: 1 / math.sqrt(t),
    "log": lambda t: 1 / (2 + math.log(t)),
    "constant": lambda t: 1.0,
}
"""What multiplies the step size in step t = 1, 2, ..."""
_TINY = np.finfo(float).tiny
"""Stands for the length of a direction that moves no parameter, which then gets a weight of 0."""


class Stepping(Learner):
    """Perturbs each parameter on its own, and steps along the slopes of the objective."""

    perturbation: Sizes = 0.1
    """A parameter with zero is not perturbed."""
    step: Sizes = 0.2
    schedule: str = "constant"
    """One of SCHEDULES."""

    @property
    def reads(self) -> tuple[str, ...]:
        return ("draws", "value")

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        if self.schedule not in SCHEDULES:
            raise unknown("schedule", self.schedule, SCHEDULES)
        policy = problem.policy
        sizes, step = (self._sizes(name, policy) for name in ("perturbation", "step"))
        sizes[~policy.feasible.free] = 0
        if not sizes.any():
            raise InputError(
                "perturbation must be above zero for a parameter that is free to move."
            )
        spread = np.diag(sizes)[:, sizes > 0]
        return {"params": policy.start, "steps": 0, "step": step, "spread": spread}

    def ask(self, state: State, problem: Problem) -> Offer:
        return Offer(state["params"], state["spread"])

    def tell(self, state: State, batch: Batch) -> State:
        return self._ascend(state, batch, *plain_gradient(batch))

    def _ascend(self, state: State, batch: Batch, gradient: Array, errors: Array) -> State:
        steps, step, spread = state["steps"] + 1, state["step"], batch.offer.spread
        if spread is not None and spread.shape != state["spread"].shape:  # imported by a study
            step = _shared_steps(step, spread)
        params = state["params"] + SCHEDULES[self.schedule](steps) * step * gradient
        return state | {
            "params": batch.problem.policy.feasible.project(params),
            "steps": steps,
            "gradient": gradient,
            "gradient_se": errors,
        }

    def _sizes(self, name: str, policy: Policy) -> Array:
        sizes = policy.per_parameter(name, given := getattr(self, name))
        if not (np.isfinite(sizes).all() and (sizes >= 0).all()):
            raise InputError(f"{name} must be finite, and not negative; got {given}.")
        return sizes


def _shared_steps(step: Array, spread: Array) -> Array:
    """Parameters that were perturbed together move together, by the smallest of their steps."""
    shared = step.copy()
    for together in spread.T != 0:
        shared[together] = step[together].min(initial=np.inf)
    return shared


def per_unit(offer: Offer, feasible: FeasibleSet) -> Array:
    """The matrix that turns slopes on the signs into slopes on the parameters, for an offer in
    which each parameter has one sign at most. Parameters with the same sign share its slope."""
    assert offer.spread is not None
    half = offer.spread  # half the distance between the offers with either sign
    if feasible.has_walls:  # next to which they lie closer together
        centre = offer.params[:, None]
        half = (feasible.project(centre + half) - feasible.project(centre - half)) / 2
    squares = np.vecdot(half.T, half.T)
    return feasible.tangent(offer.params, half / np.maximum(squares, _TINY))


def combined(weights: Array, slopes: Array, variances: Array) -> tuple[Array, Array]:
    """The gradient and its standard errors, as `weights` of slopes on independent signs."""
    return weights.dot(slopes), np.sqrt((weights * weights).dot(variances))


def plain_gradient(batch: Batch) -> tuple[Array, Array]:
    """The objective's slope in each parameter's own perturbation, and the standard errors."""
    feasible, fit = batch.problem.policy.feasible, batch.regress(batch.value)
    if len(batch.draws) == feasible.size and not (feasible.is_curved or feasible.has_walls):
        assert batch.offer.spread is not None
        sizes = batch.offer.spread.diagonal()
        if min(sizes.tolist()) > 0:  # each parameter has its own sign, so a division will do
            return fit.slopes[0] / sizes, fit.errors[0] / sizes
    return combined(per_unit(batch.offer, feasible), fit.slopes[0], fit.errors[0] ** 2)
