"""One period: agents report, the allocation clears, outcomes follow."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from abm.agents.population import Part
from abm.allocation import Capacity, Clearing, Direct
from abm.arrays import Array, finite
from abm.batch import COLUMNS, Batch, Problem
from abm.blocks import BLOCK, blocks, each_block
from abm.simulation.arrivals import Arrivals
from abm.simulation.people import People
from abm.simulation.play import Play, Stage, require_finite
from abm.simulation.sheet import Sheet, either


class Period:
    """What collectors get: `number`, the public `batch`, and the private `people()`.

    A block's play is a pure function of the stage and the run's streams, so it can be had again
    at any time, and looking changes nothing.
    """

    seen: Batch
    """The planner's batch, with only the columns that its learner reads."""
    scores: list[Array]
    """The first block's, which are a random sample when there are more."""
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
        sheet = sheet or Sheet()
        self._report(sheet)
        self._clear(sheet, problem)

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

    def _report(self, sheet: Sheet) -> None:
        """Everybody reports. Whatever needs no other agent is done while the block is in cache."""
        sheet.open(self.agents)
        self.scores = []

        def work(block: slice) -> None:
            for play in self.play(block, by_group=bool(self.stage.world.collectors)):
                score = play.noisy_score()
                if block.start == 0:
                    self.scores.append(score)
                shown = {"draws": play.draws, "reports": play.report, "score": score}
                sheet.write(play.part.who, shown | self._consequences(play, score))

        each_block(work, self.agents)

    def _clear(self, sheet: Sheet, problem: Problem) -> None:
        """Fill the seats, if they are limited, and make the planner's batch."""
        allocation, seen = self.stage.world.allocation, sheet.columns
        cutoffs: tuple[float, ...] = ()
        if isinstance(allocation, Capacity):
            lottery = self._arrivals.stream + self.number
            self.clearing = clearing = allocation.clear(seen["standing"], lottery)
            cutoffs = (clearing.cutoff, self.stage.cutoff)

            def admit(block: slice) -> None:
                treatment = clearing.admit(seen["standing"][block], block)
                outcome = either(treatment, seen["if_in"][..., block], seen["if_out"][..., block])
                value = self.stage.value(treatment, outcome)
                if not finite(value):
                    for people in self.people(block):
                        self._valued(people.play, people.score, people.treatment)
                sheet.write(block, self._shown(treatment, outcome, value))

            if not self.stage.honest:
                each_block(admit, self.agents)
        columns: list[Any] = [seen.get(name) for name in COLUMNS]
        self.seen = Batch(problem, self.stage.offer, *columns, *cutoffs)

    def _consequences(self, play: Play, score: Array) -> dict[str, Array]:
        allocation, part = self.stage.world.allocation, play.part
        found = {}
        if isinstance(allocation, Capacity):
            found["standing"] = score - play.shift
            require_finite(score, "score", part, play.offered)
        if self.stage.honest and not isinstance(allocation, Direct):
            # A baseline is a randomised trial, so it shows outcomes on both sides of any cutoff.
            treatment = (part.source.uniforms("trial", 1)[0] < 0.5).astype(float)
        elif isinstance(allocation, Capacity):
            # Both outcomes now, so that the agents need not be kept until the cutoff is known.
            return found | {"if_in": play.outcome(1.0), "if_out": play.outcome(0.0)}
        else:
            treatment = allocation.treat(score)
        return found | self._valued(play, score, treatment)

    def _valued(self, play: Play, score: Array, treatment: Array) -> dict[str, Array]:
        outcome = play.outcome(treatment)
        value = self.stage.value(treatment, outcome)
        if not finite(value):
            for what, values in (("score", score), ("outcome", outcome), ("objective", value)):
                require_finite(values, what, play.part, play.offered)
        return self._shown(treatment, outcome, value)

    def _shown(self, treatment: Array, outcome: Array, value: Array) -> dict[str, Array]:
        if self.stage.world.selective:
            outcome = np.where(treatment > 0, outcome, np.nan)
        return {"treatment": treatment, "outcome": outcome, "value": value}
