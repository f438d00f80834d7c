"""The truth about one world: each rule's objective with its error, and the best rule."""

import math
from functools import cached_property
from typing import NamedTuple

from abm._numerics.arrays import Array
from abm.oracle.cycles import Cycle, long_run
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

    @property
    def objective(self) -> float:
        """NaN if the oracle cannot resolve it."""
        return self.settled.value + self.cycle.gain if self.settled.resolved else math.nan

    @property
    def se(self) -> float:
        return math.hypot(self.settled.se, self.cycle_se) if self.settled.resolved else math.nan

    def why_unresolved(self, rule: str) -> str:
        """Why the objective of the `rule` is not given, or nothing if it is."""
        if self.settled.resolved:
            return ""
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
        self.even = Sample(world)
        """The sample that every question is first put to."""
        self._outlooks: dict[bytes, Outlook] = {}

    def field(self, size: int = LARGE, perturbed: bool = False) -> MeanField:
        """An even sample of agents."""
        return self.even.field(size, perturbed)

    @property
    def optimum(self) -> Array:
        return self._peak[0]

    @property
    def sample(self) -> Sample:
        """One on which rules near the best can be told apart."""
        return self._peak[1]

    @property
    def best(self) -> float:
        return self.objective(self.optimum)

    def objective(self, params: Array) -> float:
        """At the steady state or, if the statistics stay away from it, along their path."""
        return self.outlook(params).objective

    def outlook(self, params: Array) -> Outlook:
        name = params.tobytes()
        if name not in self._outlooks:
            self._outlooks[name] = self._look(params)
        return self._outlooks[name]

    @cached_property
    def _peak(self) -> tuple[Array, Sample]:
        return best_policy(self.even)

    def _look(self, params: Array) -> Outlook:
        rough, cycle, cycle_se = self.even.small(), Cycle(), 0.0
        if self.world.allocation.competitive:
            cycle = long_run(rough, params)[1]  # which also starts the large field's search
            if cycle.gain and any(rough.draws):
                again = long_run(self.even.small(scramble=1), params)[1]
                cycle_se = abs(again.gain - cycle.gain)
        sample, settled = self.even, self.even.estimate(params, rough)
        if not settled.precise:
            adapted = sample.adapted([params])
            if (better := adapted.estimate(params, rough)).se < settled.se:
                sample, settled = adapted, better
        while not settled.precise and (larger := sample.larger()):
            sample, settled = larger, larger.estimate(params, rough)
        return Outlook(settled, cycle, cycle_se, sample if sample is self.even else sample.design())
