"""A wave's people, with what they were offered and all that is known of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from abm._numerics.arrays import Array
from abm.core.arms import ByArm
from abm.core.batch import Batch, Problem
from abm.study import people
from abm.study.answers import DROPOUT, GROUP, Answers
from abm.study.design import Design
from abm.study.handout import Handout, Placement
from abm.study.observed import Observed, observe


@dataclass(frozen=True)
class Cohort:
    """The `answers` are in the roster's order, or else in that of the ids, so that it makes no
    difference in which order they came."""

    design: Design
    handout: Handout
    answers: Answers
    placement: Placement
    positions: Array
    """Each row's place among everybody in the wave."""
    expected_cutoff: float | None

    @classmethod
    def of(
        cls, design: Design, handout: Handout, answers: Answers, expected_cutoff: float | None
    ) -> "Cohort":
        if handout.everybody is None:
            answers = answers.take(pc.sort_indices(answers.ids).to_numpy())
            positions, placement = np.arange(len(answers)), handout.on_arrival(answers.ids)
        else:
            positions = np.arange(len(answers))
            if handout.roster is not None:
                positions = people.positions(answers.table, design.settings.id, handout.roster)
                order = positions.argsort()
                answers, positions = answers.take(order), positions[order]
            placement = handout.everybody.take(positions)
        return cls(design, handout, answers, placement, positions, expected_cutoff)

    @property
    def everybody(self) -> Placement:
        """Those on the roster or, without one, those who are listed."""
        return self.handout.everybody or self.placement

    @property
    def people(self) -> int:
        return len(self.everybody.control)

    @cached_property
    def seen(self) -> Observed:
        """What happened to those whose reports are whole."""
        handout, placement = self.handout, self.placement
        shifts = handout.offer.shifts(placement.draws)
        return observe(self.answers, self.design, handout.policy, handout.rules(placement), shifts)

    @cached_property
    def pending(self) -> int:
        """Of how many people something may still come. Somebody who reported some features, and
        left another blank, is taken to have dropped out."""
        answers, settings = self.answers, self.design.settings
        stated = [~np.isnan(answers.column(name)) for name in settings.features]
        blank = np.any(stated, axis=0) & np.isnan(answers.reports()).any(axis=0)
        settled = blank | (answers.column(DROPOUT) == 1)
        settled[self.seen.rows] = ~self.seen.awaited
        return self.people - int(settled.sum())

    def batch(self, problem: Problem, outcomes: bool = True) -> Batch:
        """Those who got the learner's offers: with `outcomes`, the ones whose objective is known;
        otherwise all who reported, as before any outcome had come."""
        chosen, limits = self.placement.experimental[self.seen.rows], self.design.limits
        seen = self.seen.among(chosen & self.seen.known if outcomes else chosen)
        seen = seen if outcomes else seen.without_outcomes()
        batch = seen.batch(problem, self.handout.offer, self.placement.draws)
        batch = replace(batch, period=self.handout.assignment.wave)
        if batch.cutoff is not None and self.expected_cutoff is not None:
            batch = replace(batch, expected_cutoff=self.expected_cutoff)
        if self.design.settings.returning and self.design.settings.id in self.answers.table:
            hashes = pd.util.hash_array(self.answers.ids.to_numpy(zero_copy_only=False))
            batch = replace(batch, ids=(hashes[seen.rows] // 2).astype(np.int64))
        everybody = self.seen if outcomes else self.seen.without_outcomes()
        public = {each.name: each.value(everybody) for each in self.design.public}
        batch = replace(batch, statistics={**batch.statistics, **public})
        if not limits:
            return batch
        # Dropouts count in what is known of them, or the approved among them would go missing.
        seen = self.seen.among(chosen) if outcomes else seen
        rows = np.array([limit.linearised(seen) for limit in limits])
        rows[[limit.needs_outcomes and not outcomes for limit in limits]] = np.nan
        unknown = np.isnan(rows).any(axis=1).tolist()
        bounded = ByArm.of(self.placement.draws.take(seen.rows, axis=1), np.nan_to_num(rows))
        found = {limit.name: float(row.mean()) for limit, row in zip(limits, rows, strict=True)}
        statistics = {**batch.statistics, **found}
        return replace(batch, bounded=bounded.without(unknown), statistics=statistics)

    def stored(self) -> pd.DataFrame:
        """The answers with their draws."""
        return self.answers.table.assign(**self.placement.columns())

    def data(self) -> pd.DataFrame:
        """A row for each person whose reports are whole. An unknown outcome is NaN."""
        settings, seen = self.design.settings, self.seen
        answers, offers = self.answers.take(seen.rows), self.handout.frame(self.placement)
        table = offers.iloc[seen.rows].reset_index(drop=True).astype({"arm": str})
        if settings.id in answers.table:
            table.insert(0, settings.id, answers.table[settings.id].array)
        table = table.drop(columns=settings.measured, errors="ignore").join(answers.features())
        more = dict(zip(settings.inputs, seen.report, strict=True))
        more = {name: values for name, values in more.items() if name not in table}
        if settings.group and settings.group not in table and GROUP in answers.table:
            more[settings.group] = answers.table[GROUP].array
        if settings.score:
            more[settings.score] = seen.score
        if seen.opted_out.any():
            more["opted_out"] = seen.opted_out
        more[settings.if_unused("treatment") or settings.treatment or "treatment_given"] = (
            seen.treatment
        )
        return table.assign(**more | {settings.result: seen.outcome})
