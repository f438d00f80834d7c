"""How many moves a search against a fitted model overlooks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from abm._numerics.arrays import Array
from abm.agents.best_response.decision import Decision
from abm.agents.best_response.models.solve import best_reports

EFFORT = 8
"""The second search tries so many times the reports of the first."""
SAMPLE = 300


class Missed(NamedTuple):
    """Of those who would gain by moving, the share who were left where they are."""

    share: float
    high: float
    """The upper end of a 95% interval (Clopper and Pearson's). It is 0 if responses are exact."""


@np.errstate(all="ignore")
def missed_moves(played: Sequence[tuple[Decision, Array, Array]], sample: int = SAMPLE) -> Missed:
    """From blocks of agents with the reports that they made and who of them could have moved.

    A `sample` of those who stayed, and might not have, are searched again far more thoroughly. What
    both searches miss is not seen."""
    movers, unsure = 0, []
    for decision, report, able in played:
        moved = decision.belief.policy.move(report, decision.truth).any(axis=0)
        movers += int(moved.sum())
        if (stayed := able & ~moved).any():
            unsure.append(
                (decision, np.flatnonzero(stayed & ~best_reports(decision, effort=0).exact))
            )
    stayers = sum(len(rows) for _, rows in unsure)
    if not stayers:
        return Missed(0.0, 0.0)
    picked = np.random.default_rng(0).permutation(stayers) < sample
    tried, found, first = int(picked.sum()), 0, 0
    for decision, rows in unsure:
        own, first = rows[picked[first : first + len(rows)]], first + len(rows)
        if len(own):
            some = decision[own]
            report = best_reports(some, EFFORT).report
            found += int(some.belief.policy.move(report, some.truth).any(axis=0).sum())
    most = betaincinv(found + 1, tried - found, 0.975) if found < tried else 1.0
    counts = stayers * np.array([found / tried, most])
    share, high = np.nan_to_num(counts / (movers + counts))
    return Missed(float(share), float(high))
