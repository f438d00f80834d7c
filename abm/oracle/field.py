"""The mean field: a continuum of agents who have had time to learn the rule.

Without a capacity a policy's objective is Π(β) = E[v]. With one, agents expect a cutoff s, a cutoff
r is applied, and the equilibrium has r = s with the seats just filled.
"""

import copy
import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from abm.agents.population import Group, Part
from abm.allocation import Capacity, Direct
from abm.arrays import Array
from abm.errors import InputError, RunError
from abm.offer import Offer
from abm.oracle.importance import Densities, Draw
from abm.oracle.sobol import Sobol
from abm.scenario import Scenario
from abm.simulation.play import Play, Stage, require_finite


class Tally(NamedTuple):
    objective: float
    accepted: float
    cutoff: float


class MeanField:
    """About `size` weighted agents. A table whose agents draw nothing is summed exactly, unless
    offers will be `perturbed`, which takes many copies of each row.

    `densities` says for each group where its agents are concentrated. A table's rows are sampled if
    there are more of them than `most_rows`, which is by default the size.
    """

    def __init__(
        self,
        world: Scenario,
        size: int,
        perturbed: bool = False,
        scramble: int = 0,
        densities: Sequence[Densities] = (),
        most_rows: int = 0,
    ) -> None:
        if world.turnover < 1:
            raise InputError(
                "Agents who return carry their history, so a policy has no objective of its own"
                " and there is no oracle. Compare the realised objective instead."
            )
        self.world = world
        self.parts: list[tuple[Part, Array]] = []
        self.draws: list[tuple[Draw, ...]] = []
        """The random numbers on which the objective of each group's agents depends."""
        groups = world.population.groups
        halvings = (len(groups) - 1).bit_length()
        each = max(size >> halvings, 256)
        trial = Stage.set(world, Offer(world.policy.start))
        for index, (group, share) in enumerate(zip(groups, world.population.shares, strict=True)):
            source = partial(
                Sobol, scramble=scramble, densities=densities[index] if densities else {}
            )
            whole = (rows := table_rows(group)) <= max(each, most_rows >> halvings)
            many = max(each, rows) if whole else each
            for count in (1, many) if whole and not perturbed else (many,):
                agents, weights, points = group.nodes(count, source)
                part = Part(group, agents, slice(0, len(weights)), points)
                # Asking also gives every draw its dimensions, ahead of any offer's.
                if not self._is_random(trial, part):
                    break
            assert isinstance(points, Sobol)
            self.draws.append(tuple(points.draws))
            if points.densities:
                weights = weights * points.weights()
                weights /= weights.sum()
            self.parts.append((part, share * weights))
        self.weights = np.concatenate([weights for _, weights in self.parts])
        self.grain = 1 / len(self.weights) if len(self.weights) >= 1000 else 0.0
        """Where many agents jump, looking closer than this many spreads finds only one's jump."""
        self._cutoff, self._slope = math.nan, math.nan

    @property
    def sources(self) -> list[Sobol]:
        """Each group's points."""
        return [part.source for part, _ in self.parts if isinstance(part.source, Sobol)]

    def afresh(self, like: "MeanField | None" = None) -> "MeanField":
        """The same agents, whose next search for a cutoff starts from nothing, or `like`'s last."""
        field = copy.copy(self)
        field._cutoff, field._slope = (like._cutoff, like._slope) if like else (math.nan, math.nan)
        return field

    def plays(self, offer: Offer, expected: float = 0.0) -> list[tuple[Play, Array]]:
        return self.plays_on(Stage.set(self.world, offer, expected))

    def plays_on(self, stage: Stage) -> list[tuple[Play, Array]]:
        """Each group's play with its weights. Perturbations come in opposite pairs."""
        offer, found = stage.offer, []
        for part, weights in self.parts:
            draws = offer.draw(part.source)
            if offer.spread is None:
                found.append((stage.play(part, draws), weights))
            else:
                found += [(stage.play(part, side), weights / 2) for side in (draws, -draws)]
        return found

    def tally(self, offer: Offer, expected: float = 0.0, rise: float = 0.0) -> Tally:
        """When agents expect one cutoff, and meet one that is higher by `rise`."""
        return Tally(*self.add_up(self.plays(offer, expected), rise), expected)

    def add_up(self, plays: list[tuple[Play, Array]], rise: float) -> tuple[float, float]:
        """The mean objective, and the share accepted."""
        objective = accepted = 0.0
        for play, weights in plays:
            worth, chance = self._expect(play, rise)
            accepted += 0.0 if chance is None else chance @ weights
            objective += (worth * weights).sum()
            if not math.isfinite(objective):
                require_finite(worth, "objective", play.part, play.offered)
                raise RunError("the objective is too large to add up.")
        return float(objective), float(accepted)

    def worths(self, params: Array, cutoff: float) -> Array:
        """Each agent's expected objective under a rule, in the order of `weights`."""
        found = []
        for play, weights in self.plays(Offer(params), cutoff):
            worth = np.broadcast_to(np.asarray(self._expect(play, 0.0)[0], float), weights.shape)
            require_finite(worth, "objective", play.part, play.offered)
            found.append(worth)
        return np.concatenate(found)

    def _expect(self, play: Play, rise: float) -> tuple[Array, Array | None]:
        """Each agent's expected objective and, where there is a cutoff, chance of acceptance."""
        allocation, value = self.world.allocation, self.world.objective
        if isinstance(allocation, Direct):
            treatment = allocation.treat(play.noisy_score())
            return value(treatment, play.outcome(treatment)), None
        chance = play.offered.chance(play.score - rise)
        out, inside = (value(np.full(len(chance), w), play.outcome(w)) for w in (0.0, 1.0))
        return out + chance * (np.asarray(inside, dtype=float) - out), chance

    def settle(self, offer: Offer) -> Tally:
        """The tally once the cutoff, if there is one, has stopped moving."""
        if not isinstance(self.world.allocation, Capacity):
            return self.tally(offer)
        search = Search(self, offer, self.world.allocation.seats)
        tally = self._from_last_cutoff(search) or self._by_bracketing(search)
        self._cutoff = tally.cutoff
        return tally

    def score_range(self, offer: Offer) -> tuple[float, float]:
        """The mean and spread of scores, noise included, to set the scale of a search."""
        plays = self.plays(offer, 0.0 if math.isnan(self._cutoff) else self._cutoff)
        scores = np.concatenate([play.noisy_score() for play, _ in plays])
        weights = np.concatenate([weights for _, weights in plays])
        if not np.ptp(scores):
            return float(scores[0]), abs(float(scores[0])) or 1.0
        mean = float(scores @ weights)
        return mean, math.sqrt((scores - mean) ** 2 @ weights)

    def _from_last_cutoff(self, search: "Search") -> Tally | None:
        """The secant method, for as long as it converges as fast as on a smooth curve. Rules are
        mostly asked about next to each other."""
        if not self._slope < 0:
            return None
        last, slope = self._cutoff, self._slope
        while abs(before := search.excess(last)) >= 1e-11:
            new = last - before / slope
            if not abs(after := search.excess(new)) < abs(before) / 4:
                return None
            slope = self._slope = (after - before) / (new - last)
            if abs(after) < 1e-6:
                return blend(search.at(last), search.at(new), search.seats)
            last = new
        return search.at(last)

    def _by_bracketing(self, search: "Search") -> Tally:
        near, spread = self.score_range(search.offer)
        # The answer is blended from both sides, so a smooth error is `within` squared.
        step, within = spread, 1e-6 * spread
        if warm := abs(self._cutoff - near) < 4 * spread:
            near, step, within = self._cutoff, 0.02 * spread, max(within, 4 * self.grain * spread)
        step = math.copysign(step, search.excess(near))
        for _ in range(40):
            if found := search.between(near, near + step, within):
                one, run = (near, step) if warm else (found.cutoff, 1e-3 * spread)
                self._slope = (search.excess(one + run) - search.excess(one)) / run
                return found
            near, step = near + step, 3 * step
        raise RunError(f"no cutoff fills the seats under the parameters {search.offer.params}.")

    @staticmethod
    def _is_random(stage: Stage, part: Part) -> bool:
        play = stage.play(part, stage.offer.draw(part.source))
        if isinstance(stage.world.allocation, Direct):
            play.noisy_score()
        return isinstance(part.source, Sobol) and bool(part.source.draws)


