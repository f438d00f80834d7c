"""The truth about one world: each rule's objective with its error, and the best rule."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.core.statistics import Bound
from abm.errors import RunError
from abm.oracle.constrained import Constrained, best_within, onto_bounds, violations
from abm.oracle.cycles import Cycle, long_run
from abm.oracle.horizon import HORIZONS, horizon
from abm.oracle.mean_field import MeanField
from abm.oracle.optimum import best_policy
from abm.oracle.sample import LARGE, Estimate, Sample
from abm.scenario.scenario import Scenario


class Outlook(NamedTuple):
    """What a rule earns if it is kept."""

    settled: Estimate
    """With the statistics, if there are any, held at their steady state."""
    cycle: Cycle
    """What they do instead of resting there."""
    cycle_se: float
    sample: Sample
    """The one that it took."""
    drifts: bool = False
    """Whether agents' types never come to a steady state."""

    @property
    def known(self) -> bool:
        return self.settled.resolved and not self.drifts

    @property
    def objective(self) -> float:
        """NaN if the oracle cannot resolve it."""
        return self.settled.value + self.cycle.gain if self.known else math.nan

    @property
    def se(self) -> float:
        return math.hypot(self.settled.se, self.cycle_se) if self.known else math.nan

    def why_unresolved(self, rule: str) -> str:
        """Why the objective of the `rule` is not given, or nothing if it is."""
        if self.known:
            return ""
        if self.drifts:
            return (
                f"There is no steady state under {rule}: the objective or a statistic is still"
                f" changing after {HORIZONS[-1]:,} periods, as agents' types drift or swing."
            )
        cause = (
            "so much of it comes from the farthest tail of a distribution that it may have no mean."
            " Bound that distribution, or use an objective that grows more slowly"
            if self.settled.beyond > self.settled.se / 2
            else f"it rests on so few agents that {self.sample.size:,} leave it too uncertain"
        )
        return f"The oracle cannot resolve the objective of {rule}: {cause}."


