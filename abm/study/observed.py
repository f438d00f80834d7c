"""What happened to people: their scores, treatments and objectives, as far as these are known."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abm._numerics.arrays import Array
from abm.core.allocation import Allocation
from abm.core.batch import Batch, Problem
from abm.core.offer import Offer
from abm.core.policy import Policy
from abm.errors import InputError
from abm.learning.preconditioner import score_unit
from abm.study.answers import DROPOUT, GROUP, OPTED_OUT, SCORE, Answers
from abm.study.design import Design
from abm.study.rule import Rule, objective_values
from abm.study.scores import clear
from abm.tables import place

ROUNDING = 0.02
"""Scores that differ by less than this share of their spread differ by rounding alone."""


@dataclass(frozen=True)
class Observed:
    """The people whose reports are whole. Each array has them along its last axis."""

    rows: Array
    """Each one's row of the answers."""
    params: Array
    report: Array
    score: Array
    treatment: Array
    outcome: Array
    value: Array
    """The objective. NaN where it needs an outcome that is not known."""
    refused: Array
    conflicting: Array
    """Whether they got another treatment than their offer and their reports imply."""
    dropout: Array
    opted_out: Array
    group: Array | None
    policy: Policy
    allocation: Allocation
    cleared: tuple[float, ...] = ()
    """A competitive allocation's statistics, if the answers show them."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def known(self) -> Array:
        return ~np.isnan(self.value)

    @property
    def awaited(self) -> Array:
        """Whose outcome is needed, and may still come."""
        return ~self.known & ~self.dropout

    @property
    def outcomes(self) -> int:
        """How many of those who were treated have an outcome."""
        return int((self.known & ~self.refused).sum())

    @property
    def rule(self) -> Rule:
        return Rule(self.policy, self.allocation, self.params)

    @property
    def cutoff(self) -> float | None:
        return self.allocation.lowest_cutoff(self.cleared) if self.cleared else None

    def among(self, chosen: Array) -> "Observed":
        if chosen.all():
            return self
        arrays = {name: it for name, it in vars(self).items() if isinstance(it, np.ndarray)}
        kept: Any = {name: it.compress(chosen, axis=-1) for name, it in arrays.items()}
        return replace(self, **kept)

    def without_outcomes(self) -> "Observed":
        """As before any outcome had come. The first to come are not a random sample."""
        unknown = np.full(len(self), np.nan)
        return replace(self, outcome=unknown, value=unknown)

    def batch(self, problem: Problem, offer: Offer, draws: Array | None = None) -> Batch:
        """These people as a learner sees them. `draws` has a column for each row of the answers."""
        draws = np.empty((0, len(self)), np.int8) if draws is None else draws.take(self.rows, 1)
        return Batch(
            problem,
            offer,
            draws,
            self.report,
            self.score,
            self.treatment,
            self.outcome,
            self.value,
            cutoff=self.cutoff,
            expected_cutoff=self.cutoff,
            statistics=dict(zip(self.allocation.statistics, self.cleared, strict=False)),
            opted_out=self.opted_out if self.opted_out.any() else None,
        )


def observe(
    answers: Answers, design: Design, policy: Policy, params: Array, shifts: Any = 0.0
) -> Observed:
    """What follows for those who answered under the rules `params` (a column each, or one for all)
    and the cutoff's `shifts`. What the table says outranks what follows from the offers."""
    settings, allocation = design.settings, design.allocation
    report, opted_out = answers.reports(), answers.column(OPTED_OUT) == 1
    needed = [answers.column(name) for name in (settings.treatment, settings.score) if name]
    rows = np.flatnonzero(opted_out | ~np.isnan(np.vstack([report, *needed])).any(axis=0))
    report, opted_out = report.take(rows, axis=1), opted_out[rows]
    params = np.broadcast_to(params, (policy.size, len(answers))).take(rows, axis=1)
    report[:, opted_out] = np.nan
    score = _scores(answers, np.asarray(policy.score(report, params), float), rows)
    score = np.where(opted_out, np.nan, score)

    stated = answers.column(settings.treatment_column)[rows]
    cleared: tuple[float, ...] = ()
    if allocation.competitive:
        standing = score - np.broadcast_to(shifts, len(answers))[rows]
        cleared, implied = _cleared(allocation, np.where(opted_out, -np.inf, standing), stated)
    else:
        implied = allocation.assign(score)
    nothing = allocation.levels[0] if allocation.levels else 0.0
    treatment = np.where(opted_out, nothing, np.where(np.isnan(stated), implied, stated))
    refused = (treatment == nothing) & bool(allocation.levels)
    tolerance = 0.0
    if not allocation.levels and not opted_out.all():
        tolerance = ROUNDING * score_unit(
            (score if allocation.identity_range else implied)[~opted_out]
        )

    outcome = np.where(opted_out, 0.0, answers.column(settings.result)[rows])
    value = _values(design, Rule(policy, allocation, params), treatment, outcome, refused)
    value = np.where(opted_out, 0.0, value)
    if (wrong := ~np.isnan(outcome) & ~np.isfinite(value)).any():
        where = place(answers.table, rows[wrong.argmax()], settings.result)
        raise InputError(f"{where}: the objective is not finite for this person.")
    groups = answers.table[GROUP].fillna("").to_numpy(object) if GROUP in answers.table else None
    return Observed(
        rows,
        params,
        report,
        score,
        treatment,
        outcome,
        value,
        refused,
        conflicting=(np.abs(treatment - implied) > tolerance) & ~opted_out,
        dropout=answers.column(DROPOUT)[rows] == 1,
        opted_out=opted_out,
        group=None if groups is None else groups[rows],
        policy=policy,
        allocation=allocation,
        cleared=cleared,
    )


