"""The mean field: a continuum of agents who have had time to learn the rule.

A rule's objective is Π(β) = E[v]. Where the allocation has statistics, such as a capacity's cutoff,
it is taken at their steady state, in which agents expect just the statistics that they bring about.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from abm._numerics.arrays import Array
from abm.agents.agent import true_features
from abm.agents.population import Group, Part
from abm.core.allocation import chance
from abm.core.clearing import Clearing, WeightedScores
from abm.core.offer import Offer
from abm.errors import InputError, RunError
from abm.oracle.importance import Densities, Draw
from abm.oracle.sobol import Sobol
from abm.oracle.steady_state import CapacitySolver, FixedPointSolver, Solver, Tally
from abm.scenario.scenario import Scenario
from abm.simulation.responses import PeriodContext, Responses, require_finite

type Weighted = list[tuple[Responses, Array]]
"""Each group's responses, with the weights of its agents."""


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
        trial = PeriodContext.of(world, Offer(world.policy.start))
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
        allocation = world.allocation
        self._solver = FixedPointSolver() if allocation.competitive else Solver()
        if allocation.capacity:
            self._solver = CapacitySolver(seats=allocation.capacity)

    @property
    def sources(self) -> list[Sobol]:
        """Each group's points."""
        return [part.source for part, _ in self.parts if isinstance(part.source, Sobol)]

    def afresh(self, like: "MeanField | None" = None) -> "MeanField":
        """The same agents, whose next steady state is sought from nothing, or from `like`'s
        last."""
        field = copy.copy(self)
        field._solver = replace(like._solver) if like else replace(self._solver, last=None)
        return field

    def starting_at(self, statistics: Sequence[float]) -> "MeanField":
        """The same agents, whose next steady state is sought from these `statistics`."""
        field = self.afresh()
        field._solver.last = tuple(statistics)
        return field

    def steady_state(self, offer: Offer) -> Tally:
        """The tally once the statistics, if there are any, have stopped moving."""
        return self._solver.solve(self, offer)

    def responses(self, offer: Offer, expected: Sequence[float] | None = None) -> Weighted:
        """When agents expect these statistics; by default, those of the last steady state."""
        expected = self._solver.last if expected is None else expected
        return self.responses_in(PeriodContext.of(self.world, offer, expected))

    def responses_in(self, context: PeriodContext) -> Weighted:
        """Perturbations come in opposite pairs, so that their first-order effects cancel."""
        found = []
        for part, weights in self.parts:
            draws = context.offer.draw(part.source)
            if context.offer.spread is None:
                found.append((context.respond(part, draws), weights))
            else:
                found += [(context.respond(part, side), weights / 2) for side in (draws, -draws)]
        return found

    def tally(
        self, offer: Offer, expected: Sequence[float], applied: Sequence[float] | None = None
    ) -> Tally:
        """When agents expect some statistics, and the same or others are `applied` to them."""
        clearing = Clearing(tuple(expected if applied is None else applied))
        return self._add_up(self.responses(offer, expected), clearing)

    def next_period(self, offer: Offer, expected: Sequence[float]) -> Tally:
        """When agents expect some statistics, and their scores are then cleared."""
        return self.cleared(self.responses(offer, expected))

    def cleared(self, weighted: Weighted) -> Tally:
        """The tally once the allocation has cleared the scores of these responses."""
        standings = [responses.score - responses.shift for responses, _ in weighted]
        return self._add_up(weighted, self._clear(weighted, standings))

    def honest_statistics(self, offer: Offer) -> tuple[float, ...]:
        """Those that the published rule would clear if nobody manipulated."""
        weighted = self.responses(Offer(offer.params), self.world.allocation.placeholders)
        groups = [(responses.offered, responses.part.agents) for responses, _ in weighted]
        scores = [offered.score(true_features(agents, offered)) for offered, agents in groups]
        return self._clear(weighted, scores).public

    def worths(self, params: Array, statistics: Sequence[float]) -> Array:
        """Each agent's expected objective under a rule, in the order of `weights`."""
        found = []
        for responses, weights in self.responses(Offer(params), statistics):
            worth = np.broadcast_to(
                self._worth(responses, Clearing(tuple(statistics)))[0], len(weights)
            )
            require_finite(worth, "objective", responses.part, responses.offered)
            found.append(worth)
        return np.concatenate(found)

    def score_range(self, offer: Offer) -> tuple[float, float]:
        """The mean and spread of scores, noise included, to set the scale of a search."""
        weighted = self.responses(offer)
        scores = np.concatenate([responses.noisy_score() for responses, _ in weighted])
        weights = np.concatenate([weights for _, weights in weighted])
        if not np.ptp(scores):
            return float(scores[0]), abs(float(scores[0])) or 1.0
        mean = float(scores @ weights)
        return mean, math.sqrt((scores - mean) ** 2 @ weights)

    def units(self, offer: Offer, statistics: Sequence[float]) -> Array:
        """A natural size for a change of each statistic. A cutoff's is the scores' spread."""
        units = np.array([abs(value) or 1.0 for value in statistics])
        units[self.world.allocation.cutoff_places] = self.score_range(offer)[1]
        return units

    def _clear(self, weighted: Weighted, scores: list[Array]) -> Clearing:
        """`scores` are before noise. That is integrated out or drawn, just as in `_worth`."""
        allocation, noise = self.world.allocation, self.world.policy.noise
        if allocation.levels is None:
            lucks = (responses.noisy_score() - responses.score for responses, _ in weighted)
            scores, noise = list(map(np.add, scores, lucks)), None
        weights = np.concatenate([weights for _, weights in weighted])
        return allocation.cleared(WeightedScores(np.concatenate(scores), weights, noise))

    def _add_up(self, weighted: Weighted, clearing: Clearing) -> Tally:
        """Where there are ties, everybody holds each range of tickets with its chance."""
        edges = sorted({0.0, *(tie.last_ticket for tie in clearing.ties), 1.0})
        objective = accepted = 0.0
        for responses, weights in weighted:
            for low, high in pairwise(edges):
                worth, reached = self._worth(responses, clearing, ticket=(low + high) / 2)
                objective += (high - low) * (worth * weights).sum()
                if not math.isfinite(objective):
                    require_finite(worth, "objective", responses.part, responses.offered)
                    raise RunError("the objective is too large to add up.")
                if self.world.allocation.capacity:
                    accepted += (high - low) * (reached[0] @ weights)
        return Tally(float(objective), float(accepted), clearing.public)

    def _worth(
        self, responses: Responses, clearing: Clearing, ticket: float = 0.0
    ) -> tuple[Array, list[Array]]:
        """Each agent's expected objective and, if treatments come in steps, its chance of reaching
        each cutoff. Those chances are exact. For any other allocation the noise is drawn."""
        allocation, statistics = self.world.allocation, clearing.statistics

        def value(treatment: Array) -> Array:
            return np.asarray(self.world.objective(treatment, responses.outcome(treatment)), float)

        if allocation.levels is None:
            standing = clearing.lift(responses.noisy_score() - responses.shift, ticket)
            return value(allocation.assign(standing, statistics)), []
        score, shift = responses.score, responses.shift
        if clearing.ties:
            score, shift = clearing.lift(score - shift, ticket), 0.0
        noise = self.world.policy.noise
        reached = [
            chance(score, cutoff + shift, noise) for cutoff in allocation.cutoffs(*statistics)
        ]
        return allocation.mix(value, reached), reached

    @staticmethod
    def _is_random(context: PeriodContext, part: Part) -> bool:
        responses = context.respond(part)
        if context.world.allocation.levels is None:
            responses.noisy_score()
        return isinstance(part.source, Sobol) and bool(part.source.draws)


@lru_cache(maxsize=256)
def table_rows(group: Group) -> int:
    """How many rows a group is drawn from; 1 if it has no table."""
    return len(group.nodes(1, Sobol)[1])