class Oracle:
    """The truth about one world. Its answers do not depend on what it was asked before."""

    def __init__(self, world: Scenario) -> None:
        self.world = world
        self._outlooks: dict[bytes, Outlook] = {}
        self._horizons: dict[bytes, int | None] = {}
        self._even: dict[int, Sample] = {}

    def field(self, size: int = LARGE, perturbed: bool = False) -> MeanField:
        """An even sample of agents."""
        return self.even(self.world.policy.start).field(size, perturbed)

    def even(self, params: Array) -> Sample:
        """The sample to which a question about a rule is first put. Its agents' past is long enough
        for that rule, and for the starting one."""
        needed = (self._horizon(rule) for rule in (self.world.policy.start, params))
        periods = max(HORIZONS[2] if each is None else each for each in needed)
        if periods not in self._even:
            self._even[periods] = Sample(self.world, horizon=periods)
        return self._even[periods]

    @property
    def optimum(self) -> Array:
        """The best rule within the scenario's constraints."""
        return self._peak[0].params

    @property
    def prices(self) -> dict[str, float]:
        """Of each constraint, at the optimum."""
        return self._peak[0].prices

    @property
    def sample(self) -> Sample:
        """One on which rules near the best can be told apart."""
        return self._peak[1]

    @property
    def best(self) -> float:
        return self.objective(self.optimum) if self._peak[0].feasible else math.nan

    @property
    def best_se(self) -> float:
        return self.error_at(self._peak[0])

    def error_at(self, found: Constrained) -> float:
        """The standard error of a constrained optimum. An error in a bounded statistic counts as
        much as moving its bound would."""
        outlook = self.outlook(found.params)
        errors = (
            price * outlook.settled.statistics_se[n] for n, price in found.prices.items() if price
        )
        return math.hypot(outlook.se, *errors) if found.feasible else math.nan

    def why_no_optimum(self) -> str:
        """Why the best objective is not given, or nothing if it is."""
        outlook = self.outlook(self.optimum)
        if self._peak[0].feasible:
            return outlook.why_unresolved("the best rule")
        statistics = outlook.settled.statistics
        broken = (name for name, by in violations(self.world.bounds, statistics).items() if by)
        nearest = ", ".join(f"{name} = {statistics[name]:.4g}" for name in broken)
        return f"No rule was found that keeps within the constraints. The nearest has {nearest}."

    def objective(self, params: Array) -> float:
        """At the steady state or, if the statistics stay away from it, along their path."""
        return self.outlook(params).objective

    def violations(self, params: Array) -> dict[str, float]:
        """How far each bounded statistic lies outside its bound, at a rule's steady state."""
        return violations(self.world.bounds, self.outlook(params).settled.statistics)

    def outlook(self, params: Array) -> Outlook:
        name = params.tobytes()
        if name not in self._outlooks:
            self._outlooks[name] = self._look(params)
        return self._outlooks[name]

    def within(
        self, bounds: Mapping[str, Bound], near: Sequence[Array] = ()
    ) -> tuple[Constrained, Sample]:
        """The best rule within any `bounds`, and the sample on which it was found. The search also
        starts from the rules `near`."""
        try:
            free, sample = self._unconstrained
        except RunError:  # the bounds may be all that keeps the objective from rising for ever
            if not bounds:
                raise
            sample = self.even(self.world.policy.start)
        else:
            if not bounds or self._keeps_within(bounds, free, sample):
                return Constrained(free, dict.fromkeys(bounds, 0.0), True), sample
            near = [*near, free]
        found = best_within(sample, bounds, near)
        if (longer := self.even(found.params)).horizon > sample.horizon:
            found, sample = best_within(longer, bounds, [found.params]), longer
        # The bounds are to be met on the very sample from which the rule's figures are given.
        finest = self.outlook(found.params).sample
        found = onto_bounds(finest.large(), bounds, found.params)
        self._outlooks[found.params.tobytes()] = self._look(found.params, finest)
        return found, sample

    def _keeps_within(self, bounds: Mapping[str, Bound], params: Array, sample: Sample) -> bool:
        """A quick look on the `sample` spares a close one at a rule that plainly does not."""
        field = sample.final()
        if any(violations(bounds, field.named(field.steady_state(Offer(params)))).values()):
            return False
        return not any(violations(bounds, self.outlook(params).settled.statistics).values())

    @cached_property
    def _peak(self) -> tuple[Constrained, Sample]:
        return self.within(self.world.bounds)

    @cached_property
    def _unconstrained(self) -> tuple[Array, Sample]:
        """The search is repeated for as long as its answer needs a longer past than it had."""
        best, sample = best_policy(self.even(self.world.policy.start))
        while (longer := self.even(best)).horizon > sample.horizon:
            best, sample = best_policy(longer)
        return best, sample

    def _horizon(self, params: Array) -> int | None:
        if (name := params.tobytes()) not in self._horizons:
            self._horizons[name] = horizon(self.world, params)
        return self._horizons[name]

    def _look(self, params: Array, given: Sample | None = None) -> Outlook:
        """On the sample that is `given`, or else on ever better ones until it is precise."""
        even, drifts = self.even(params), self._horizon(params) is None
        rough, cycle, cycle_se = even.small(), Cycle(), 0.0
        if rough.feeds_back and not drifts:
            cycle = long_run(rough, params)[1]  # which also starts the large field's search
            if cycle.gain and any(rough.draws):
                again = long_run(even.small(scramble=1), params)[1]
                cycle_se = abs(again.gain - cycle.gain)
        sample = given or even
        settled = sample.estimate(params, rough)
        if not (given or settled.precise or drifts or self.world.declared.networks):
            adapted = sample.adapted([params])
            if (better := adapted.estimate(params, rough)).se < settled.se:
                sample, settled = adapted, better
            while not settled.precise and (larger := sample.larger()):
                sample, settled = larger, larger.estimate(params, rough)
        return Outlook(
            settled, cycle, cycle_se, sample if sample is even else sample.design(), drifts
        )