class Search:
    """For a cutoff that fills the seats when agents expect it. No cutoff is tallied twice."""

    def __init__(self, field: MeanField, offer: Offer, seats: float) -> None:
        self.field, self.offer, self.seats = field, offer, seats
        self._seen: dict[float, Tally] = {}

    def at(self, cutoff: float) -> Tally:
        if cutoff not in self._seen:
            self._seen[cutoff] = self.field.tally(self.offer, cutoff)
        return self._seen[cutoff]

    def excess(self, cutoff: float) -> float:
        """The seats that are lacking when `cutoff` is both expected and applied."""
        return self.at(cutoff).accepted - self.seats

    def between(self, one: float, other: float, within: float) -> Tally | None:
        """Where the excess changes sign, if it does. At a jump the seats are rationed."""
        if self.excess(one) * self.excess(other) > 0:
            return None
        root = brentq(self.excess, one, other, xtol=within, maxiter=200)
        seen = sorted(self._seen.values(), key=lambda tally: abs(tally.cutoff - root))
        over = next((tally for tally in seen if tally.accepted >= self.seats), seen[0])
        under = next((tally for tally in seen if tally.accepted < self.seats), over)
        return blend(over, under, self.seats)


def blend(one: Tally, other: Tally, seats: float) -> Tally:
    """The point on the line through two tallies at which the seats are just filled."""
    gap = other.accepted - one.accepted
    share = (seats - one.accepted) / gap if gap else 0.0
    return Tally(*(a + share * (b - a) for a, b in zip(one, other, strict=True)))


@lru_cache(maxsize=256)
def table_rows(group: Group) -> int:
    """How many rows a group is drawn from; 1 if it has no table."""
    return len(group.nodes(1, Sobol)[1])
