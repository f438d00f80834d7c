"""The mean field: a continuum of agents who have had time to learn the rule.

A rule's objective is Π(β) = E[v]. It is taken at the rule's steady state, in which agents expect
just the statistics that they bring about, and those who return have lived under it all along.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from abm._numerics.arrays import Array
from abm._numerics.streams import Source
from abm.agents.population import Group, Part
from abm.core.clearing import Clearing
from abm.core.offer import Offer
from abm.core.statistics import Mean
from abm.oracle.expectations import (
    Treatments,
    Weighted,
    add_up,
    clear,
    in_pairs,
    mean_objective,
    spreads,
    treat,
)
from abm.oracle.history import History
from abm.oracle.holding import NetworkSolver
from abm.oracle.importance import Densities, Draw
from abm.oracle.sobol import Sobol
from abm.oracle.steady_state import CapacitySolver, FixedPointSolver, Solver, Tally
from abm.scenario.scenario import Scenario
from abm.simulation.checks import require_finite
from abm.simulation.means import terms
from abm.simulation.responses import PeriodContext
from abm.simulation.today import Today


class MeanField:
    """About `size` weighted agents. A table whose agents draw nothing is summed exactly, unless
    offers will be `perturbed`, which takes many copies of each row.

    `densities` says for each group where its agents are concentrated. A table's rows are sampled if
    there are more of them than `most_rows`, which is by default the size. `horizon` is how many
    periods of their past count, where agents have one.
    """

    def __init__(
        self,
        world: Scenario,
        size: int,
        perturbed: bool = False,
        scramble: int = 0,
        densities: Sequence[Densities] = (),
        most_rows: int = 0,
        horizon: int = 0,
    ) -> None:
        self.world, self.size, self.scramble, self.horizon = world, size, scramble, horizon
        self._histories: dict[Source, History] = {}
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
                if world.turnover < 1:
                    self._histories[points] = History(part, trial, horizon)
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
        self.feeds_back = allocation.competitive or world.statistics_feed_back
        """Whether there are statistics to solve for."""
        plain = not (world.statistics_feed_back or world.has_opt_outs or world.declared.networks)
        self.seats = allocation.capacity if plain else None
        """The share who get in, if a capacity's cutoff is all that there is to solve for."""
        self._solver = FixedPointSolver() if self.feeds_back else Solver()
        if world.declared.networks:
            self._solver = NetworkSolver()
        elif self.seats:
            self._solver = CapacitySolver(seats=self.seats)

    @property
    def sources(self) -> list[Sobol]:
        """Each group's points."""
        return [part.source for part, _ in self.parts if isinstance(part.source, Sobol)]

    def afresh(self, like: "MeanField | None" = None) -> "MeanField":
        """The same agents, whose next steady state is sought from nothing, or from `like`'s
        last."""
        if not self.feeds_back and not self.world.declared.networks:  # there is nothing to seek
            return self
        field = copy.copy(self)
        field._solver = replace(like._solver) if like else replace(self._solver, last=None)
        return field

    def starting_at(self, statistics: Sequence[float]) -> "MeanField":
        """The same agents, whose next steady state is sought from these `statistics`."""
        field = copy.copy(self)
        field._solver = replace(self._solver, last=tuple(statistics))
        return field

    def steady_state(self, offer: Offer) -> Tally:
        """The tally once the statistics, if there are any, have stopped moving."""
        return self._solver.solve(self, offer)

    def responses(self, offer: Offer, expected: Sequence[float] | None = None) -> Weighted:
        """When agents expect these statistics; by default, those of the last steady state."""
        expected = self._solver.last if expected is None else expected
        return self.responses_in(PeriodContext.of(self.world, offer, expected))

    def responses_in(self, context: PeriodContext, agents: int = 0, own: bool = False) -> Weighted:
        """On a network of so many `agents`, each takes a place at random. Weights are shares of
        everybody or, with `own`, the chances of each agent's own ways of responding.
        """
        found = []
        for part, weights in self.parts:
            weights = np.ones(len(weights)) if own else weights
            if part.source in self._histories:
                part = self._histories[part.source].residents(context)
            if agents and self.world.has_network:
                places = part.source.uniforms("position", 1, 0, agents)[0]
                part = part._replace(who=places.astype(np.intp))
            found += in_pairs(context, part, weights)
        return found

    def tally(
        self, offer: Offer, expected: Sequence[float], applied: Sequence[float] | None = None
    ) -> Tally:
        """When agents expect some statistics, and the same or others are `applied` to them."""
        context = PeriodContext.of(self.world, offer, expected)
        cleared = (expected if applied is None else applied)[
            : len(self.world.allocation.statistics)
        ]
        today = Today(self.world, Clearing(tuple(cleared)))
        return add_up(treat(self.responses_in(context), context, today), today)

    def next_period(self, offer: Offer, expected: Sequence[float]) -> Tally:
        """When agents expect some statistics, and their scores are then cleared."""
        return self.play(PeriodContext.of(self.world, offer, expected))

    def play(self, context: PeriodContext) -> Tally:
        """One period of the continuum."""
        return add_up(*self._cleared(context))

    def as_in_run(
        self, context: PeriodContext, declared: Sequence[float], agents: int
    ) -> tuple[float, float]:
        """The mean and variance of the objective in a period of a run of so many `agents`, in which
        the scenario's own statistics came to the values `declared`."""
        treated, today = self._cleared(context, agents)
        today.declared = dict(zip(self.world.declared.names, declared, strict=True))
        mean = mean_objective(treated)
        return mean, sum(float((each.value - mean) ** 2 @ weights) for each, weights in treated)

    def named(self, tally: Tally) -> dict[str, float]:
        """All of a tally's statistics, by name."""
        cleared = tally.statistics[: len(self.world.allocation.statistics)]
        return dict(zip(self.world.statistic_names, (*cleared, *tally.declared), strict=True))

    def honest_statistics(self, offer: Offer) -> tuple[float, ...]:
        """Those that a run begins with: as if nobody manipulated, unless they have a `start`."""
        context = replace(PeriodContext.of(self.world, Offer(offer.params)), honest=True)
        newcomers = copy.copy(self)
        newcomers._histories = {}
        tally = newcomers.play(context)
        if not self.world.statistics_feed_back:
            return tally.statistics
        cleared = tally.statistics[: len(self.world.allocation.statistics)]
        return (*cleared, *self.world.declared.first(tally.declared))

    def steady_worths(self, params: Array) -> tuple[Tally, Array]:
        """A rule's `steady_state`, and each agent's worth in it."""
        if not self.world.statistic_names:  # one pass gives both
            worths = self.worths(params, ())
            return Tally(float(worths @ self.weights), 0.0), worths
        tally = self.steady_state(Offer(params))
        return tally, self.worths(params, tally.statistics)

    def worths(self, params: Array, statistics: Sequence[float]) -> Array:
        """Each agent's expected objective under a rule, in the order of `weights`."""
        return self.terms(params, statistics, means=())[0]

    def terms(
        self, params: Array, statistics: Sequence[float], means: Sequence[Mean] | None = None
    ) -> Array:
        """A column for each agent, in the order of `weights`. Its expected objective comes first,
        and then what it adds to the total and to the count of each of the scenario's `means`."""
        means = self.world.declared.means if means is None else means
        context = PeriodContext.of(self.world, Offer(params), statistics)
        today = context.as_expected()
        if self.world.means_read_today and not self.world.statistics_feed_back:
            today.declared = dict(zip(today.declared, self.play(context).declared, strict=True))
        found = {part.source: np.zeros((1 + 2 * len(means), len(w))) for part, w in self.parts}
        for people, share in treat(self.responses_in(context, own=True), context, today):
            responses, rows = people.responses, found[people.source]
            require_finite(people.value, "objective", responses.part, responses.offered)
            rows[0] += share * people.value
            for k, mean in enumerate(means):
                if mean.group in (None, people.group):
                    values, counted = terms(mean, people)
                    counts = share if counted is None else share * counted
                    rows[1 + 2 * k : 3 + 2 * k] += np.where(counts > 0, values, 0) * counts, counts
        return np.hstack(list(found.values()))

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
        """A natural size for a change of each statistic. A cutoff's is the scores' spread, and a
        mean's is the spread of what it is taken of."""
        units = np.abs(np.nan_to_num(statistics))
        if places := self.world.allocation.cutoff_places:
            units[places] = self.score_range(offer)[1]
        if len(statistics) > (cleared := len(self.world.allocation.statistics)):
            found = spreads(*self._cleared(PeriodContext.of(self.world, offer, statistics)))
            units[cleared:] = np.where(found > 1e-6 * units[cleared:], found, units[cleared:])
        return np.where(units > 0, units, 1.0)

    def _cleared(self, context: PeriodContext, agents: int = 0) -> tuple[Treatments, Today]:
        weighted = self.responses_in(context, agents)
        today = Today(self.world, clear(self.world, weighted))
        return treat(weighted, context, today), today

    @staticmethod
    def _is_random(context: PeriodContext, part: Part) -> bool:
        (responses, _), *_ = context.respond_every_way(part)
        if context.world.allocation.levels is None:
            responses.noisy_score()
        if context.world.declared.networks:
            part.source.uniforms("position", 1)
        return isinstance(part.source, Sobol) and bool(part.source.draws)


@lru_cache(maxsize=256)
def table_rows(group: Group) -> int:
    """How many rows a group is drawn from; 1 if it has no table."""
    return len(group.nodes(1, Sobol)[1])
