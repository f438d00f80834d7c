"""What a rule earns when its statistics do not come to the steady state that the oracle solved for:
the mean objective along their path, from where honest reports would put them, as in a run."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.beliefs import Myopic
from abm.agents.information import Honest
from abm.core.offer import Offer
from abm.oracle.holding import hold, network_size
from abm.oracle.mean_field import MeanField
from abm.oracle.steady_state import Tally
from abm.scenario.scenario import Scenario
from abm.simulation.responses import PeriodContext

WARM_UP, LONG_RUN = 32, 200
"""The periods in which a cycle builds up, and the most over which it is averaged."""
SIMULATED = 8192
"""The size of the batch on which a path is followed where agents return."""
NUDGE, VISIBLE = 0.01, 0.03
"""In the statistics' units: the push that tests a steady state, and the least swing that is more
than a few agents of a small mean field jumping back and forth."""


class Cycle(NamedTuple):
    gain: float = 0.0
    """The mean objective, less that at the steady state."""
    span: tuple[float, float] | None = None
    """The lowest and highest value of the statistic that swings most, if they are visibly apart."""


class PathFollower:
    """Follows the statistics under one offer after another. Each path goes on from the last, so
    that a few periods under each of many like offers add up to whole laps."""

    def __init__(self, field: MeanField, myopic: bool = False) -> None:
        self.field = field
        # A memory for each position needs a batch, so such agents act on the last cutoff here.
        networked = any(group.belief.by_position for group in field.world.population.groups)
        self.remembers = not (myopic or networked or all_myopic(field.world))
        self._expected: Array | None = None

    def unstable(self, offer: Offer, rest: Tally) -> bool:
        """Whether expecting statistics just off the steady state `rest` leads further off."""
        field = self.field
        if not field.feeds_back or has_a_past(field.world):  # only a simulation would tell
            return False
        if field.seats is None:
            return contraction_rate(field, offer, rest) > 1
        # With one cutoff it is enough to count seats, and a jump past them is seen too.
        nudge = NUDGE * field.score_range(offer)[1]
        up, down = (
            field.tally(offer, [rest.cutoff + h], [rest.cutoff - h]) for h in (nudge, -nudge)
        )
        return up.accepted < down.accepted

    def cycle(self, offer: Offer, rest: Tally, periods: int = LONG_RUN) -> Cycle:
        """An empty one if the path comes to `rest`."""
        field, units = self.field, self.field.units(offer, rest.statistics)
        if has_a_past(field.world):
            return _simulated_cycle(field, offer, rest, units)
        warm_up = WARM_UP if self._expected is None else 0
        if self._expected is None:  # a little off, lest it be an unstable steady state
            self._expected = np.nan_to_num(field.honest_statistics(offer)) + NUDGE / 10 * units
        stable = cache(lambda: not self.unstable(offer, rest))
        path, earned = [self._expected], []
        context: PeriodContext | None = None
        for _ in range(warm_up + periods):
            before = context if self.remembers else None
            context = PeriodContext.of(field.world, offer, path[-1].tolist(), before=before)
            tally = field.play(context)
            self._expected = np.where(np.isnan(tally.statistics), path[-1], tally.statistics)
            path.append(self._expected)
            earned.append(tally.objective)
            away = np.abs(np.nan_to_num((path[-1] - rest.statistics) / units)).max()
            if away < NUDGE and stable():
                return Cycle()
            # With a memory, coming back to a point does not mean that the path repeats.
            length = 0 if self.remembers else lap(path, units)
            if length or away > 1e6:
                periods = length or 1
                break
        late = np.array(path[-periods:])
        if np.abs((late - rest.statistics) / units).max() < NUDGE:
            return Cycle()
        gain, swings = float(np.mean(earned[-periods:])) - rest.objective, np.ptp(late, 0) / units
        widest = late[:, swings.argmax()]
        return Cycle(gain, (widest.min(), widest.max()) if swings.max() > VISIBLE else None)


def long_run(field: MeanField, params: Array, periods: int = LONG_RUN) -> tuple[Tally, Cycle]:
    """A rule's steady state, and what its statistics do instead of resting there."""
    offer, follower = Offer(params), PathFollower(field)
    rest = field.steady_state(offer)
    if not rest.statistics:
        return rest, Cycle()
    # Slow beliefs can calm a cycle. Where there is none, they only delay the steady state.
    cycle = PathFollower(field, myopic=True).cycle(offer, rest, periods)
    if cycle.gain and follower.remembers and not has_a_past(field.world):
        cycle = follower.cycle(offer, rest, periods)
    return rest, cycle


def has_a_past(world: Scenario) -> bool:
    """Whether a period depends on more of the periods before than their public numbers."""
    return world.turnover < 1 or bool(world.declared.networks)


def _simulated_cycle(field: MeanField, offer: Offer, rest: Tally, units: Array) -> Cycle:
    """A run that keeps the rule is at rest unless it is visibly away late on, and no nearer than it
    was half-way. On a network `rest` is itself the mean of such runs: only swings count, and they
    gain nothing."""
    world, periods = field.world, max(4 * field.horizon, LONG_RUN)
    agents = network_size(world) if world.declared.networks else SIMULATED
    path = np.array(list(islice(hold(world, offer, agents, field.scramble), periods)))
    away = np.nan_to_num((path[:, 1 : 1 + len(units)] - rest.statistics) / units)
    # People who stay keep their luck, so a batch may rest some way from where a continuum does.
    offset = away[periods // 2 :].mean(axis=0)
    away -= offset * (bool(world.declared.networks) | (np.abs(offset) < 12 / np.sqrt(agents)))
    _, halfway, _, late = (np.sqrt((it**2).mean(axis=0)) for it in np.array_split(away, 4))
    if not ((late > VISIBLE + 4 / np.sqrt(agents)) & (late > 0.7 * halfway)).any():
        return Cycle()
    objective, widest = path[periods // 2 :, [0, 1 + late.argmax()]].T
    gain = 0.0 if world.declared.networks else float(objective.mean()) - rest.objective
    return Cycle(gain, (widest.min(), widest.max()))


def contraction_rate(field: MeanField, offer: Offer, rest: Tally) -> float:
    """The factor by which a period shrinks a small error in the statistics, at worst: the spectral
    radius of the map from those that are expected to those that follow."""
    nudges = NUDGE * field.units(offer, rest.statistics)

    def following(nudge: Array) -> Array:
        return np.array(
            field.next_period(offer, (np.nan_to_num(rest.statistics) + nudge).tolist()).statistics
        )

    changes = np.array([following(nudge) - following(-nudge) for nudge in np.diag(nudges)])
    return float(np.abs(np.linalg.eigvals(np.nan_to_num(changes) / (2 * nudges))).max())


def lap(path: Sequence[Array | float], units: Array | float) -> int:
    """How many periods ago a path was last where it ends; 0 if it never was."""
    gaps = np.abs((np.array(path[-2::-1]) - path[-1]) / units).reshape(len(path) - 1, -1)
    returns = np.flatnonzero(gaps.max(axis=1) < 1e-8)
    return int(returns[0]) + 1 if len(returns) else 0


def all_myopic(world: Scenario) -> bool:
    """Whether everybody who reacts at all acts on the last period's statistics."""
    return all(isinstance(group.belief, Myopic | Honest) for group in world.population.groups)
