"""One period: agents report, the allocation clears, outcomes follow."""

import copy
import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from abm.agents.population import Part
from abm.allocation import Capacity, Clearing, Direct
from abm.arrays import Array
from abm.batch import COLUMNS, Batch, Problem
from abm.blocks import BLOCK, blocks, each_block
from abm.errors import RunError
from abm.simulation.arrivals import Arrivals
from abm.simulation.people import People
from abm.simulation.play import Play, Stage, require_finite
from abm.simulation.sheet import Sheet, either, gathered
from abm.sums import over_agents


class Period:
    """What collectors get: `number`, the public `batch`, and the private `people()`.

    A block's play is a pure function of the stage and the run's streams, so it can be had again
    at any time, and looking changes nothing.
    """

    seen: Batch
    """The planner's batch, with only the columns that its learner reads."""
    scores: Array
    """The first block's, which are a random sample when there are more."""
    mean: float
    """Of the objective."""
    clearing: Clearing | None = None
    residents: dict[int, list[Part]] | None = None
    """Each block's agents, by its first position, where they are not drawn afresh."""

    def __init__(self, number: int, agents: int, arrivals: Arrivals, stage: Stage) -> None:
        self.number, self.agents, self.stage, self._arrivals = number, agents, stage, arrivals
        self._kept: dict[int, list[Play]] = {}

    @cached_property
    def batch(self) -> Batch:
        """Every public column."""
        if all(name in vars(self.seen) for name in COLUMNS):
            return self.seen
        again = copy.copy(self)
        again.complete(self.seen.problem)
        return again.seen

    def complete(self, problem: Problem, sheet: Sheet | None = None) -> None:
        """Play the period, and leave the planner's batch in `seen`."""
        sheet, allocation = sheet or Sheet(), self.stage.world.allocation
        sheet.open(self.agents)
        totals = each_block(partial(self._report, sheet), self.agents)
        cutoffs: tuple[float, ...] = ()
        if isinstance(allocation, Capacity):
            lottery = self._arrivals.stream + self.number
            self.clearing = allocation.clear(sheet.columns["standing"], lottery)
            cutoffs = (self.clearing.cutoff, self.stage.cutoff)
            if not self.stage.honest:
                sheet.overwrite(standing="treatment", if_in="value")
                totals = each_block(partial(self._admit, sheet, self.clearing), self.agents)
        self.mean = sum(totals) / self.agents
        columns: Any = map(sheet.columns.get, COLUMNS)
        self.seen = Batch(problem, self.stage.offer, *columns, *cutoffs)

    def play(self, block: slice, by_group: bool = True) -> list[Play]:
        """What each group did in one block. It is quicker if groups need not be told apart."""
        if block.start in self._kept:
            return self._kept[block.start]
        stage = self.stage
        if self.residents:
            parts = self.residents[block.start]
        else:
            parts = self._arrivals.parts(stage.world.population, self.number, block, by_group)
        plays = [stage.play(part, stage.offer.draw(part.source)) for part in parts]
        room = 16 * BLOCK if stage.world.collectors else BLOCK  # collectors will ask again
        if self.residents or (by_group and self.agents <= room):
            self._kept[block.start] = plays
        return plays

    def people(self, block: slice | None = None) -> Iterator[People]:
        """Each group's members in one of `blocks(self.agents)`, or in all of them."""
        for each in [block] if block else blocks(self.agents):
            for play in self.play(each):
                yield People(play, self.stage, self.clearing)

    def frame(self, block: slice | None = None) -> pd.DataFrame:
        """The same as a table, by position."""
        return pd.concat([people.frame() for people in self.people(block)]).sort_index()

    def _report(self, sheet: Sheet, block: slice) -> float:
        """A block reports, and whatever needs no other agent is done while it is in cache. Returns
        its total objective, if that is known yet."""
        stage, allocation, total = self.stage, self.stage.world.allocation, 0.0
        scores = []
        for play in self.play(block, by_group=bool(stage.world.collectors)):
            part, score = play.part, play.noisy_score()
            scores.append((part.who, score))
            sheet.write(part.who, draws=play.draws, reports=play.report, score=score)
            if isinstance(allocation, Capacity):
                require_finite(score, "score", part, play.offered)
                sheet.write(part.who, standing=score - play.shift)
            if stage.honest and not isinstance(allocation, Direct):
                # A baseline is a randomised trial: it shows outcomes on both sides of any cutoff.
                treatment = (part.source.uniforms("trial", 1)[0] < 0.5).astype(float)
            elif isinstance(allocation, Capacity):
                # Both outcomes now, so that the agents need not be kept until the cutoff is known.
                sheet.write(part.who, if_in=play.outcome(1.0), if_out=play.outcome(0.0))
                continue
            else:
                treatment = allocation.treat(score)
            total += self._settle(sheet, block, part.who, treatment, play.outcome(treatment))
        if block.start == 0:
            self.scores = gathered(scores)
        return total

    def _admit(self, sheet: Sheet, clearing: Clearing, block: slice) -> float:
        seen = sheet.columns
        treatment = clearing.admit(seen["standing"][block], block)
        outcome = either(treatment, seen["if_in"][..., block], seen["if_out"][..., block])
        return self._settle(sheet, block, block, treatment, outcome)

    def _settle(
        self, sheet: Sheet, block: slice, who: slice | Array, treatment: Array, outcome: Array
    ) -> float:
        """Write down how some of a block fared, and return their total objective."""
        value = self.stage.value(treatment, outcome)
        if not math.isfinite(total := over_agents(value)):
            self._blame(block)
        if self.stage.world.selective:
            outcome = np.where(treatment > 0, outcome, np.nan)
        sheet.write(who, treatment=treatment, outcome=outcome, value=value)
        return total

    def _blame(self, block: slice) -> None:
        """Name the first agent and step at which a number was not finite."""
        for people in self.people(block):
            play = people.play
            require_finite(people.score, "score", play.part, play.offered)
            either_way = [np.full(len(play.score), w) for w in (1.0, 0.0)]
            trial = self.stage.honest and not isinstance(self.stage.world.allocation, Direct)
            for treatment in either_way if trial else [people.treatment]:
                outcome = play.outcome(treatment)
                require_finite(outcome, "outcome", play.part, play.offered)
                value = self.stage.value(treatment, outcome)
                require_finite(value, "objective", play.part, play.offered)
        raise RunError("the objective is too large to add up.")
