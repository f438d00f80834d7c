"""The oracle as a judge of a run (regret), and as a contestant (the `oracle` learner)."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.errors import RunError
from abm.learning.learner import Learner, State
from abm.oracle.cycles import LONG_RUN, PathFollower, has_a_past
from abm.oracle.deployed import Run, check_mean_field, check_replay, contexts, replay
from abm.oracle.oracle import Oracle
from abm.oracle.sample import REPLICATES, RESOLVED, Sample
from abm.scenario.scenario import Scenario
from abm.simulation.responses import PeriodContext
from abm.simulation.timeline import PublicRecord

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
            if not (self._objection(oracle) or _missed_peak(oracle, params)):
                found |= {"optimum": oracle.best, "optimum_se": oracle.best_se}
        return found

    def nothing_final(self) -> dict[str, Any]:
        """The entries of `final`, all NaN."""
        names = ("objective", "objective_se", "optimum", "optimum_se")
        unknown = dict.fromkeys(self.scenario.bounds, math.nan)
        return {**dict.fromkeys(names, math.nan), "violations": unknown}

    def score(self, run: Run) -> Scores:
        """A long run is scored on a stratified sample of periods; the rest are left missing."""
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
        oracles = [self.at(index + 1) for index in chosen]
        cycle = self.at(periods).outlook(run.history[-1].offer.params).cycle.span
        for oracle in dict.fromkeys(oracles):
            own = np.array([other is oracle for other in oracles])
            stretch = _Stretch(oracle, scenario, run, chosen[own])
            try:
                found, error = stretch.regrets(shares[own])
            except _Unresolved as why:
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


class _Unresolved(Exception):
    """Carries the reason why a run's regret is withheld."""


