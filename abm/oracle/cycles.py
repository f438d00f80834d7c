"""What a rule earns when its cutoff does not come to the equilibrium that the oracle solved for:
the mean objective along the cutoff's path, from where honest reports would put it, as in a run."""

from functools import cache
from typing import NamedTuple

import numpy as np

from abm.agents.beliefs import Myopic
from abm.agents.information import Honest
from abm.allocation import Capacity
from abm.arrays import Array
from abm.offer import Offer
from abm.oracle.competition import CutoffMap, clearing, lap
from abm.oracle.field import MeanField, Tally, blend
from abm.scenario import Scenario
from abm.simulation.play import Stage

WARM_UP, LONG_RUN = 32, 200
"""The periods in which a cycle builds up, and the most over which it is averaged."""
NUDGE, VISIBLE = 0.01, 0.03
"""In spreads of the score: the push that tests an equilibrium, and the least swing that is more
than a few agents of a small mean field jumping back and forth."""


class Cycle(NamedTuple):
    gain: float = 0.0
    """The mean objective, less that at the equilibrium."""
    span: tuple[float, float] | None = None
    """The lowest and highest cutoff, if they are visibly apart."""


class Follower:
    """Follows the cutoff under one offer after another. Each path goes on from the last, so that
    a few periods under each of many like offers add up to whole laps."""

    def __init__(self, field: MeanField, myopic: bool = False) -> None:
        self.field = field
        # A memory for each position needs a batch, so such agents act on the last cutoff here.
        networked = any(group.belief.by_position for group in field.world.population.groups)
        self.remembers = not (myopic or networked or all_myopic(field.world))
        self._cutoff: float | None = None

    def overshoots(self, offer: Offer, rest: Tally) -> bool:
        """Whether expecting a cutoff just off the equilibrium `rest` puts the next one further off
        on the other side. A jump past the seats counts."""
        if not isinstance(self.field.world.allocation, Capacity):
            return False
        nudge = NUDGE * self.field.score_range(offer)[1]
        up, down = (self.field.tally(offer, rest.cutoff + h, -2 * h) for h in (nudge, -nudge))
        return up.accepted < down.accepted

    def cycle(self, offer: Offer, rest: Tally, periods: int = LONG_RUN) -> Cycle:
        """An empty one if the path comes to `rest`."""
        spread = self.field.score_range(offer)[1]
        nudge, warm_up = NUDGE * spread, WARM_UP if self._cutoff is None else 0
        if self._cutoff is None:  # a little off, lest it be an unstable equilibrium
            self._cutoff = CutoffMap(self.field, offer.params).honest() + nudge / 10
        stable = cache(lambda: not self.overshoots(offer, rest))
        cutoffs, earned, stage = [self._cutoff], [], None
        for _ in range(warm_up + periods):
            stage = Stage.set(
                self.field.world, offer, self._cutoff, stage if self.remembers else None
            )
            objective, _, self._cutoff = self._clear(stage, spread)
            cutoffs.append(self._cutoff)
            earned.append(objective)
            away = abs(self._cutoff - rest.cutoff) / spread
            if away < NUDGE and stable():
                return Cycle()
            # With a memory, coming back to a cutoff does not mean that the path repeats.
            length = 0 if self.remembers else lap(cutoffs, spread)
            if length or away > 1e6:
                periods = length or 1
                break
        low, high = min(cutoffs[-periods:]), max(cutoffs[-periods:])
        if rest.cutoff - nudge < low and high < rest.cutoff + nudge:
            return Cycle()
        gain = float(np.mean(earned[-periods:])) - rest.objective
        return Cycle(gain, (low, high) if high - low > VISIBLE * spread else None)

    def _clear(self, stage: Stage, spread: float) -> Tally:
        """One period, with the cutoff that just fills the seats. Ties are rationed."""
        field, allocation, noise = self.field, stage.world.allocation, stage.world.policy.noise
        assert isinstance(allocation, Capacity)
        plays = field.plays_on(stage)
        standings = np.concatenate([play.score - play.shift for play, _ in plays])
        weights = np.concatenate([weights for _, weights in plays])
        cutoff = clearing(standings, weights, allocation.seats, noise, spread)
        rise = cutoff - stage.cutoff
        if noise is not None:
            return Tally(*field.add_up(plays, rise), cutoff)
        over, under = (field.add_up(plays, rise + hair * spread) for hair in (-1e-9, 1e-9))
        return blend(Tally(*over, cutoff), Tally(*under, cutoff), allocation.seats)


def long_run(field: MeanField, params: Array, periods: int = LONG_RUN) -> tuple[Tally, Cycle]:
    """A rule's equilibrium under a capacity, and what the cutoff does instead of resting there."""
    offer, follower = Offer(params), Follower(field)
    rest = field.settle(offer)
    # Slow beliefs can calm a cycle. Where there is none, they only delay the equilibrium.
    cycle = Follower(field, myopic=True).cycle(offer, rest, periods)
    if cycle.gain and follower.remembers:
        cycle = follower.cycle(offer, rest, periods)
    return rest, cycle


def all_myopic(world: Scenario) -> bool:
    """Whether everybody who reacts at all acts on the last cutoff."""
    return all(isinstance(group.belief, Myopic | Honest) for group in world.population.groups)
