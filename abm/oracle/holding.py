"""Holding one rule in a simulation, where a mean field cannot say what follows.

On a network an agent's neighbours matter, which quasi-random agents do not have. And where agents
return, their steady state does not say whether a run would come to it.
"""

from collections.abc import Iterator, Sequence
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


class NetworkSolver(Solver):
    """Averages late periods of runs on the network itself. They have about as many agents in all as
    the field, and meet the same people under every rule."""

    def solve(self, field: Continuum, offer: Offer) -> Tally:
        runs = max(1, MOST_NODES // network_size(field.world)) * max(1, field.size // MOST_NODES)
        tally = late_tally(field, offer, runs)
        self.last = tally.statistics
        return tally


def late_tally(field: Continuum, offer: Offer, runs: int = 1, start: Sequence[float] = ()) -> Tally:
    """Means over the periods that follow the field's horizon, in so many `runs` from `start`."""
    world = field.world
    late: list[Array] = []
    for run in range(runs):
        path = hold(world, offer, network_size(world), key(field.scramble, run), start)
        late += islice(path, field.horizon, field.horizon + WINDOW)
    objective, *found = (np.nansum(late, axis=0) / np.isfinite(late).sum(axis=0)).tolist()
    cleared = len(world.allocation.statistics)
    state = found if world.statistics_feed_back else found[:cleared]
    return Tally(objective, 0.0, tuple(state), tuple(found[cleared:]))
