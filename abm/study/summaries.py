"""From a wave's people to what the study remembers of it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.study import estimates
from abm.study.arms import KEPT
from abm.study.cohort import Cohort
from abm.study.observed import Observed
from abm.study.records import Wave
from abm.study.session import Session

MOST_ROWS = 64
"""A wave with more arms, or more groups, is not tabulated by them."""


def summarise(cohort: Cohort, complete: bool, listed: bool, **more: Any) -> Wave:
    """The wave, as if the learner had not moved. `more` has the rest of its fields."""
    handout, seen, design = cohort.handout, cohort.seen, cohort.design
    assignment, rule = handout.assignment, handout.offer.params.tolist()
    answered, unknown = int(seen.known.sum()), [math.nan] * len(rule)
    found: dict[str, Any] = dict.fromkeys(("gradient", "gradient_se", "low", "high"), unknown)
    found |= dict.fromkeys(("p_value", "objective", "objective_se", "dropout_p"), math.nan)
    if complete:
        found |= _estimates(cohort)
    if complete or listed:  # otherwise those who have a row may be those whose outcome came first
        found |= wave_tables(cohort, complete)
    return Wave(
        wave=assignment.wave,
        names=list(handout.policy.names),
        rule=rule,
        next_rule=rule,
        people=cohort.people,
        answered=answered,
        incomplete=len(cohort.answers) - answered,
        cutoff=seen.cutoff if complete or listed else None,
        learner=design.settings.learner,
        digest=cohort.answers.digest() if complete else "",
        assignment=None if assignment.imported else vars(assignment),
        conflicts=int(seen.conflicting.sum()),
        expected_cutoff=cohort.expected_cutoff,
        complete=complete,
        listed=listed,
        reported=len(seen),
        pending=0 if complete else cohort.pending,
        **found | more,
    )


def wave_tables(cohort: Cohort, complete: bool) -> dict[str, Any]:
    """A wave's `samples`, `statistics`, `arms` and `groups`."""
    seen = cohort.seen if complete else cohort.seen.without_outcomes()
    placement, handout = cohort.placement.take(seen.rows), cohort.handout
    at_start = (seen.params == handout.policy.start[:, None]).all(axis=0)
    parts = {
        "offers": placement.experimental,
        "control": placement.control,
        "start": placement.experimental & at_start,
    }
    samples = {name: sample(seen, chosen) for name, chosen in parts.items() if complete}
    statistics = {
        limit.name: list(estimates.mean_and_error(limit.linearised(seen)))
        for limit in cohort.design.limits
        if complete or not limit.needs_outcomes
    }
    arms = handout.arm_names(placement) if handout.listed else None
    return {
        "samples": {name: found for name, found in samples.items() if found[2] > 1},
        "statistics": statistics,
        "arms": _table(seen, "arm", arms),
        "groups": _table(seen, "group", None if seen.group is None else pd.Categorical(seen.group)),
    }


def add_missing_tables(session: Session) -> None:
    """Waves of format 1 were stored without what `wave_tables` gives."""
    for wave in session.history.waves:
        if not wave.samples:
            session.history.results[wave.wave] = replace(
                wave, **wave_tables(session.cohort(wave.wave), True)
            )


def sample(seen: Observed, chosen: Array) -> list[float]:
    """The mean objective of the `chosen`, its standard error, and how many it rests on.

    Only the accepted can lack an outcome. So that they keep their weight, those of them who have
    one stand in for the dropouts.
    """
    value, refused = seen.value[chosen], seen.refused[chosen]
    known = ~np.isnan(value)
    if known.sum() < 2:
        return [math.nan, math.nan, int(known.sum())]
    weights = np.zeros(len(value))
    for alike in (refused, ~refused):
        weights[alike & known] = alike.sum() / max((alike & known).sum(), 1)
    weights, value = weights[known] / weights.sum(), value[known]
    mean = weights @ value
    variance = weights**2 @ (value - mean) ** 2 * len(value) / (len(value) - 1)
    return [float(mean), math.sqrt(variance), len(value)]


def _estimates(cohort: Cohort) -> dict[str, Any]:
    seen, everybody = cohort.seen, cohort.everybody
    found = estimates.gradient(cohort.batch(cohort.design.problem(cohort.people)))
    objective, error = estimates.mean_and_error(seen.value[seen.known])
    answered = np.zeros(cohort.people, bool)
    answered[cohort.positions[seen.rows[seen.known]]] = True
    offered = everybody.draws
    if everybody.control.any():
        offered = np.vstack([offered, 2 * everybody.control.astype(np.int8) - 1])
    randomised = everybody.kept < 0
    return {
        "gradient": found.slopes.tolist(),
        "gradient_se": found.errors.tolist(),
        "gradient_bias": found.biases.tolist(),
        "p_value": found.p_value,
        "objective": objective,
        "objective_se": error,
        "dropout_p": estimates.dropout(offered.compress(randomised, axis=1), answered[randomised]),
    }


def _table(seen: Observed, label: str, names: pd.Categorical | None) -> list[dict[str, Any]]:
    if names is None or len(names.categories) > MOST_ROWS:
        return []
    rows = []
    for code, name in enumerate(names.categories):
        if name and (chosen := names.codes == code).any():
            objective, error, known = sample(seen, chosen)
            row = {label: name, "people": int(chosen.sum()), "known": known}
            if seen.allocation.levels:
                row["approvals"] = float(1 - seen.refused[chosen].mean())
            row |= {"objective": objective, "objective_se": error}
            if label == "arm" and name != KEPT:
                row["rule"] = seen.params[:, chosen.argmax()].tolist()
            rows.append(row)
    return rows
