"""A made-up lender's table, on which to try an audit."""

import numpy as np
import pandas as pd
from scipy.special import expit

from abm.errors import require_count


def example_loans(rows: int = 5000, seed: int = 0) -> pd.DataFrame:
    """Make up a table of past loans, whose borrowers all told the truth.

    Every column is a noisy sign of how sound the borrower is. Two are easy to dress up just before
    applying: `savings`, by borrowing from a friend, and `card_use`, by paying a card off for a day.

    Args:
        rows: How many borrowers.
        seed: The same seed gives the same table.

    Returns:
        A row for each borrower: `income` and `savings` in thousands, `card_use` as a percentage of
        the credit limit, `years_in_job` with some missing, `housing` and `region` as text, and
        whether the loan was `repaid`.

    Example:
        abm.example_loans(1000).to_csv("loans.csv", index=False)
    """
    require_count("rows", rows)
    require_count("seed", seed, least=0)
    random = np.random.default_rng(seed)
    soundness, *luck = random.normal(size=(6, rows))
    region = random.choice(["city", "country"], rows, p=[0.6, 0.4])
    in_city = region == "city"
    years = np.exp(1.3 + 0.4 * soundness + 0.7 * luck[3]).round(1)
    housing = np.digitize(0.6 * soundness + luck[4], [-1.0, 0.4])
    return pd.DataFrame(
        {
            "income": np.exp(3.7 + 0.15 * in_city + 0.2 * soundness + 0.3 * luck[0]).round(1),
            "savings": np.maximum(9 + 3 * soundness + 1.5 * luck[1] + in_city, 0).round(2),
            "card_use": (100 * expit(-0.3 - 0.7 * soundness + 0.7 * luck[2])).round(1),
            "years_in_job": np.where(random.random(rows) < 0.08, np.nan, years),
            "housing": np.array(["other", "rent", "own"])[housing],
            "region": region,
            "repaid": (random.random(rows) < expit(1.2 + 2.2 * soundness)).astype(int),
        }
    )
