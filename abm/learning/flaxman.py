"""Gradient ascent without a gradient (Flaxman, Kalai and McMahan 2005).

Everybody gets the one rule β + δu, for a random unit vector u. With V the period's mean objective,
(V − b)·u/δ is proportional, in expectation, to the gradient of the objective smoothed over a ball.
The paper has b = 0; a running mean of earlier periods leaves the expectation as it is, and removes
the noise that comes from the objective's level.
"""

import numpy as np

from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.learning.learner import Learner, State
from abm.learning.ruler import climb, frame, measure, nearest, require_positive


class Flaxman(Learner):
    """Zeroth-order search: one random rule for everybody each period, and a step on its result."""

    perturbation: float = 0.3
    """δ in step t is this times t^(−1/4), in standard deviations of the score."""
    step: float = 0.2
    """The longest step, in the same units."""

    @property
    def reads(self) -> tuple[str, ...]:
        return ("reports", "score", "value")

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_positive("perturbation", self.perturbation)
        require_positive("step", self.step)
        return {"params": problem.policy.start, "steps": 0}

    def ask(self, state: State, problem: Problem) -> Offer:
        if not state["steps"]:
            return Offer(state["params"])
        axes = frame(problem.policy, state["params"], state["metric"])
        u = np.random.default_rng([problem.seed, state["steps"]]).normal(size=axes.shape[1])
        move = axes @ (self._radius(state) * u / np.linalg.norm(u))
        return Offer(nearest(problem.policy, state["params"] + move, state["metric"]))

    def tell(self, state: State, batch: Batch) -> State:
        value = float(batch.value.mean())
        if not state["steps"]:
            return state | {"metric": measure(batch), "level": value, "steps": 1}
        move = batch.offer.params - state["params"]
        gradient = (value - state["level"]) * (state["metric"] @ move) / self._radius(state) ** 2
        state = climb(state, batch.problem.policy, gradient, self.step)
        return state | {"level": (state["level"] + value) / 2, "steps": state["steps"] + 1}

    def _radius(self, state: State) -> float:
        return self.perturbation * state["steps"] ** -0.25
