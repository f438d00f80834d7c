"""What the reader of an audit should know before trusting its figures."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm.core.fitted import Fitted
from abm.experiments.audit.agents import is_count
from abm.experiments.audit.measures import Plays


def notes_on(
    summary: pd.DataFrame, plays: Plays, qualified: Array, policy: Fitted, movable: Iterable[str]
) -> list[str]:
    notes = []
    if summary["missed_high"].max() > 0:
        notes.append(
            "Best responses to this model were searched for, so gaming may be understated. A more"
            f" thorough search on a sample suggests that {summary['missed'].max():.1%} of those who"
            f" would game were missed (at most {summary['missed_high'].max():.1%}, with 95%"
            " confidence)."
        )
    if 0 < (gaps := int(np.isnan(qualified).sum())) < len(qualified):
        notes.append(
            f"{gaps:,} rows have no outcome. Errors, the objective and the alternatives are of the"
            " others alone."
        )
    for name in movable:
        if name not in policy.categories and _splits_a_count(plays, policy.features.index(name)):
            notes.append(
                f"'{name}' holds only whole numbers, but people were allowed to report fractions,"
                " which overstates gaming. If it is a count, list the `values` that it can take."
            )
    return notes


def _splits_a_count(plays: Plays, feature: int) -> bool:
    """Just past a split at 2.5 is much cheaper than 3, but nobody can report it of a count."""
    truth, *reports = (play.report[feature] for play in plays.values())
    whole = is_count(truth, np.nanmin(truth), np.nanmax(truth))
    return whole and any((report % 1 > 0).any() for report in reports)
