"""The planner: the Mesa agent who makes a learner's offers, and stops it if it runs away."""

import math

import mesa
import numpy as np

from abm.arrays import Array, read_only
from abm.batch import Batch, Problem
from abm.errors import InputError, RunError
from abm.learning.learner import Learner, State
from abm.offer import Offer

RUNAWAY = 1e9
"""Parameters this many times the starting rule's size have diverged."""
COLLAPSE = 1e4
"""So has a rule far from the start, whose objectives have fallen by so many times their size."""


class Planner(mesa.Agent):
    def __init__(self, model: mesa.Model, learner: Learner, problem: Problem, state: State) -> None:
        super().__init__(model)
        self.learner, self.problem = learner, problem
        self._size = max(1.0, float(np.linalg.norm(problem.policy.start)))
        self._was: list[bytes | None] = []
        self._spreads: list[Array | None] = []
        self._floor: float | None = None
        self.state = self._checked(state)

    def offer(self) -> Offer:
        feasible = self.state["params"].tobytes()
        offer = self.learner.ask(self.state, self.problem)
        if not isinstance(offer, Offer):
            raise InputError(f"{type(self.learner).__name__}.ask must return an abm.Offer.")
        offer.check(self.problem.policy)
        checked = offer.params is self.state["params"] and offer.params.tobytes() == feasible
        params = offer.params.copy() if checked else self._feasible(offer.params)
        params.setflags(write=False)
        spreads = offer.spread, offer.cutoff_spread
        # Copies keep the record true if the learner goes on to change its arrays in place. One copy
        # serves until they do change.
        if (current := [None if each is None else each.tobytes() for each in spreads]) != self._was:
            if not all(each is None or np.isfinite(each).all() for each in spreads):
                raise RunError(f"the learner's perturbations are not finite, at {params}.")
            self._was = current
            self._spreads = [s if s is None else read_only(np.array(s, float)) for s in spreads]
        return Offer(params, self._spreads[0], self._spreads[1], offer.levels, offer.cutoff)

    def learn(self, batch: Batch) -> None:
        value, params = batch.value, batch.offer.params
        if self._floor is None:
            size = max(np.ptp(value), np.abs(value).max())
            self._floor = value.min() - COLLAPSE * (size or math.inf)
        elif value[0] < self._floor and value.max() < self._floor and self._far(params):
            raise _diverged(params)
        self.state = self._checked(self.learner.tell(self.state, batch))

    def _far(self, params: Array) -> bool:
        return bool(np.linalg.norm(params - self.problem.policy.start) > self._size)

    def _checked(self, state: State) -> State:
        shape, name = (self.problem.policy.size,), type(self.learner).__name__
        params = np.asarray(state.get("params") if isinstance(state, dict) else None)
        if params.shape != shape or params.dtype.kind not in "iuf":
            raise InputError(
                f"{name} must return its state: a dict whose 'params' holds {shape[0]} numbers."
            )
        return state | {"params": self._feasible(state["params"])}

    def _feasible(self, params: Array) -> Array:
        feasible = self.problem.policy.project(np.array(params, dtype=float))
        if not math.hypot(*feasible.tolist()) < RUNAWAY * self._size:
            raise _diverged(params)
        return feasible


def _diverged(params: Array) -> RunError:
    return RunError(f"the learner diverged, to the parameters {params}. Try a smaller step.")
