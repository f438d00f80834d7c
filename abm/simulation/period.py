"""One period's people, and the steps that they go through, block by block."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array, same_for_all
from abm._numerics.blocks import BLOCK, blocks, each_block
from abm._numerics.streams import Source
from abm._numerics.sums import over_agents
from abm.agents.population import Part
from abm.core.batch import COLUMNS, Batch, Problem
from abm.core.clearing import BatchScores, Clearing
from abm.errors import RunError
from abm.simulation.arrivals import Arrivals
from abm.simulation.buffer import BatchBuffer, gathered
from abm.simulation.people import People
from abm.simulation.potential_outcomes import PotentialOutcomes
from abm.simulation.responses import PeriodContext, Responses, outcome_of, require_finite


class _Scored(NamedTuple):
    """The little that is kept of some agents between their reports and their treatments."""

    who: slice | Array
    source: Source
    outcome: Callable[[Array], Array]
    """Their outcomes, given their treatments."""
    score: Array | None
    """None if it is in the buffer, as a part of everybody's."""


class Period:
    """A period, as collectors and watchers get it: its `number`, its number of `agents`, the public
    `batch`, and the private `frame()`.

    What a block of agents does follows from the context and the run's streams alone. So it can be
    worked out again at any time, and looking changes nothing.
    """

    seen: Batch
    """The planner's batch, with only the columns that its learner reads."""
    scores: Array
    """The first block's, which are a random sample when there are more."""
    mean: float
    """Of the objective."""
    clearing = Clearing()

    def __init__(
        self,
        number: int,
        agents: int,
        context: PeriodContext,
        arrivals: Arrivals,
        residents: dict[int, list[Part]] | None = None,
    ) -> None:
        self.number, self.agents, self.context, self._arrivals = number, agents, context, arrivals
        self.residents = residents
        """Each block's agents, by its first position, where they are not drawn afresh."""
        self._responses: dict[int, list[Responses]] = {}
        self._waiting: dict[int, list[_Scored]] = {}

    # The steps, in the order in which `Simulation._one_period` takes them.

    def report(self, keep: Iterable[str] = COLUMNS) -> None:
        """Agents form beliefs, report and are scored. The batch will have the columns to `keep`.

        If nobody's treatment depends on the others, each block puts this off until just before it
        is treated, so that it goes through the period while it is in the processor's cache.
        """
        self._buffer = BatchBuffer(self.agents, keep)
        if self.context.world.allocation.competitive:
            scored = each_block(lambda block: (block.start, self._score(block)), self.agents)
            self._waiting = dict(scored)

    def clear(self) -> None:
        """The allocation turns everybody's scores into its public numbers, if it has any."""
        if self._waiting:
            scores = BatchScores(self._buffer.columns["standing"], self.lottery)
            self.clearing = self.context.world.allocation.cleared(scores)

    def treat(self, problem: Problem) -> None:
        """Agents get their treatments and outcomes follow, which leaves the batch in `seen`."""
        if self._waiting:  # each block reads its standings just before it writes its objectives
            self._buffer.reuse("standing", "value")
        self.mean = sum(each_block(self._treat, self.agents)) / self.agents
        columns: Any = map(self._buffer.columns.get, COLUMNS)
        del self._buffer
        allocation, statistics = self.context.world.allocation, self.clearing.public
        cutoff = allocation.lowest_cutoff(statistics) if statistics else None
        expected = None if cutoff is None else self.context.cutoff
        public: Any = cutoff, expected, statistics
        self.seen = Batch(problem, self.context.offer, *columns, *public)

    # What can be looked at afterwards.

    @cached_property
    def batch(self) -> Batch:
        """Every public column."""
        if all(name in vars(self.seen) for name in COLUMNS):
            return self.seen
        again = copy.copy(self)
        again.report()
        again.treat(self.seen.problem)
        return again.seen

    @property
    def lottery(self) -> int:
        """The key of the stream that breaks this period's ties."""
        return self._arrivals.stream + self.number

    def responses(self, block: slice, by_group: bool = True) -> list[Responses]:
        """What each group did in one block. It is quicker if groups need not be told apart."""
        if block.start in self._responses:
            return self._responses[block.start]
        world = self.context.world
        if self.residents:
            parts = self.residents[block.start]
        else:
            parts = self._arrivals.parts(world.population, self.number, block, by_group)
        found = [self.context.respond(part) for part in parts]
        room = 16 * BLOCK if world.collectors else BLOCK  # collectors will ask again
        if self.residents or (by_group and self.agents <= room):
            self._responses[block.start] = found
        return found

    def people(self, block: slice | None = None) -> Iterator[People]:
        """Each group's members in one of `blocks(self.agents)`, or in all of them."""
        for each in [block] if block else blocks(self.agents):
            for responses in self.responses(each):
                yield People(responses, self.context, self.clearing)

    def frame(self, block: slice | None = None) -> pd.DataFrame:
        """A row for each agent of one `block` or of all, private type included, by position."""
        return pd.concat([people.frame() for people in self.people(block)]).sort_index()

    def __repr__(self) -> str:
        return f"<Period {self.number} of {self.agents:,} agents>"

    def _score(self, block: slice) -> list[_Scored]:
        world, scores, scored = self.context.world, [], []
        allocation, buffer = world.allocation, self._buffer
        for responses in self.responses(block, by_group=bool(world.collectors)):
            part, score = responses.part, responses.noisy_score()
            scores.append((part.who, score))
            buffer.write(part.who, draws=responses.draws, reports=responses.report, score=score)
            outcome: Callable[[Array], Array] = partial(outcome_of, responses.after)
            if not allocation.competitive:
                scored.append(_Scored(part.who, part.source, outcome, score))
                continue
            require_finite(score, "score", part, responses.offered)
            # A shift of one agent's cutoffs counts as the opposite shift of its score.
            buffer.write(part.who, standing=score - responses.shift)
            if allocation.levels and self.agents > BLOCK:
                outcome = PotentialOutcomes(responses.after, len(score), allocation.levels)
            scored.append(_Scored(part.who, part.source, outcome, None))
        if block.start == 0:
            self.scores = gathered(scores)
        return scored

    def _treat(self, block: slice) -> float:
        """Write down how a block fared, and return its total objective."""
        context, total = self.context, 0.0
        allocation = context.world.allocation
        for who, source, outcome_at, score in self._waiting.pop(block.start, None) or self._score(
            block
        ):
            if context.honest and allocation.levels:
                # A baseline is a randomised trial: it shows outcomes on both sides of any cutoff.
                heads = source.uniforms("trial", 1)[0] < 0.5
                treatment = np.where(heads, allocation.levels[-1], allocation.levels[0])
            else:
                standing = self._buffer.columns["standing"][who] if score is None else score
                standing = self.clearing.break_ties(standing, who)
                treatment = allocation.assign(standing, self.clearing.statistics)
            outcome = outcome_at(treatment)
            value = context.value(treatment, outcome)
            if not math.isfinite(total := total + over_agents(value)):
                self._explain_not_finite(block)
            if context.world.selective and allocation.levels:
                outcome = np.where(treatment != allocation.levels[0], outcome, np.nan)
            self._buffer.write(who, treatment=treatment, outcome=outcome, value=value)
        return total

    def _explain_not_finite(self, block: slice) -> None:
        """Stop the run, naming the first agent and step at which a number was not finite."""
        in_trial = self.context.world.allocation.levels if self.context.honest else None
        for people in self.people(block):
            responses = people.responses
            whose = responses.part, responses.offered
            require_finite(people.score, "score", *whose)
            tried = [same_for_all(level, len(people.score)) for level in (in_trial or ())[::-1]]
            for treatment in tried or [people.treatment]:
                require_finite(treatment, "treatment", *whose)
                require_finite(outcome := responses.outcome(treatment), "outcome", *whose)
                require_finite(self.context.value(treatment, outcome), "objective", *whose)
        raise RunError("the objective is too large to add up.")
