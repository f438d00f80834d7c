"""The oracle as a judge of a run (regret), and as a contestant (the `oracle` learner)."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.errors import RunError
from abm.learning.learner import Learner, State
from abm.oracle.cycles import has_a_past
from abm.oracle.deployed import Run, check_mean_field, check_replay, replay
from abm.oracle.oracle import Oracle
from abm.oracle.shortfalls import Stretch, Unresolved, missed_peak
from abm.scenario.scenario import Scenario
from abm.simulation.trial import samples_a_model

TOO_DEAR = (
    "Regret is left out: best responses to this model are searched for, and the oracle would show"
    " it hundreds of millions of rows. `abm solve` still finds the best offset, slowly."
)


class Scores(NamedTuple):
    """The oracle's view of a run. What it cannot say is NaN."""

    by_period: dict[str, Array]
    """Columns of the period table."""
    regret: float = math.nan
    deployed_regret: float = math.nan
    regret_se: float = math.nan
    deployed_regret_se: float = math.nan
    cycle: tuple[float, float] | None = None
    """The span of the last rule's cutoff, if it never settles."""
    unresolved: str = ""
    """Why regret is withheld."""
    trusted: bool = True
    """False if the run showed that the oracle does not describe this world."""

    @classmethod
    def blank(cls, periods: int, **known: Any) -> "Scores":
        columns = ("objective", "regret", "deployed_regret")
        return cls(dict.fromkeys(columns, np.full(periods, np.nan)), **known)


