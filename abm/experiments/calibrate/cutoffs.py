"""Where the cutoffs lay, as far as the data show it."""

from dataclasses import replace

import numpy as np

from abm._numerics.arrays import Array
from abm.experiments.calibrate.moments import Quantities, score_name
from abm.experiments.calibrate.rows import TREATMENT, Rows
from abm.scenario.scenario import Scenario


def cutoffs_of(rows: Rows, world: Scenario) -> Array:
    """The cutoffs near which each row's score may bunch: (cutoffs, rows). Under competition that is
    the one announced, or else the score that divides the wave as its treatments do."""
    allocation = world.allocation
    if not (rows.features and len(fixed := allocation.cutoffs(*allocation.placeholders))):
        return np.empty((0, len(rows)))
    if not allocation.competitive:
        return np.add.outer(fixed, np.zeros(len(rows)))
    found, rejected = rows.announced.copy(), _share_rejected(rows, world)
    for wave, standings in zip(rows.by_wave, _standings(rows, world), strict=True):
        dividing = np.quantile(standings, rejected) if len(standings) else 0.0
        found[wave] = np.nan_to_num(found[wave], nan=dividing)
    return (found + rows.shifts)[None]


def with_cutoffs_seen(rows: Rows, world: Scenario) -> Rows:
    """The rows, with the cutoff that people aimed at where none is given and scores have no noise.

    People then bunch at the cutoff that they expect, and a lottery among them fills the last seats.
    So a whole range of cutoffs would repeat itself, and only the data can say which one did.
    """
    if not (rows.features and world.allocation.capacity and world.policy.noise is None):
        return rows
    announced, rejected = rows.announced.copy(), _share_rejected(rows, world)
    for wave, standings in zip(rows.by_wave, _standings(rows, world), strict=True):
        if len(standings) > 2 and np.isnan(announced[wave]).all():
            announced[wave] = _densest(standings, round(rejected * (len(standings) - 1)))
    return replace(rows, announced=announced)


def _densest(ranked: Array, rank: int) -> float:
    """The middle of the closest run of `ranked` values near a `rank`. Chance moves a rank by less
    than the root of their number, which sets both the length of a run and what is near."""
    run = int(np.sqrt(len(ranked)))
    near = ranked[max(rank - 3 * run, 0) : rank + 3 * run + 1]
    return float(near[np.argmin(near[run:] - near[:-run]) + run // 2])


def _standings(rows: Rows, world: Scenario) -> list[Array]:
    """For each wave, its scores less their shifts of the cutoff, in rising order."""
    scores = Quantities(world.policy, rows.columns, rows.rules)[score_name(rows)]
    standings = (scores[wave] - rows.shifts[wave] for wave in rows.by_wave)
    return [np.sort(each[~np.isnan(each)]) for each in standings]


def _share_rejected(rows: Rows, world: Scenario) -> float:
    """By the column of treatments, or else by the capacity."""
    treatment, levels = rows.columns.get(TREATMENT, np.empty(0)), world.allocation.levels
    if levels and len(seen := treatment[~np.isnan(treatment)]):
        return float((seen == levels[0]).mean())
    return 0.0 if rows.accepted_only else 1 - (world.allocation.capacity or 0.5)