class _Stretch:
    """The periods at `indices` of a `run`, in all of which one `oracle`'s world was in force.

    Each is compared with the last rule on a small field, and that rule with the best on a large
    one. Learners stay near where they end, so most of the small field's error cancels.
    """

    def __init__(self, oracle: Oracle, scenario: Scenario, run: Run, indices: Array) -> None:
        self.oracle, self.scenario, self.run, self.indices = oracle, scenario, run, indices.tolist()
        self.last = run.history[self.indices[-1]].offer.params
        if np.allclose(self.last, oracle.optimum, rtol=1e-12, atol=0):
            self.last = oracle.optimum

    def regrets(self, shares: Array) -> tuple[Array, Array]:
        """Each period's regret, deployed regret and variance of the objective; and the standard
        errors of the two mean regrets. `shares` says how much of the run each period stands for."""
        oracle, last = self.oracle, self.last
        if reason := oracle.outlook(last).why_unresolved("the last rule") or _missed_peak(
            oracle, last
        ):
            raise _Unresolved(reason)
        best, shares = oracle.outlook(oracle.optimum).settled, shares / shares.sum()
        middles = (np.arange(SPOT_CHECKS) + 0.5) / SPOT_CHECKS
        spots = [self.indices[k] for k in np.searchsorted(np.cumsum(shares), middles)]

        def compare(sample: Sample) -> tuple[Array, Array]:
            gap, gap_se = _gap(oracle, sample, last)
            found = self._shortfalls(sample) + np.array([gap, gap, 0.0])
            fields = min(_field_count(sample), 1 / (shares @ shares))
            return found, np.hypot(gap_se, self._path_error(sample, spots) / math.sqrt(fields))

        sample: Sample | None = oracle.sample
        found, errors = compare(oracle.sample)
        rules = [oracle.optimum, last, *(self.run.history[index].offer.params for index in spots)]
        for _ in range(0 if oracle.world.declared.networks else 2):
            enough = np.maximum(CLOSE * np.abs(shares @ found[:, :2]), NEGLIGIBLE * best.dispersion)
            if (errors <= enough).all() or not (sample := sample and sample.larger()):
                break
            sample = sample.adapted(rules)
            if (again := compare(sample))[1].sum() < errors.sum():
                found, errors = again
        if (
            errors > np.maximum(np.abs(shares @ found[:, :2]) / 2, RESOLVED * best.magnitude)
        ).any():
            raise _Unresolved(
                "The oracle cannot resolve this run's regret: the objective of the rules on its way"
                " rests on too few agents, and may have no mean."
            )
        return found, errors

    def _periods(self, indices: Sequence[int]) -> Iterator[tuple[PublicRecord, PeriodContext]]:
        """Memories on a network are large, so they are worked out again and not kept."""
        counts = Counter(indices)
        for index, context in zip(
            range(max(indices) + 1), contexts(self.scenario, self.run), strict=False
        ):
            yield from [(self.run.history[index], context)] * counts.get(index, 0)

    def _shortfalls(self, sample: Sample) -> Array:
        """How much less each published rule would earn than the last if it were kept; how much less
        each period could be expected to; and the variance of its agents' objective.

        Where agents have a past, a period is not a mean field's to judge, and stands as its rule.
        """
        final, final_gain = Offer(self.last), self.oracle.outlook(self.last).cycle.gain
        offers = [self.run.history[index].offer for index in self.indices]
        # Cycles are followed for one long run in all, which the rules share.
        periods = max(4, LONG_RUN // len({offer.params.tobytes() for offer in offers}))
        fields: dict[tuple[bool, int], tuple[PathFollower, float]] = {}
        kept = {self.last.tobytes(): 0.0, offers[-1].params.tobytes(): 0.0}
        played: dict[object, tuple[float, float]] = {}

        def field_for(perturbed: bool, turn: int) -> tuple[PathFollower, float]:
            """A field's follower, and what the last rule earns on it."""
            if (kind := (perturbed, turn % _field_count(sample))) not in fields:
                field = sample.small(*kind)
                fields[kind] = PathFollower(field), field.steady_state(final).objective + final_gain
            return fields[kind]

        found = []
        for turn, (record, context) in enumerate(self._periods(self.indices)):
            rule = Offer(record.offer.params)
            if (name := rule.params.tobytes()) not in kept:
                follower, reference = field_for(False, turn)
                rest = follower.field.steady_state(rule)
                kept[name] = reference - rest.objective
                if final_gain or follower.unstable(rule, rest):
                    kept[name] -= follower.cycle(rule, rest, periods).gain
            if has_a_past(self.scenario):
                found.append((kept[name], kept[name], 0.0))
                continue
            # With nothing to remember or expect, periods differ only by their offers.
            forgetful = context.published is None and not record.expected
            if (same := _identity(record.offer) if forgetful else turn) not in played:
                follower, reference = field_for(self._varied(record), turn)
                mean, variance = follower.field.as_in_run(context, record.declared, self.run.agents)
                as_kept = forgetful and record.offer.spread is None
                played[same] = kept[name] if as_kept else reference - mean, variance
            found.append((kept[name], *played[same]))
        return np.array(found)

    def _varied(self, record: PublicRecord) -> bool:
        """Whether like agents were told different things, so that a table's rows need copies."""
        return record.offer.spread is not None or self.scenario.has_network

    def _path_error(self, sample: Sample, spots: Sequence[int]) -> Array:
        """The standard errors of the mean shortfalls on one small field, judged at a few
        periods."""
        periods = list(self._periods(spots))

        def shortfalls(scramble: int) -> tuple[float, float]:
            field, rules = sample.small(False, scramble), [self.last]
            rules += [record.offer.params for record, _ in periods]
            distinct = {params.tobytes(): params for params in rules}
            earned = {n: field.steady_state(Offer(it)).objective for n, it in distinct.items()}
            reference, *others = (earned[params.tobytes()] for params in rules)
            if has_a_past(self.scenario):
                return reference - float(np.mean(others)), 0.0
            published = reference - float(np.mean(others))
            if any(self._varied(record) for record, _ in periods):
                field = sample.small(True, scramble)
                reference = field.steady_state(Offer(self.last)).objective
            means = [field.as_in_run(c, r.declared, self.run.agents)[0] for r, c in periods]
            return published, reference - float(np.mean(means))

        return np.std([shortfalls(scramble) for scramble in range(SPOT_CHECKS)], axis=0, ddof=1)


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


def _field_count(sample: Sample) -> int:
    """A threshold makes agents' objectives jump, so fields take turns and their errors average."""
    allocation = sample.world.allocation
    return REPLICATES if not allocation.competitive and len(allocation.cutoffs()) else 1


def _missed_peak(oracle: Oracle, params: Array) -> str:
    """What to say if `params` clearly beats the oracle's best rule, or nothing."""
    own, best = oracle.outlook(params), oracle.outlook(oracle.optimum)
    margin = 4 * math.hypot(own.se, oracle.best_se) + OUTDONE * best.settled.dispersion
    if not own.objective > best.objective + margin or any(oracle.violations(params).values()):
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
