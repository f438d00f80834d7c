"""When a wave is complete, so that its outcomes can be used.

Outcomes that come early are seldom like the rest: a default shows before a repayment does. So a
wave waits until each is known or dropped, or until it is closed.
"""

from abm.errors import InputError
from abm.study import directions
from abm.study.cohort import Cohort
from abm.study.observed import Observed, why_no_objective

OUTCOMES_PER_ESTIMATE = 10
"""The outcomes that a wave should have for its mean, and as many more for each direction."""
MISSING_PER_OUTCOME = 3
"""A wave with fewer cannot be closed while more people than this are missing for each outcome."""
MOST_BLANK = 0.5
"""If a greater share of outcomes is blank, they are not assumed to be dropouts."""
MOST_BLANK_DECIDED = 0.1
"""The same where people are accepted or refused, since outcomes then often come late."""
MOST_ABSENT_DECIDED = 0.5
"""There, the same for the share of people who have no row."""

ASK = (
    "If the rest are not known yet, pass --partial (final=False). If they never will be, pass"
    " --final (final=True)."
)


def why_incomplete(cohort: Cohort) -> str | None:
    """Why the answers so far would not do for a complete wave, if they would not."""
    answers, seen, source = cohort.answers, cohort.seen, cohort.answers.source
    if reason := why_no_objective(answers, seen):
        return reason
    draws = cohort.placement.draws
    rows = seen.rows[seen.known & cohort.placement.experimental[seen.rows]]
    if len(rows) < (least := len(draws) + 2):
        return (
            f"{source} has complete answers from {len(rows)} people, and a wave needs at least"
            f" {least}."
        )
    missing, least = cohort.people - int(seen.known.sum()), OUTCOMES_PER_ESTIMATE * (len(draws) + 1)
    few = seen.outcomes < least and missing > MISSING_PER_OUTCOME * seen.outcomes
    if few or (seen.awaited.any() and not seen.outcomes):
        return (
            f"{source} has {seen.outcomes} outcomes and lacks answers from {missing:,} people, so"
            f" the wave was not applied. It needs at least {least}."
        )
    return directions.inseparable(draws.take(rows, axis=1), source)


def blank_outcomes(seen: Observed, source: str, name: str, most: float) -> str | None:
    """What to say if a greater share of outcomes is blank than the `most` that can be dropouts."""
    awaited = int((seen.awaited & ~seen.refused).sum())
    if awaited <= most * (awaited + seen.outcomes):
        return None
    return (
        f"{source}: '{name}' is blank for {awaited:,} of the {awaited + seen.outcomes:,} people who"
        " need it, so nothing was changed."
    )


def require_clearly_final(cohort: Cohort) -> None:
    """Refuse to assume that a wave's first file is also its last, unless that is plain."""
    seen, source, settings = cohort.seen, cohort.answers.source, cohort.design.settings
    most = MOST_BLANK_DECIDED if seen.allocation.levels else MOST_BLANK
    reason = blank_outcomes(seen, source, settings.result, most) if seen.known.sum() > 1 else None
    reason = reason or why_incomplete(cohort)
    absent = cohort.people - len(cohort.answers)
    if not reason and seen.allocation.levels and absent > MOST_ABSENT_DECIDED * cohort.people:
        reason = f"{source} has no row for {absent:,} of the wave's {cohort.people:,} people."
    if reason:
        raise InputError(f"{reason} {ASK}" if cohort.pending else reason)
