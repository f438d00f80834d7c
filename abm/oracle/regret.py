"""The oracle as a judge of a run (regret), and as a contestant (the `oracle` learner)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.errors import RunError
from abm.learning.learner import Learner, State
from abm.oracle.cycles import LONG_RUN, PathFollower
from abm.oracle.oracle import Oracle
from abm.oracle.sample import REPLICATES, RESOLVED, Sample
from abm.scenario.scenario import Scenario

CLOSE, NEGLIGIBLE = 0.05, 2e-4
"""A run is scored again on a better sample unless its regret's standard error is below the first
share of that regret, or the second of the spread of agents' worth."""
SPOT_CHECKS = 4
"""The small fields' error is measured at so many periods, on so many independent fields."""
OUTDONE = 0.01
"""A rule that beats the best by this share of the spread of agents' worth shows a missed peak."""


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
    """Why regret is withheld, in a world that has an oracle."""


class RegretEvaluator:
    """The oracle of whichever world is in force in each period."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.available = scenario.turnover == 1
        """Where agents return, today's objective depends on past rules: regret has no meaning."""
        self._oracles: dict[Scenario, Oracle] = {}

    def at(self, period: int) -> Oracle:
        world = self.scenario.at(period)
        if world not in self._oracles:
            self._oracles[world] = Oracle(world)
        return self._oracles[world]

    def objection(self, periods: int) -> str:
        """Why there is no best rule to hand to the `oracle` learner, or nothing if there is."""
        if not self.available:
            return "The oracle has no answer where agents return."
        oracles = map(self.at, self._starts(periods))
        reasons = (
            oracle.outlook(oracle.optimum).why_unresolved("the best rule") for oracle in oracles
        )
        return next(filter(None, reasons), "")

    def learner(self, periods: int) -> Learner:
        if objection := self.objection(periods):
            raise RunError(objection)
        return OracleLearner(
            optima={start: self.at(start).optimum for start in self._starts(periods)}
        )

    def final(self, periods: int, params: Array) -> dict[str, float]:
        """The objective of `params` and the optimum, with their errors, in the last world."""
        found = dict.fromkeys(("objective", "objective_se", "optimum", "optimum_se"), math.nan)
        if self.available:
            oracle = self.at(periods)
            own, best = oracle.outlook(params), oracle.outlook(oracle.optimum)
            found |= {"objective": own.objective, "objective_se": own.se}
            if not _missed_peak(oracle, params):
                found |= {"optimum": best.objective, "optimum_se": best.se}
        return found

    def score(self, offers: Sequence[Offer]) -> Scores:
        """A long run is scored on a stratified sample of periods; the rest are left missing."""
        regrets, best = np.full((2, len(offers)), np.nan), np.full(len(offers), np.nan)
        blank = dict.fromkeys(("objective", "regret", "deployed_regret"), best.copy())
        if not self.available:
            return Scores(blank)
        most = 300 if self.scenario.allocation.competitive else 1000
        chosen, weights = _strata(len(offers), most, [s.period for s in self.scenario.shocks])
        shares, errors = weights / len(offers), np.zeros(2)
        oracles = [self.at(index + 1) for index in chosen]
        cycle = self.at(len(offers)).outlook(offers[-1].params).cycle.span
        for oracle in dict.fromkeys(oracles):
            own = np.array([other is oracle for other in oracles])
            try:
                found, error = _regrets(oracle, [offers[i] for i in chosen[own]], shares[own])
            except _Unresolved as reason:
                return Scores(blank, cycle=cycle, unresolved=str(reason))
            regrets[:, chosen[own]], best[chosen[own]] = found.T, oracle.best
            errors = np.hypot(errors, shares[own].sum() * error)
        # Neighbouring strata show how much regret varies within one.
        within = np.diff(regrets[:, chosen], prepend=regrets[:, chosen[:1]]) ** 2 / 2
        errors = np.sqrt(errors**2 + within @ (weights * (weights - 1)) / len(offers) ** 2)
        columns = dict(zip(blank, (best - regrets[0], *regrets), strict=True))
        regret, deployed = regrets[:, chosen] @ weights / len(offers)
        return Scores(columns, float(regret), float(deployed), errors[0], errors[1], cycle)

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


class _Unresolved(Exception):
    """Carries the reason why a run's regret is withheld."""


