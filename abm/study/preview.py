"""What a wave's offers would do to the latest people, if their reports stood still."""

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.study.answers import Answers
from abm.study.handout import Handout, Placement
from abm.study.offers import rule_columns
from abm.study.scores import clear, score_spread, scores_under
from abm.study.session import Session

MOST_ARMS, MOST_PEOPLE = 32, 50_000
"""Of more arms than these a random few are shown, and of more people an even sample is taken."""
AT_CUTOFF = 0.01
"""A score within so many standard deviations above the threshold was aimed at it."""


def preview(session: Session, handout: Handout, in_roster: Answers | None = None) -> pd.DataFrame:
    """A row for each arm. The figures are NaN while the study has seen nobody's reports."""
    table, assignment = _effects(session, handout, in_roster).set_index("arm"), handout.assignment
    table.attrs = {
        name: getattr(assignment, name) for name in ("wave", "people", "note", "on_arrival")
    }
    return table


def _effects(session: Session, handout: Handout, in_roster: Answers | None) -> pd.DataFrame:
    placement, shares = _shown(handout)
    table = handout.frame(placement).assign(share=shares)
    table = table[["arm", "share", *rule_columns(session.policy)]].astype({"arm": str})
    reports, aimed = _latest(session, in_roster)
    policy, allocation, offer = session.policy, session.design.allocation, handout.offer
    names = ["score_shift", *(["approved", "changed"] if allocation.levels else ["treatment"])]
    if reports is None:
        return table.assign(**dict.fromkeys(names, np.nan))

    published = scores_under(policy, reports, offer.params)
    unit, cleared = score_spread(policy, reports, offer.params), clear(allocation, published)
    usual, rows = allocation.assign(published, cleared), []
    shifts = np.broadcast_to(offer.shifts(placement.draws), len(table))
    for rule, shift in zip(handout.rules(placement).T, shifts, strict=True):
        standing = scores_under(policy, reports, rule) - shift
        treatment = allocation.assign(standing, cleared)
        row = {"score_shift": np.sqrt(np.mean((standing - published) ** 2)) / unit}
        if allocation.levels:
            approved = treatment != allocation.levels[0]
            row |= {"approved": approved.mean(), "changed": (treatment != usual).mean()}
            if aimed is not None:
                row["approved_if_aiming"] = (approved | aimed).mean()
        else:
            row["treatment"] = treatment.mean()
        rows.append(row)
    return table.join(pd.DataFrame(rows))


def _shown(handout: Handout) -> tuple[Placement, Array]:
    if handout.listed is not None:
        placement, shares = handout.every_arm
        if len(shares) <= MOST_ARMS or handout.offer.one_at_a_time:
            return placement, shares
    draws = np.random.default_rng(0).choice(
        handout.offer.levels, (handout.offer.directions, MOST_ARMS)
    )
    return Placement.of(draws.astype(np.int8)), np.full(MOST_ARMS, np.nan)


def _latest(session: Session, in_roster: Answers | None) -> tuple[Array | None, Array | None]:
    """The latest reports; and who stood right at their own threshold, if many did. Before any wave,
    people are taken to have faced the starting rule."""
    allocation, policy = session.design.allocation, session.policy
    if wave := session.latest_reported():
        seen = session.cohort(wave).seen
        seen = seen.among(~seen.opted_out)
        reports, score = seen.report, seen.score
    elif (found := session.latest_reports(in_roster)) is not None:
        reports, score = found, scores_under(policy, found, policy.start)
    else:
        return None, None
    every = slice(None, None, 1 + reports.shape[1] // MOST_PEOPLE)
    reports, score = np.ascontiguousarray(reports[:, every]), score[every]
    if not allocation.levels or allocation.competitive:
        return reports, None
    above = score - allocation.lowest_cutoff()
    aimed = (above >= 0) & (above < AT_CUTOFF * score.std())
    return reports, aimed if aimed.mean() > 2 * AT_CUTOFF else None  # more than chance puts there
