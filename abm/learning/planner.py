"""The planner: the Mesa agent who makes a learner's offers, and stops it if it runs away."""

import math

import mesa
import numpy as np

from abm._numerics.arrays import Array, read_only
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.errors import InputError, RunError
from abm.learning.learner import Learner, State

RUNAWAY = 1e9
"""Parameters this many times the starting rule's size have diverged."""
COLLAPSE = 1e4
"""So has a rule far from the start, whose objectives have fallen by so many times their size."""


class Planner(mesa.Agent):
    """The Mesa agent who employs a learner. It keeps the learner's state, makes its offers
    feasible, and stops it if it diverges.

    Args:
        model: The Mesa model that it belongs to.
        learner: Who chooses the offers.
        problem: What the learner may know.
        state: The learner's first state, from its `begin`.

    Example:
        model = abm.Simulation(abm.load_scenario("classification"), abm.Iterative(), agents=500)
        model.run(3)
        model.planner.state["params"]
    """

    def __init__(self, model: mesa.Model, learner: Learner, problem: Problem, state: State) -> None:
        super().__init__(model)
        self.learner, self.problem = learner, problem
        self._size = max(1.0, float(np.linalg.norm(problem.policy.start)))
        self._design: object = None
        self._spreads: tuple[Array | None, Array | None] = (None, None)
        self._floor: float | None = None
        self.state = self._checked(state)

    def offer(self) -> Offer:
        """The learner's next offer, as a copy that it cannot go on to change in place."""
        params = self.state["params"]
        feasible = params.tobytes()
        offer = self.learner.ask(self.state, self.problem)
        if not isinstance(offer, Offer):
            raise InputError(f"{type(self.learner).__name__}.ask must return an abm.Offer.")
        # To save time each period, only what has changed is checked and copied again.
        design = _fingerprint(offer.spread), _fingerprint(offer.cutoff_spread), tuple(offer.levels)
        if design != self._design:
            self._spreads, self._design = self._copy_spreads(offer), design
        if offer.policy or offer.params is not params or params.tobytes() != feasible:
            offer.check(self.problem.policy)
            feasible = self._feasible(offer.params).tobytes()
        params = np.frombuffer(feasible)
        spread, cutoff_spread = self._spreads
        rest = offer.levels, offer.cutoff, offer.one_at_a_time, offer.policy
        return Offer(params, spread, cutoff_spread, *rest)

    def _copy_spreads(self, offer: Offer) -> tuple[Array | None, Array | None]:
        offer.check(self.problem.policy)
        spreads = offer.spread, offer.cutoff_spread
        if not all(each is None or np.isfinite(each).all() for each in spreads):
            raise RunError(f"the learner's perturbations are not finite, at {offer.params}.")
        one, other = (s if s is None else read_only(np.array(s, float)) for s in spreads)
        return one, other

    def learn(self, batch: Batch) -> None:
        """Tell the learner of a `batch`, and keep its new state."""
        if self.learner.participants_only and batch.opted_out is not None:
            batch = batch.participants
            if len(batch) <= self.problem.policy.size + 1:
                return  # too few to fit anything on
        value, params = batch.value, batch.offer.params
        if self._floor is None:
            size = max(np.ptp(value), np.abs(value).max())
            self._floor = value.min() - COLLAPSE * (size or math.inf)
        elif value[0] < self._floor and value.max() < self._floor and self._far(params):
            raise _diverged(params)
        self.state = self._checked(self.learner.tell(self.state, batch))

    def hear(self, batch: Batch) -> None:
        """Tell the learner of outcomes that come before or after the `batch` is due."""
        self.state = self._checked(self.learner.tell_outcomes(self.state, batch))

    def __repr__(self) -> str:
        rule = zip(self.problem.policy.names, self.state["params"], strict=True)
        params = ", ".join(f"{name}={value:.6g}" for name, value in rule)
        return f"<Planner with {self.learner}, at {params}>"

    def _far(self, params: Array) -> bool:
        return bool(np.linalg.norm(params - self.problem.policy.start) > self._size)

    def _checked(self, state: State) -> State:
        size = self.problem.policy.size
        params = np.asarray(state.get("params") if isinstance(state, dict) else None)
        if params.shape != (size,) or params.dtype.kind not in "iuf":
            raise InputError(
                f"{type(self.learner).__name__} must return its state: a dict whose 'params' holds"
                f" {size} numbers."
            )
        return state | {"params": self._feasible(params)}

    def _feasible(self, params: Array) -> Array:
        feasible = self.problem.policy.project(params.astype(float))
        if not math.hypot(*feasible.tolist()) < RUNAWAY * self._size:
            raise _diverged(params)
        return feasible


def _fingerprint(spread: object) -> object:
    return (spread.shape, spread.tobytes()) if isinstance(spread, np.ndarray) else type(spread)


def _diverged(params: Array) -> RunError:
    return RunError(f"the learner diverged, to the parameters {params}. Try a smaller step.")