def _regrets(oracle: Oracle, offers: Sequence[Offer], shares: Array) -> tuple[Array, Array]:
    """(regret, deployed regret) of each offer, and the standard errors of their means.

    `shares` says how much of the run each offer stands for.
    """
    last = offers[-1].params
    if np.allclose(last, oracle.optimum, rtol=1e-12, atol=0):
        last = oracle.optimum
    best = oracle.outlook(oracle.optimum)
    reasons = (
        best.why_unresolved("the best rule"),
        oracle.outlook(last).why_unresolved("the last rule"),
    )
    if reason := next(filter(None, reasons), _missed_peak(oracle, last)):
        raise _Unresolved(reason)
    shares = shares / shares.sum()
    middles = (np.arange(SPOT_CHECKS) + 0.5) / SPOT_CHECKS
    spots = [offers[index] for index in np.searchsorted(np.cumsum(shares), middles)]

    def compare(sample: Sample) -> tuple[Array, Array]:
        gap, gap_se = _gap(oracle, sample, last)
        regrets = gap + _shortfalls(oracle, sample, offers, last)
        fields = min(_field_count(sample), 1 / (shares @ shares))
        return regrets, np.hypot(gap_se, _path_error(sample, spots, last) / math.sqrt(fields))

    sample: Sample | None = oracle.sample
    regrets, errors = compare(oracle.sample)
    rules = [oracle.optimum, last, *(spot.params for spot in spots)]
    for _ in range(2):
        enough = np.maximum(CLOSE * np.abs(shares @ regrets), NEGLIGIBLE * best.settled.dispersion)
        if (errors <= enough).all() or not (sample := sample and sample.larger()):
            break
        sample = sample.adapted(rules)
        if (again := compare(sample))[1].sum() < errors.sum():
            regrets, errors = again
    if (errors > np.maximum(np.abs(shares @ regrets) / 2, RESOLVED * best.settled.magnitude)).any():
        raise _Unresolved(
            "The oracle cannot resolve this run's regret: the objective of the rules on its way"
            " rests on too few agents, and may have no mean."
        )
    return regrets, errors


def _gap(oracle: Oracle, sample: Sample, last: Array) -> tuple[float, float]:
    """How much less the rule `last` earns than the best, on the same agents; and the error."""
    if last is oracle.optimum:
        return 0.0, 0.0
    outlooks = [oracle.outlook(params) for params in (oracle.optimum, last)]
    best, own = (
        outlook.settled if outlook.sample is sample else sample.estimate(params)
        for outlook, params in zip(outlooks, (oracle.optimum, last), strict=True)
    )
    gap = best.value + outlooks[0].cycle.gain - (own.value + outlooks[1].cycle.gain)
    errors = float(sample.error(best.replicates - own.replicates)), best.beyond - own.beyond
    return gap, math.hypot(*errors, *(outlook.cycle_se for outlook in outlooks))


def _shortfalls(oracle: Oracle, sample: Sample, offers: Sequence[Offer], last: Array) -> Array:
    """How much less each published rule, and each offer as it was made, earns than the rule `last`.

    Small fields do for this: learners stay near where they end, so most of the error cancels.
    """
    final, final_gain = Offer(last), oracle.outlook(last).cycle.gain
    # Cycles are followed for one long run in all, which the rules share.
    periods = max(4, LONG_RUN // len({offer.params.tobytes() for offer in offers}))
    fields: dict[tuple[bool, int], tuple[PathFollower, float]] = {}
    found = {_identity(final): 0.0, _identity(Offer(offers[-1].params)): 0.0}
    unsettled = {last.tobytes(): bool(final_gain)}

    def shortfall(offer: Offer, turn: int) -> float:
        name, kind = _identity(offer), (offer.spread is not None, turn % _field_count(sample))
        if name not in found:
            if kind not in fields:
                field = sample.small(*kind)
                fields[kind] = PathFollower(field), field.steady_state(final).objective + final_gain
            follower, reference = fields[kind]
            rest, rule = follower.field.steady_state(offer), offer.params.tobytes()
            found[name] = reference - rest.objective
            if rule not in unsettled:  # perturbations are taken to unsettle no stable rule
                unsettled[rule] = bool(final_gain) or follower.unstable(offer, rest)
            if unsettled[rule]:
                found[name] -= follower.cycle(offer, rest, periods).gain
        return found[name]

    return np.array(
        [(shortfall(Offer(o.params), t), shortfall(o, t)) for t, o in enumerate(offers)]
    )


def _path_error(sample: Sample, spots: Sequence[Offer], last: Array) -> Array:
    """The standard errors of the mean shortfalls on one small field, judged at a few offers."""

    def shortfall(offers: Sequence[Offer], scramble: int) -> float:
        field = sample.small(any(offer.spread is not None for offer in offers), scramble)
        distinct = {_identity(offer): offer for offer in (Offer(last), *offers)}
        if len(distinct) == 1:
            return 0.0
        earned = {name: field.steady_state(offer).objective for name, offer in distinct.items()}
        return earned[_identity(Offer(last))] - float(
            np.mean([earned[_identity(o)] for o in offers])
        )

    kinds = [Offer(spot.params) for spot in spots], spots
    found = [[shortfall(offers, scramble) for offers in kinds] for scramble in range(SPOT_CHECKS)]
    return np.std(found, axis=0, ddof=1)


def _field_count(sample: Sample) -> int:
    """A threshold makes agents' objectives jump, so fields take turns and their errors average."""
    allocation = sample.world.allocation
    return REPLICATES if not allocation.competitive and len(allocation.cutoffs()) else 1


def _missed_peak(oracle: Oracle, params: Array) -> str:
    """What to say if `params` clearly beats the oracle's best rule, or nothing."""
    own, best = oracle.outlook(params), oracle.outlook(oracle.optimum)
    margin = 4 * math.hypot(own.se, best.se) + OUTDONE * best.settled.dispersion
    if not own.objective > best.objective + margin:
        return ""
    rule = np.array2string(params, separator=", ")
    return (
        f"The oracle missed a peak: this run's rule earns {own.objective:.6g}, and the best that it"
        f" found {best.objective:.6g}. Start the policy at {rule} to have it search from there."
    )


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
