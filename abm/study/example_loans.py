"""A made-up lender, whose applicants overstate their income if that gets them approved.

A default shows one wave after the loan, and a repayment only after two.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from abm._numerics.arrays import Array
from abm._numerics.streams import Keyed, key
from abm.core.distributions import Random
from abm.errors import InputError
from abm.study.session import Session

INPUTS = ["income", "history", "history_missing", "housing_own"]
START = [-0.1, 1.2, 1.0, -0.3, 0.5]
PEOPLE = 5_000
OBJECTIVE = '''def profit(approved, repaid):
    """A repaid loan earns 1, and a default loses 3."""
    return approved * (4 * repaid - 3)
'''


def options(recent: Path, objective: Path) -> list[str]:
    """Those of `abm study init`."""
    return [
        *("--features", "income,history,housing", "--missing", "history", "--group", "region"),
        *("--outcome", "repaid", "--objective", f"{objective}:profit", "--threshold", "0"),
        *(f"--start={','.join(map(str, START))}", "--baseline", str(recent)),
    ]


def recent() -> pd.DataFrame:
    """Last month's applications, under the starting rule."""
    return _applicants(0, np.array(START)[:, None]).drop(columns=["treatment", "repaid"])


def records(session: Session, later: bool) -> pd.DataFrame:
    """Every wave's applications, with the outcomes that are known by the end of the latest; or,
    `later`, with all of them."""
    if list(session.policy.names) != ["intercept", *INPUTS]:
        raise InputError("The made-up applicants need the study of `abm study example --loans`.")
    latest, tables = session.issued(None), []
    for wave in range(1, latest + 1):
        handout, ids = session.handout(wave), pa.array(f"A{wave}-{n:04}" for n in range(PEOPLE))
        if not handout.assignment.on_arrival:
            raise InputError("The made-up applicants arrive without a roster.")
        placement = handout.on_arrival(ids)
        table = _applicants(wave, handout.rules(placement))
        shown = later | (latest - wave > table["repaid"])
        named = handout.offers(session.settings.id, ids, placement)[
            [session.settings.id, "wave", "arm"]
        ]
        tables.append(named.join(table.assign(repaid=table["repaid"].where(shown))))
    return pd.concat(tables)


def _applicants(wave: int, rules: Array) -> pd.DataFrame:
    random = Random(Keyed(key("loans", wave), 0, PEOPLE))
    income, history = random.income.normal().round(2), random.history.normal().round(2)
    unknown, owns = random.unknown.bernoulli(0.1), random.owns.bernoulli(0.4)
    repays = random.repays.bernoulli(expit(1 + 1.2 * income + history + 0.5 * owns))
    inputs = [np.ones(PEOPLE), income, np.where(unknown, 0, history), unknown, owns]
    score = (rules * inputs).sum(axis=0)
    claim = np.ceil(np.maximum(1e-6 - score, 0) / rules[1] * 100) / 100
    approved = random.cost.lognormal(0, 0.5) * claim**2 < 1
    return pd.DataFrame(
        {
            "region": np.where(random.north.bernoulli(0.3 + 0.3 * owns), "north", "south"),
            "income": (income + claim * approved).round(2),
            "history": np.where(unknown, np.nan, history),
            "housing": np.where(owns, "own", "rent"),
            "treatment": approved.astype(int),
            "repaid": np.where(approved, repays, np.nan),
        }
    )
