"""A study's people and waves as tables."""

import pandas as pd

from abm.study.history import History
from abm.study.offers import rule_columns
from abm.study.session import Session

WAVE_COLUMNS = [
    *("wave", "people", "answered", "objective", "objective_se", "p_value", "dropout_p"),
    *("gradient", "gradient_se", "rule", "next_rule", "complete", "pending"),
]


def people_table(session: Session, waiting: bool) -> pd.DataFrame:
    """The people of the complete waves, and those of the `waiting` ones if asked."""
    waves = [wave for wave in session.history.with_results if wave.complete or waiting]
    if waves:
        return pd.concat([session.cohort(wave.wave).data() for wave in waves], ignore_index=True)
    names = ["wave", *rule_columns(session.policy), *session.settings.features, "treatment"]
    return pd.DataFrame(columns=[*names, session.settings.result])


def waves_table(history: History) -> pd.DataFrame:
    """A row for each wave that has results."""
    rows = []
    for wave in history.with_results:
        row = {name: getattr(wave, name) for name in WAVE_COLUMNS}
        for name, (value, error) in wave.statistics.items():
            row |= {name: value, f"{name}_se": error}
        rows.append(row)
    return pd.DataFrame(rows, columns=None if rows else WAVE_COLUMNS).set_index("wave")
