"""How far the periods of a run fall short of the best rule, on mean fields."""

import math

import numpy as np

from abm._numerics.arrays import Array
from abm.oracle import many_offers
from abm.oracle.deployed import Run
from abm.oracle.in_turn import InTurn
from abm.oracle.oracle import Oracle
from abm.oracle.sample import RESOLVED, Sample
from abm.scenario.scenario import Scenario

CLOSE, NEGLIGIBLE = 0.05, 2e-4
"""A run is scored again on a better sample unless its regret's standard error is below the first
share of that regret, or the second of the spread of agents' worth."""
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
        self.offers = [run.history[index].offer for index in self.indices]
        self.last = self.offers[-1].params
        if (final := run.final) is not None and self._can_stand_for_the_last(final):
            self.last = final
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
        gain = oracle.outlook(last).cycle.gain
        in_turn = InTurn(self.scenario, self.run, self.indices, shares, last, gain)

        def compare(sample: Sample) -> tuple[Array, Array]:
            gap, gap_se = _gap(oracle, sample, last)
            if many_offers.applies_to(field := sample.small()) and not self.scenario.shocks:
                found, errors = many_offers.shortfalls(field, last, self.offers, shares)
            else:
                found, errors = in_turn.shortfalls(sample), in_turn.errors(sample)
            return found + np.array([gap, gap, 0.0]), np.hypot(gap_se, errors)

        sample: Sample | None = oracle.sample
        found, errors = compare(oracle.sample)
        for _ in range(0 if oracle.world.declared.networks else 2):
            enough = np.maximum(CLOSE * np.abs(shares @ found[:, :2]), NEGLIGIBLE * best.dispersion)
            if (errors <= enough).all() or not (sample := sample and sample.larger()):
                break
            on_the_way = (self.run.history[index].offer.params for index in in_turn.spots)
            sample = sample.adapted([oracle.optimum, last, *on_the_way])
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

    def _can_stand_for_the_last(self, final: Array) -> bool:
        """The run's `final` rule is put to the large field anyway. That saves a second look, if it
        is no further from the last published rule than the others are."""
        spread = np.std([offer.params for offer in self.offers], axis=0)
        near = (np.abs(final - self.last) <= spread).all()
        return bool(near and not self.scenario.shocks and self.oracle.outlook(final).known)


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