def observe_all_under(answers: Answers, design: Design, policy: Policy, rule: Array) -> Observed:
    """As `observe`, where everybody faced one `rule`. Refuses answers that give no objective."""
    seen = observe(answers, design, policy, rule[:, None])
    if reason := why_no_objective(answers, seen):
        raise InputError(reason)
    return seen


def baseline_batch(answers: Answers, design: Design, problem: Problem) -> Batch:
    """A baseline as a learner sees it: under the starting rule, without unknown objectives."""
    start = problem.policy.start
    seen = observe_all_under(answers, design, problem.policy, start)
    return seen.among(seen.known).batch(problem, Offer(start))


def why_no_objective(answers: Answers, seen: Observed) -> str | None:
    """Why no objective can be worked out from these answers, if none can."""
    source, settings = answers.source, answers.settings
    if seen.refused.any() and not seen.known[seen.refused].any() and seen.outcomes:
        return (
            f"{source}: '{settings.result}' is blank for everybody who was not accepted, and the"
            " objective needs it. Write 0 there if they are worth nothing to it."
        )
    if (count := int(seen.known.sum())) < 2:
        emptiest = max(settings.measured, key=lambda name: np.isnan(answers.column(name)).sum())
        return (
            f"{source} has {count} complete rows, which is too few. Its emptiest column is"
            f" '{emptiest}'."
        )
    if seen.allocation.competitive and not seen.cleared:
        return (
            f"{source}: under a capacity the results must hold both those who were accepted and"
            " those who were not."
        )
    return None


def _scores(answers: Answers, computed: Array, rows: Array) -> Array:
    """The table's scores, if it has them. A column `score` that no setting names may be some other
    score, so it counts only if it agrees with the `computed` ones up to rounding."""
    if answers.settings.score:
        return answers.column(answers.settings.score)[rows]
    stated = answers.column(SCORE)[rows]
    both = np.isfinite(stated) & np.isfinite(computed)
    if both.any():
        close = np.abs(stated - computed)[both] <= ROUNDING * score_unit(computed[both])
        if close.mean() > 0.5:
            return np.where(both, stated, computed)
    return computed


def _values(design: Design, rule: Rule, treatment: Array, outcome: Array, refused: Array) -> Array:
    """Each person's objective. It can be known without an outcome, as for somebody who was refused
    a loan."""
    known = ~np.isnan(outcome)

    def at(stand_in: float) -> Array:
        filled = np.where(known, outcome, stand_in)
        return objective_values(design.objective, treatment, filled, rule)

    value = at(0.0)
    if (refused & ~known).any():  # a second, arbitrary outcome shows whether it matters
        known = known | refused & (value == at(np.pi))
    return np.where(known, value, np.nan)


def _cleared(
    allocation: Allocation, standing: Array, treatment: Array
) -> tuple[tuple[float, ...], Array]:
    """A competitive allocation's statistics, and the treatments that they imply.

    A capacity's cutoff shows in how many got in. Other statistics are cleared from those who
    answered, which is too rough to contradict anybody's stated `treatment`.
    """
    if len(standing) < 2:
        return (), treatment
    if allocation.capacity is None or allocation.levels is None:
        return clear(allocation, standing), treatment
    out = int((~(treatment > allocation.levels[0])).sum())
    if not 0 < out < len(standing):
        return (), treatment
    cutoff = float(np.partition(standing, out)[out])
    implied = allocation.assign(standing, (cutoff,))
    return (cutoff,), np.where(standing == cutoff, treatment, implied)  # a tie goes either way
