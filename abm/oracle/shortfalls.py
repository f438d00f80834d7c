"""How far the periods of a run fall short of the best rule, on mean fields."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.oracle import many_offers
from abm.oracle.cycles import LONG_RUN, PathFollower, has_a_past
from abm.oracle.deployed import Run, contexts
from abm.oracle.mean_field import MeanField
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


class Unresolved(Exception):
    """Carries the reason why a run's regret is withheld."""


class Stretch:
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
        if reason := oracle.outlook(last).why_unresolved("the last rule") or missed_peak(
            oracle, last
        ):
            raise Unresolved(reason)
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
            raise Unresolved(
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
        if self._stand_alone(sample):
            return self._side_by_side(sample.small(), self.indices)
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

    def _stand_alone(self, sample: Sample) -> bool:
        return not self.scenario.shocks and many_offers.applies_to(sample.small())

    def _side_by_side(self, field: MeanField, indices: Sequence[int]) -> Array:
        """As `_shortfalls`, for the periods at `indices`, all at once."""
        offers = [self.run.history[index].offer for index in indices]
        listed = [Offer(self.last), *(Offer(offer.params) for offer in offers), *offers]
        names = list(map(_identity, listed))
        distinct = dict(zip(names, listed, strict=True))
        places = dict(zip(distinct, range(len(distinct)), strict=True))
        less, variances = many_offers.shortfalls(field, list(distinct.values()))
        kept, played = np.reshape([places[name] for name in names[1:]], (2, -1))
        return np.column_stack([less[kept], less[played], variances[played]])

    def _varied(self, record: PublicRecord) -> bool:
        """Whether like agents were told different things, so that a table's rows need copies."""
        return record.offer.spread is not None or self.scenario.has_network

    def _path_error(self, sample: Sample, spots: Sequence[int]) -> Array:
        """The standard errors of the mean shortfalls on one small field, judged at a few
        periods."""
        if self._stand_alone(sample):
            fields = (sample.small(False, scramble) for scramble in range(SPOT_CHECKS))
            means = [self._side_by_side(field, spots)[:, :2].mean(axis=0) for field in fields]
            return np.std(means, axis=0, ddof=1)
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


def missed_peak(oracle: Oracle, params: Array) -> str:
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
    if offer.spread is None:
        return (offer.params.tobytes(),)
    arrays = (offer.params, offer.spread, offer.cutoff_spread)
    design = offer.levels, offer.one_at_a_time
    return (*(None if array is None else array.tobytes() for array in arrays), *design)
