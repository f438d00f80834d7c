"""Making room for the first experiments, when the starting rule lies near a statistic's limit.

Arms lie on both sides of the published rule, so their effects on a statistic S cancel to first
order. What is left is S″·h²/2, where h² is their mean squared distance from the published rule, in
standard deviations of the scores. Old reports cannot show S″, since it depends on how people
respond. Until the learner has measured it, |S″| is taken to be at most σ, the standard deviation of
S for one person. For the share of normal scores above a threshold it is under 0.8·σ.

Old reports do show roughly which way S moves with the rule, unless S needs outcomes. So the rule is
moved inwards by as much of σ·h²/2 as the start lacks. Narrower arms would not do: they still cross
a limit on which the start lies, and teach so little that the first step may cross it further.
"""

import math
from dataclasses import replace

import numpy as np

from abm._numerics.arrays import Array
from abm.core.offer import Offer
from abm.study.answers import SCORE, Answers
from abm.study.estimates import Z, mean_and_error
from abm.study.limits import Limit
from abm.study.observed import Observed, observe
from abm.study.scores import mean_square_moves, scores_under
from abm.study.session import Session

RIDGE = 0.01
"""Picks the shortest of the moves that make room. A statistic that an arm changes by less than so
many σ is not worth moving for."""


def with_headroom(offer: Offer, session: Session, latest: Answers) -> Array:
    """The rule to publish with the arms of `offer`: its own, unless the learner's start leaves them
    no room. Rules are tried on the people whom the learner saw first, or else on the `latest`."""
    design, policy, learning = session.design, session.policy, session.history.learning
    limits = [limit for limit in design.limits if not limit.needs_outcomes]
    if (
        offer.spread is None
        or not limits
        or design.allocation.competitive
        or _has_measured(session)
    ):
        return offer.params
    people = session.baseline(learning.sample) or latest
    people = people.take(np.flatnonzero(np.isfinite(people.reports()).all(axis=0)))
    if len(people) < 2:
        return offer.params
    start = np.array(learning.origin or policy.start)
    at_start = _replayed(session, people, start)
    ups, downs = (
        [_replayed(session, people, policy.project(offer.params + move)) for move in moves.T]
        for moves in (offer.spread, -offer.spread)
    )
    effect_of_arms = mean_square_moves(offer, policy, people.reports()).sum() / 2

    # For each end of each limit, in σ: how far to move inwards, and how far each direction does.
    needs, slopes = [], []
    for limit in limits:
        by_person = limit.linearised(at_start)
        changes = np.subtract(list(map(limit.value, ups)), list(map(limit.value, downs))) / 2
        if not (np.isfinite(changes).all() and (sigma := by_person.std()) > 0):
            continue
        value, error = _seen_under(session, limit, start) or mean_and_error(by_person)
        for inwards, end in ((1, limit.bound.low), (-1, limit.bound.high)):
            if math.isfinite(end):
                # Bringing back a start that is beyond its limit is left to the learner.
                room = max(inwards * (value - end) - Z * error, 0)
                needs.append(effect_of_arms - room / sigma)
                slopes.append(inwards * changes / sigma)
    if max(needs, default=0) <= 0:
        return offer.params
    steps = _shortest_move(np.array(slopes), np.array(needs))
    return policy.project(offer.params + offer.spread @ steps) if steps.any() else offer.params


def _has_measured(session: Session) -> bool:
    """Whether the learner was told a whole wave with arms. From then on it leaves room itself."""
    told = [wave for wave, with_outcomes in session.history.learning.lessons if with_outcomes]
    return any(session.handout(wave).offer.directions for wave in told)


def _replayed(session: Session, people: Answers, rule: Array) -> Observed:
    """The `people` with their old reports, treated by `rule` without noise."""
    settings, scores = session.settings, scores_under(session.policy, people.reports(), rule)
    treatments = session.design.allocation.assign(scores)
    columns = {settings.score or SCORE: scores, settings.treatment_column: treatments}
    table = people.table.assign(**{name: values for name, values in columns.items() if name})
    return observe(replace(people, table=table), session.design, session.policy, rule[:, None])


def _seen_under(session: Session, limit: Limit, rule: Array) -> list[float] | None:
    """The statistic and its standard error in the latest wave that published `rule`, if any did."""
    for wave in reversed(session.history.with_results):
        if limit.name in wave.statistics and np.allclose(wave.rule, rule, rtol=1e-9, atol=0):
            return wave.statistics[limit.name]
    return None


def _shortest_move(slopes: Array, needs: Array) -> Array:
    """The u with `slopes @ u >= needs`, or as nearly as can be without going beyond an arm."""
    from scipy.optimize import least_squares

    def residuals(u: Array) -> Array:
        return np.append(np.maximum(needs - slopes @ u, 0), RIDGE * u)

    return least_squares(residuals, np.zeros(slopes.shape[1]), bounds=(-1, 1)).x
