"""The oracle as a judge (regret) and as a contestant (the `oracle` learner)."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from abm.allocation import Capacity, Threshold
from abm.arrays import Array
from abm.batch import Batch, Problem
from abm.learning.learner import Learner, State
from abm.offer import Offer
from abm.oracle.cycles import LONG_RUN, Cycle, Follower, long_run
from abm.oracle.field import MeanField
from abm.oracle.optimum import best_policy
from abm.scenario import Scenario

SMALL, LARGE = 1 << 12, 1 << 16
"""The sizes of mean field for a search or a long path, and for a final figure."""


class Oracle:
    """The truth about one world. Its answers do not depend on what it was asked before."""

    def __init__(self, world: Scenario) -> None:
        self.world = world
        self._fields: dict[tuple[int, bool, int], MeanField] = {}
        self._rules: dict[bytes, tuple[float, Cycle]] = {}

    def field(self, size: int = LARGE, perturbed: bool = False, scramble: int = 0) -> MeanField:
        kind = size, perturbed, scramble
        if kind not in self._fields:
            self._fields[kind] = MeanField(self.world, *kind)
        return self._fields[kind].afresh()

    @cached_property
    def optimum(self) -> Array:
        return best_policy(self.field(SMALL), self.field())

    @cached_property
    def best(self) -> float:
        return self.objective(self.optimum)

    def objective(self, params: Array) -> float:
        """Under a capacity: at the equilibrium or, if the cutoff stays away, along its path."""
        settled, cycle = self.outlook(params)
        return settled + cycle.gain

    def outlook(self, params: Array) -> tuple[float, Cycle]:
        """A rule's objective with the cutoff held at its equilibrium, and any cycle round that."""
        name = params.tobytes()
        if name not in self._rules:
            rough, cycle = self.field(SMALL), Cycle()
            if isinstance(self.world.allocation, Capacity):
                cycle = long_run(rough, params)[1]  # which also starts the large field's search
            self._rules[name] = self.field().afresh(rough).settle(Offer(params)).objective, cycle
        return self._rules[name]

    def regrets(self, offers: Sequence[Offer]) -> Array:
        """(regret, deployed regret) of each offer.

        The last rule's regret comes from the large field. The others differ from it by what the
        small field says, and since learners stay near where they end, most of its error cancels.
        """
        last = Offer(offers[-1].params)
        optimal = np.allclose(last.params, self.optimum, rtol=1e-12, atol=0)
        settled, cycle = self.outlook(self.optimum if optimal else last.params)
        # A threshold makes agents' objectives jump, so fields take turns and their errors average.
        turns = 16 if isinstance(self.world.allocation, Threshold) else 1
        # Cycles are followed for one long run in all, which the rules share.
        periods = max(4, LONG_RUN // len({offer.params.tobytes() for offer in offers}))
        fields: dict[tuple[bool, int], tuple[Follower, float]] = {}
        found = {_identity(last): settled + cycle.gain}
        restless = {last.params.tobytes(): bool(cycle.gain)}

        def objective(offer: Offer, turn: int) -> float:
            name, kind = _identity(offer), (offer.spread is not None, turn % turns)
            if name not in found:
                if kind not in fields:
                    field = self.field(SMALL, *kind)
                    fields[kind] = Follower(field), settled - field.settle(last).objective
                follower, error = fields[kind]
                rest, rule = follower.field.settle(offer), offer.params.tobytes()
                found[name] = rest.objective + error
                if rule not in restless:  # perturbations are taken to unsettle no stable rule
                    restless[rule] = bool(cycle.gain) or follower.overshoots(offer, rest)
                if restless[rule]:
                    found[name] += follower.cycle(offer, rest, periods).gain
            return found[name]

        earned = [(objective(Offer(o.params), t), objective(o, t)) for t, o in enumerate(offers)]
        return self.best - np.array(earned)


class Scores(NamedTuple):
    """The oracle's view of a run: means over periods, and a column for each measure."""

    regret: float
    deployed_regret: float
    by_period: dict[str, Array]
    cycle: tuple[float, float] | None = None
    """The span of the last rule's cutoff, if it never settles."""


class Judge:
    """The oracle of whichever world is in force in each period."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.available = scenario.turnover == 1
        """Where agents return, today's objective depends on past rules: regret has no meaning."""
        self._oracles: dict[Scenario, Oracle] = {}

    def at(self, period: int) -> Oracle:
        world = self.scenario.at(period)
        return self._oracles.setdefault(world, Oracle(world))

    def learner(self, periods: int) -> Learner:
        starts = sorted({1, *(s.period for s in self.scenario.shocks if s.period <= periods)})
        return Clairvoyant(optima={start: self.at(start).optimum for start in starts})

    def final(self, periods: int, params: Array) -> tuple[float, float]:
        """The objective of `params`, and the optimum, in the world of the last period."""
        if not self.available:
            return np.nan, np.nan
        return self.at(periods).objective(params), self.at(periods).best

    def score(self, offers: Sequence[Offer]) -> Scores:
        """A long run is scored on a stratified sample of periods; the rest are left missing."""
        if not self.available:
            names = ("objective", "regret", "deployed_regret")
            return Scores(np.nan, np.nan, dict.fromkeys(names, np.full(len(offers), np.nan)))
        most = 300 if isinstance(self.scenario.allocation, Capacity) else 1000
        chosen, weights = _strata(len(offers), most, [s.period for s in self.scenario.shocks])
        regrets, best = np.full((2, len(offers)), np.nan), np.full(len(offers), np.nan)
        oracles = [self.at(index + 1) for index in chosen]
        for oracle in dict.fromkeys(oracles):
            indices = chosen[[other is oracle for other in oracles]]
            regrets[:, indices] = oracle.regrets([offers[index] for index in indices]).T
            best[indices] = oracle.best
        regret, deployed = regrets[:, chosen] @ weights / len(offers)
        columns = {
            "objective": best - regrets[0],
            "regret": regrets[0],
            "deployed_regret": regrets[1],
        }
        cycle = self.at(len(offers)).outlook(offers[-1].params)[1]
        return Scores(float(regret), float(deployed), columns, cycle.span)


class Clairvoyant(Learner):
    """Is handed the optimum from each period in which it changes."""

    optima: dict[int, Array]

    @property
    def reads(self) -> tuple[str, ...]:
        return ()

    def begin(self, problem: Problem, baseline: Batch | None) -> State:
        return {"params": self.optima[1], "period": 1}

    def tell(self, state: State, batch: Batch) -> State:
        period = state["period"] + 1
        return {"params": self.optima.get(period, state["params"]), "period": period}


def _identity(offer: Offer) -> tuple[object, ...]:
    arrays = (offer.params, offer.spread, offer.cutoff_spread)
    return (*(None if array is None else array.tobytes() for array in arrays), offer.levels)


def _strata(periods: int, most: int, shocks: list[int]) -> tuple[Array, Array]:
    """Indices of about `most` periods, and how many each stands for. Strata are short at first,
    where learners move most, and the pick within each is random, lest it follow a cycle."""
    if periods <= most:
        return np.arange(periods), np.ones(periods)
    grid = np.linspace(0, 1, most + 1)
    edges = np.arange(most + 1) + np.round((periods - most) * grid**3).astype(int)
    edges = np.union1d(edges, np.array([t - 1 for t in shocks if t <= periods], dtype=int))
    return np.random.default_rng(0).integers(edges[:-1], edges[1:]), np.diff(edges).astype(float)
