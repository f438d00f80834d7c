"""Gradient ascent without a gradient."""

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.learning.learner import Learner, State, require_positive
from abm.learning.preconditioner import adagrad_step, orthonormal_basis, score_metric


class Flaxman(Learner):
    """Zeroth-order search: one random rule for everybody each period, and a step on its result.

    Everybody gets the rule β + δu, for a random unit vector u. With V the period's mean objective,
    (V − b)·u/δ is proportional, in expectation, to the gradient of the objective smoothed over a
    ball. It needs nothing but V, so it works under any allocation.

    From Flaxman, Kalai and McMahan (2005), who have b = 0. Here b is a running mean of earlier
    periods, which leaves the expectation as it is and removes the noise of the objective's level.

    Args:
        perturbation: δ in step t is this times t^(−1/4), in standard deviations of the score.
        step: The longest step, in the same units.

    Example:
        model = abm.Simulation(abm.load_scenario("classification"), abm.Flaxman(), agents=500)
        model.run(5)
        model.planner.state["params"]
    """

    perturbation: float = 0.3
    step: float = 0.2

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
        move = self._random_move(state, problem)
        return Offer(problem.policy.feasible.nearest(state["params"] + move, state["metric"]))

    def tell(self, state: State, batch: Batch) -> State:
        value = float(batch.value.mean())
        if not state["steps"]:
            return state | {"metric": score_metric(batch), "level": value, "steps": 1}
        move = batch.offer.params - state["params"]
        state = self._step_along(state, batch.problem, move, value - state["level"])
        return state | {"level": (state["level"] + value) / 2}

    def _random_move(self, state: State, problem: Problem) -> Array:
        """This step's δu."""
        basis = orthonormal_basis(problem.policy.feasible, state["params"], state["metric"])
        u = np.random.default_rng([problem.seed, state["steps"]]).normal(size=basis.shape[1])
        return basis @ (self._radius(state) * u / np.linalg.norm(u))

    def _step_along(self, state: State, problem: Problem, move: Array, gain: float) -> State:
        """The state after a step, given that a `move` of the rule brought this `gain`."""
        gradient = gain * (state["metric"] @ move) / self._radius(state) ** 2
        state = adagrad_step(state, problem.policy.feasible, gradient, self.step)
        return state | {"steps": state["steps"] + 1}

    def _radius(self, state: State) -> float:
        return self.perturbation * state["steps"] ** -0.25
