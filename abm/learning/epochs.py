"""Zeroth-order search for effects that take time to show."""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.errors import require_count
from abm.learning.flaxman import Flaxman
from abm.learning.learner import State
from abm.learning.preconditioner import score_metric

MEASURED = 1 / 3
"""The share of an epoch, at its end, over which the objective is averaged."""


class Epochs(Flaxman):
    """Zeroth-order search that holds each random rule for an epoch, until its effects have shown.

    Where the past decays geometrically, the objective late in an epoch is nearly the rule's own in
    the long run. Everybody gets β + δu for one epoch and β − δu for the next, for a random unit
    vector u. With V₊ and V₋ the mean objectives at their ends, (V₊ − V₋)·u/δ is proportional, in
    expectation, to the long-run gradient smoothed over a ball, and β takes a step along it.

    From the zeroth-order method of Ray, Ratliff, Drusvyatskiy and Fazel (2022), who step after
    every epoch on V₊ alone. The mirrored epoch removes the noise of the objective's level.

    Args:
        periods: The first epoch's length: about the time in which nine tenths of an effect show.
            Those of step t are 1 + log₁₀₀ t times as long, so that the rest falls as 1/√t.
        perturbation: δ in step t is this times t^(−1/4), in standard deviations of the score.
        step: The longest step, in the same units.

    Example:
        model = abm.Simulation(abm.load_scenario("training"), abm.Epochs(periods=3), agents=500)
        model.run(8)
        model.planner.state["params"]
    """

    periods: int = 6
    step: float = 0.5

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        require_count("periods", self.periods)
        return super().begin(problem, baseline) | {"values": []}

    def ask(self, state: State, problem: Problem) -> Offer:
        if not state["steps"]:
            return Offer(state["params"])
        in_second_epoch = len(state["values"]) >= self._length(state)
        return Offer(self._rules(state, problem)[in_second_epoch])

    def tell(self, state: State, batch: Batch) -> State:
        if not state["steps"]:
            return state | {"metric": score_metric(batch), "steps": 1}
        held = self.ask(state, batch.problem).params
        if not np.allclose(batch.offer.params, held, rtol=1e-12, atol=0):
            return state  # late outcomes of an earlier rule
        values, length = [*state["values"], float(batch.value.mean())], self._length(state)
        if len(values) < 2 * length:
            return state | {"values": values}
        ends = np.reshape(values, (2, length))[:, -math.ceil(MEASURED * length) :].mean(axis=1)
        first, second = self._rules(state, batch.problem)
        state = self._step_along(state, batch.problem, first - second, ends[0] - ends[1])
        return state | {"values": []}

    def _rules(self, state: State, problem: Problem) -> list[Array]:
        """Those of this step's two epochs."""
        move, feasible = self._random_move(state, problem), problem.policy.feasible
        return [feasible.nearest(state["params"] + it, state["metric"]) for it in (move, -move)]

    def _length(self, state: State) -> int:
        return round(self.periods * (1 + math.log(state["steps"], 100)))