class RegretEvaluator:
    """The oracle of whichever world is in force in each period."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._oracles: dict[Scenario, Oracle] = {}
        self._objections: dict[Oracle, str] = {}

    def at(self, period: int) -> Oracle:
        world = self.scenario.lasting(period)
        if world not in self._oracles:
            self._oracles[world] = Oracle(world)
        return self._oracles[world]

    def objection(self, periods: int) -> str:
        """Why some world of a run of so many `periods` has no best rule, or nothing if all have."""
        if samples_a_model(self.scenario):
            return TOO_DEAR
        return next(filter(None, map(self._objection, map(self.at, self._starts(periods)))), "")

    def learner(self, periods: int) -> Learner:
        if objection := self.objection(periods):
            raise RunError(objection)
        return OracleLearner(
            optima={start: self.at(start).optimum for start in self._starts(periods)}
        )

    def final(self, periods: int, params: Array) -> dict[str, Any]:
        """In the last world: the objective of `params` and the optimum, with their errors, and how
        far `params` is outside each constraint."""
        found, oracle = self.nothing_final(), self.at(periods)
        with self._unless_past_has_no_end():
            own = oracle.outlook(params)
            found |= {"objective": own.objective, "objective_se": own.se}
            if own.known:
                found |= {"violations": oracle.violations(params)}
            if not (self._objection(oracle) or missed_peak(oracle, params)):
                found |= {"optimum": oracle.best, "optimum_se": oracle.best_se}
        return found

    def nothing_final(self) -> dict[str, Any]:
        """The entries of `final`, all NaN."""
        names = ("objective", "objective_se", "optimum", "optimum_se")
        unknown = dict.fromkeys(self.scenario.bounds, math.nan)
        return {**dict.fromkeys(names, math.nan), "violations": unknown}

    def score(self, run: Run) -> Scores:
        """A long run is scored on a stratified sample of periods; the rest are left missing."""
        if any(record.offer.policy for record in run.history):
            why = "This run published models of its own, and the oracle knows only the scenario's."
            return Scores.blank(len(run.history), unresolved=why, trusted=False)
        if samples_a_model(self.scenario):
            return Scores.blank(len(run.history), unresolved=TOO_DEAR, trusted=False)
        reasons = [self.objection(len(run.history))]
        if not reasons[0]:
            with self._unless_past_has_no_end(reasons):
                return self._score(run)
        return Scores.blank(len(run.history), unresolved=reasons[-1])

    def _score(self, run: Run) -> Scores:
        scenario, periods = self.scenario, len(run.history)
        regrets, best = np.full((2, periods), np.nan), np.full(periods, np.nan)
        most = 1000 if not self.at(1).sample.small().feeds_back else 300
        most = 100 if has_a_past(scenario) else most
        chosen, weights = _strata(periods, most, [shock.period for shock in scenario.shocks])
        shares, errors, variances = weights / periods, np.zeros(2), np.zeros(periods)
        oracles = [self.at(index + 1) for index in chosen.tolist()]
        for oracle in dict.fromkeys(oracles):
            own = np.array([other is oracle for other in oracles])
            stretch = Stretch(oracle, scenario, run, chosen[own])
            cycle = oracle.outlook(stretch.last).cycle.span
            try:
                found, error = stretch.regrets(shares[own])
            except Unresolved as why:
                return Scores.blank(periods, cycle=cycle, unresolved=str(why))
            regrets[:, chosen[own]], variances[chosen[own]] = found.T[:2], found.T[2]
            errors = np.hypot(errors, shares[own].sum() * error)
        for start in self._starts(periods):
            best[start - 1 :] = self.at(start).best
        # Neighbouring strata show how much regret varies within one.
        within = np.diff(regrets[:, chosen], prepend=regrets[:, chosen[:1]]) ** 2 / 2
        means = regrets[:, chosen] @ shares
        total = np.sqrt(errors**2 + within @ (weights * (weights - 1)) / periods**2)
        optimum_se = max(oracle.best_se for oracle in dict.fromkeys(oracles))
        if has_a_past(scenario):
            earned, size = replay(scenario, run)
            regrets[1] = best - earned.mean(axis=0)
            sampling = earned.mean(axis=1).std(ddof=1) / math.sqrt(len(earned))
            means[1], total[1] = regrets[1].mean(), math.hypot(sampling, optimum_se)
            reason = check_replay(scenario, run, earned, size)
        else:
            own_se = math.hypot(errors[1], optimum_se)
            reason = check_mean_field(scenario, run, chosen, best - regrets[1], variances, own_se)
        if reason:
            return Scores.blank(periods, unresolved=reason, trusted=False)
        columns = {"objective": best - regrets[0], "regret": regrets[0]}
        return Scores(columns | {"deployed_regret": regrets[1]}, *means.tolist(), *total, cycle)  # type: ignore[call-arg]

    def _objection(self, oracle: Oracle) -> str:
        if oracle not in self._objections:
            reasons: list[str] = []
            with self._unless_past_has_no_end(reasons):
                reasons.append(oracle.why_no_optimum())
            self._objections[oracle] = reasons[0]
        return self._objections[oracle]

    @contextmanager
    def _unless_past_has_no_end(self, reasons: list[str] | None = None) -> Iterator[None]:
        """Where agents have a past, a model can be sound for a run and still break down in the long
        run. The run then goes without the oracle, and the cause is added to `reasons`."""
        try:
            yield
        except RunError as error:
            if not has_a_past(self.scenario):
                raise
            if reasons is not None:
                reasons.append(f"The oracle has no answer for the long run: {error}")

    def _starts(self, periods: int) -> list[int]:
        """The periods in which a world begins."""
        return sorted({1, *(s.period for s in self.scenario.shocks if s.period <= periods)})


class OracleLearner(Learner):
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


def _strata(periods: int, most: int, shocks: list[int]) -> tuple[Array, Array]:
    """Indices of about `most` periods, and how many each stands for. Strata are short at first,
    where learners move most, and the pick within each is random, lest it follow a cycle."""
    if periods <= most:
        return np.arange(periods), np.ones(periods)
    grid = np.linspace(0, 1, most + 1)
    edges = np.arange(most + 1) + np.round((periods - most) * grid**3).astype(int)
    edges = np.union1d(edges, np.array([t - 1 for t in shocks if t <= periods], dtype=int))
    return np.random.default_rng(0).integers(edges[:-1], edges[1:]), np.diff(edges).astype(float)
