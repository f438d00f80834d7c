"""A lender's records, simulated in plain NumPy without the framework.

Each applicant has an offer of their own, and is approved at a score of 0 or more. A share of them
overstate their income just enough, if that costs less than the 1 that approval is worth. Repayment
is seen only for the approved. Incomes are in whole dollars, and a few cells are blank.
"""

import numpy as np
import pandas as pd

TRUTH = {"cost": 4e-9, "gamers": 0.6, "prudence": 1.2}
RANGES = {"cost": (1e-10, 1e-6), "gamers": (0, 1), "prudence": (-5, 5)}


def records(rows, seed, cost=4e-9, gamers=0.6, prudence=1.2, cost_spread=0.5, real=0.0):
    """`real` is the share of an overstatement that is a true rise of income."""
    rng = np.random.default_rng(seed)
    intercept = rng.choice([-2.9, -2.2], rows) + rng.uniform(-0.1, 0.1, rows)
    per_dollar, per_year = rng.uniform(4e-5, 6e-5, rows), np.full(rows, 0.8)
    earned, history = rng.normal(50_000, 15_000, rows), rng.normal(size=rows)
    rate, able = cost * rng.lognormal(0, cost_spread, rows), rng.random(rows) < gamers

    lacking = -(intercept + per_dollar * earned + per_year * history) / per_dollar
    games = able & (lacking > 0) & (rate * lacking**2 < 1)
    approved, stated = games | (lacking <= 0), earned + games * lacking
    income = earned + real * (stated - earned)
    odds = np.exp(1 + prudence * (income - 50_000) / 15_000 + history)
    repaid = rng.random(rows) < odds / (1 + odds)
    return pd.DataFrame(
        {
            "offer_intercept": intercept,
            "offer_income": per_dollar,
            "offer_history": per_year,
            "income": np.ceil(stated),
            "history": np.where(rng.random(rows) < 0.03, np.nan, history.round(3)),
            "treatment": 1 * approved,
            "repaid": np.where(approved & (rng.random(rows) < 0.95), repaid, np.nan),
        }
    )
