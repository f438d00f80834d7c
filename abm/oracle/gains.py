"""What a rule gains over the starting rule, when the scenario's settings are estimates."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.errors import Error, RunError
from abm.oracle.constrained import best_within
from abm.oracle.cycles import long_run
from abm.oracle.landscape import Landscape
from abm.oracle.mean_field import MeanField
from abm.oracle.oracle import Oracle
from abm.oracle.sample import Sample
from abm.scenario.loading import Setup
from abm.scenario.scenario import Scenario

QUANTILES = (0.025, 0.975)
GAINS = ("gain", "gain_low", "gain_high")


class Gains:
    """Gains in the world of a calibrated `setup` as it stands in `period`, whose `oracle` is given.

    The oracle gives the gain at the estimates. How it differs under each draw of the settings is
    worked out on the same small field of agents, so that the field's own error cancels.
    """

    def __init__(self, setup: Setup, oracle: Oracle, period: int = 1) -> None:
        assert setup.calibration is not None
        self._setup, self._calibration = setup, setup.calibration
        self._oracle, self._period = oracle, period
        self._start = oracle.world.policy.start

    def of(self, params: Array) -> dict[str, float]:
        """The `gain` of a rule, and its 95% interval from `gain_low` to `gain_high`."""
        gain = self._oracle.objective(params) - self._oracle.objective(self._start)
        here, *drawn = (self._worth(field, params) - start for field, start in self._fields)
        low, high = gain - here + np.quantile(drawn, QUANTILES, method="hazen")
        return dict(zip(GAINS, (gain, min(float(low), gain), max(float(high), gain)), strict=True))

    def of_the_best(self) -> dict[str, float]:
        """The same for the best rule. Under other settings another rule is best, which gains at
        least as much, so the interval reaches up to its gain at each of their extremes."""
        best, found = self._oracle.optimum, self.of(self._oracle.optimum)
        worlds = self._worlds(self._calibration.extremes.to_dict("records"))
        here, *others = (self._best_gain(world, best) for world in [self._oracle.world, *worlds])
        highest = found["gain"] - here + max(others, default=here)
        return found | {"gain_high": max(found["gain_high"], highest)}

    @cached_property
    def _fields(self) -> list[tuple[MeanField, float]]:
        """At the estimates and then at each draw: a field, and what the starting rule earns."""
        draws = self._calibration.draws.to_dict("records")
        worlds = self._worlds(draws)
        if 2 * len(worlds) < len(draws):
            raise RunError("The scenario refuses most of the settings that the calibration allows.")
        fields = (self._sample(world).small() for world in [self._oracle.world, *worlds])
        return [(field, self._worth(field, self._start)) for field in fields]

    def _worlds(self, rows: list[dict[str, float]]) -> list[Scenario]:
        """Settings that the scenario refuses are not among those that the data allow."""
        found = []
        for settings in rows:
            with suppress(Error):
                found.append(self._setup.redrawn(settings).scenario.lasting(self._period))
        return found

    def _sample(self, world: Scenario) -> Sample:
        like = self._oracle.outlook(self._start).sample
        return Sample(world, horizon=like.horizon)

    def _worth(self, field: MeanField, params: Array) -> float:
        if not self._cycles(params):
            return field.afresh().steady_state(Offer(params)).objective
        rest, cycle = long_run(field.afresh(), params)
        return rest.objective + cycle.gain

    def _cycles(self, params: Array) -> bool:
        return bool(self._oracle.outlook(params).cycle.gain)

    def _best_gain(self, world: Scenario, near: Array) -> float:
        sample = self._sample(world)
        field = sample.small()
        if world.bounds:
            best = best_within(sample.design(field.size), world.bounds, [near]).params
        else:
            best = Landscape(field, near).nearest_peak()[0]
        steady = (field.afresh().steady_state(Offer(rule)) for rule in (best, self._start))
        return next(steady).objective - next(steady).objective
