"""Telling an edited copy of earlier results from new answers, even by the same people.

Rows are paired by id, and by their numbers. The pairs are then judged column by column:

1. If answers changed in step with the new random offers, they are new.
2. Otherwise they are old if every column is a copy, or if a copied column could not have stayed
   the same: it depends on the old offers, or holds treatments that the new offers contradict.
   So too if continuous outcomes are a copy, unless the file says which wave it is from.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.study import pairing
from abm.study.answers import Answers
from abm.study.estimates import association
from abm.study.handout import stored_draws
from abm.study.people import find
from abm.tables import labels

NEW_OFFERS_LEVEL, OLD_OFFERS_LEVEL = 1e-3, 1e-5
"""The significance levels of the tests that answers depend on the new offers, and on the old."""
EVIDENCE = 10
"""The fewest agreements, beyond those expected by chance, that show a copy."""
CORRECTED = 0.02
"""A copy may differ in this share of the cells in which two unrelated samples would."""
CORRECTED_OUTCOMES = 0.5
"""The same for continuous outcomes, which seldom repeat by chance as reports often do."""
OVERLAP = 0.1
"""Pairs count only if they are this share of the smaller table: a few people may just return."""


@dataclass(frozen=True)
class Candidate:
    """New results, with each row's `draws`, and the number of treatments that conflict with the
    offers. They are `labelled` if a column `wave` says that they are this wave's."""

    answers: Answers
    draws: Array
    conflicts: int = 0
    labelled: bool = False
    by_id_alone: bool = False
    """Whether rows under other ids are other people, as when the ids decide the offers."""

    def copies(self, earlier: pd.DataFrame, earlier_conflicts: float = math.inf) -> bool:
        """Whether these are the stored results `earlier`, perhaps edited. Those had
        `earlier_conflicts` with their own offers, if they had offers."""
        answers = self.answers
        old_rows, new_rows = self._same_ids(earlier)
        if self.by_id_alone and not len(old_rows):
            return False
        names = [name for name in answers.columns if name in earlier]
        both = [pairing.rounded_alike(earlier[n].to_numpy(), answers.columns[n]) for n in names]
        old, new = (list(side) for side in zip(*both, strict=True))
        old_draws = stored_draws(earlier)
        fewest = OVERLAP * min(len(earlier), len(answers.table), pairing.SAMPLE / 2)

        def is_copy(old_rows: Array, new_rows: Array) -> bool:
            if len(old_rows) < fewest:
                return False
            columns = {
                name: _Column.of(
                    a[old_rows], b[new_rows], name == answers.settings.result, self.labelled
                )
                for name, a, b in zip(names, old, new, strict=True)
            }
            return self._is_copy(
                columns, old_draws[:, old_rows], self.draws[:, new_rows], earlier_conflicts
            )

        if is_copy(old_rows, new_rows):
            return True
        by_numbers = pairing.pairs(old, new)
        if len(old_rows) >= fewest:
            # These people returned, so some rows may rightly recur, but not under other ids.
            before = np.full(len(answers.table), -1)
            before[new_rows] = old_rows
            renamed = before[by_numbers[1]] != by_numbers[0]
            return 2 * renamed.sum() > len(renamed) and is_copy(*by_numbers)
        if is_copy(*by_numbers):
            return True
        if len(old_draws) == len(self.draws):  # imported draws are copied with their rows
            old, new = [*old, *old_draws], [*new, *self.draws]
        return pairing.counts_too_alike(old, new)

    def _same_ids(self, earlier: pd.DataFrame) -> tuple[Array, Array]:
        """The positions, in `earlier` and here, of the people who are named in both."""
        name = self.answers.settings.id
        if name not in self.answers.table or name not in earlier:
            return np.empty(0, int), np.empty(0, int)
        places = find(labels(self.answers.table, name), labels(earlier, name))
        rows = np.flatnonzero(places >= 0)
        return places[rows], rows

    def _is_copy(
        self, columns: "dict[str, _Column]", old_draws: Array, draws: Array, conflicts: float
    ) -> bool:
        settings = self.answers.settings
        # Where nobody is perturbed any more, the change of offer is the old perturbation's end.
        change = draws if len(draws) else old_draws
        answered = [
            columns[name] for name in (*settings.features, settings.result) if name in columns
        ]
        if any(each.responds_to(change, NEW_OFFERS_LEVEL / len(answered)) for each in answered):
            return False
        copied = {name: each for name, each in columns.items() if each.copied}
        if sum(each.evidence for each in copied.values()) < EVIDENCE:
            return False
        if len(copied) == len(columns):
            return True
        same_outcomes = settings.result in copied and not columns[settings.result].discrete
        if same_outcomes and len(change) and not self.labelled:
            return True
        if settings.treatment_column in copied and self.conflicts > 2 * conflicts + EVIDENCE:
            return True
        return any(
            each.depends_on(old_draws, OLD_OFFERS_LEVEL / len(copied)) for each in copied.values()
        )


@dataclass(frozen=True)
class _Column:
    """One column's old and new values, for the paired rows that are `known` in both."""

    old: Array
    new: Array
    known: Array
    discrete: bool
    recoded: bool
    """Whether the new values are a monotone function of the old, as in other units."""
    copied: bool
    evidence: float
    """How many more values agree than would among strangers."""

    @classmethod
    def of(cls, old: Array, new: Array, outcome: bool, labelled: bool) -> "_Column":
        known = ~(np.isnan(old) | np.isnan(new))
        old, new = old[known], new[known]
        counts = np.unique(new, return_counts=True)[1]
        by_chance = len(new) - (counts**2).sum() / max(len(new), 1)  # disagreements
        order = old.argsort()
        steps, ties = np.diff(new[order]), np.diff(old[order]) == 0
        recoded = not steps[ties].any() and bool((steps >= 0).all() or (steps <= 0).all())
        changed = 0 if recoded and not labelled else int((old != new).sum())
        discrete = 2 * len(counts) <= len(new)
        share = CORRECTED_OUTCOMES if outcome and not discrete else CORRECTED
        allowed = max(share * by_chance, 1)
        copied = changed <= (0 if discrete and labelled else allowed)
        return cls(old, new, known, discrete, recoded, copied, by_chance - changed)

    def responds_to(self, draws: Array, level: float) -> bool:
        change = np.sign(self.new - self.old)
        return not self.recoded and association(draws[:, self.known], change) < level

    def depends_on(self, draws: Array, level: float) -> bool:
        return association(draws[:, self.known], self.new) < level
