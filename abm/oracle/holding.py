"""Holding one rule in a simulation, where a mean field cannot say what follows.

On a network an agent's neighbours matter, which quasi-random agents do not have. And where agents
return, their steady state does not say whether a run would come to it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.streams import key
from abm.core.offer import Offer
from abm.oracle.steady_state import Continuum, Solver, Tally
from abm.scenario.scenario import Scenario
from abm.simulation.timeline import Timeline

WINDOW = 32
"""The periods over which a steady state's figures are averaged."""
MOST_NODES = 4096
"""The oracle's network has the scenario's number of agents, up to this, if any size can be made."""


def network_size(world: Scenario) -> int:
    sizes = (network.size for network in world.declared.networks)
    return next(filter(None, sizes), min(world.agents, MOST_NODES))


def hold(
    world: Scenario, offer: Offer, agents: int, replicate: int, start: Sequence[float] = ()
) -> Iterator[Array]:
    """Each period's objective and then its statistics, for ever. Agents have always known the rule,
    and at first expect the statistics `start`, or else what they would in a run."""
    timeline = Timeline(world, agents, key("oracle", replicate), opening=Offer(offer.params))
    if len(start):
        timeline.expected, timeline.local = (*start, *timeline.expected[len(start) :]), {}
    while True:
        period = timeline.open_period(offer)
        period.play(timeline.problem, keep=())
        yield np.array([period.mean, *period.statistics.values()])
        timeline.close_period(period)


@dataclass
class NetworkSolver(Solver):
    """Averages the periods after the `horizon` in runs on the network itself. They have about
    `size` agents in all, and meet the same people under every rule."""

    world: Scenario | None = None
    size: int = 0
    scramble: int = 0
    horizon: int = 0

    def solve(self, field: Continuum, offer: Offer) -> Tally:
        assert self.world is not None
        runs = max(1, MOST_NODES // network_size(self.world)) * max(1, self.size // MOST_NODES)
        tally = self.tally(np.vstack([self.late_periods(offer, run) for run in range(runs)]))
        self.last = tally.statistics
        return tally

    def tally(self, late: Array) -> Tally:
        """The means of some `late_periods`."""
        assert self.world is not None
        objective, *found = (np.nansum(late, axis=0) / np.isfinite(late).sum(axis=0)).tolist()
        cleared = len(self.world.allocation.statistics)
        state = found if self.world.statistics_feed_back else found[:cleared]
        return Tally(objective, 0.0, tuple(state), tuple(found[cleared:]))

    def late_periods(self, offer: Offer, run: int = 0, start: Sequence[float] = ()) -> Array:
        assert self.world is not None
        path = hold(self.world, offer, network_size(self.world), key(self.scramble, run), start)
        return np.array(list(islice(path, self.horizon, self.horizon + WINDOW)))
