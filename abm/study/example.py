"""Made-up people to try a study on: tenants who overstate their savings when the rule rewards it.

A planner predicts `income` from `age`, which is checked, and `savings`, which is not.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from abm._numerics.arrays import Array
from abm._numerics.streams import Keyed, key
from abm.core.distributions import Random
from abm.errors import InputError
from abm.study.session import Session
from abm.tables import numbers, read_table, write_csv

FEATURES = ["age", "savings"]
PEOPLE = 4_000
ANSWERING = 0.95


def write_example(folder: Path) -> list[Path]:
    """A baseline from before anybody had a reason to overstate, and a roster."""
    tables = {
        "baseline.csv": _people("baseline", 500, 0.0),
        "roster.csv": pd.DataFrame({"id": [f"{n:05}" for n in range(1, PEOPLE + 1)]}),
    }
    for name in tables:
        _claim(folder / name)
    for name, table in tables.items():
        write_csv(table, folder / name)
    return [folder / name for name in tables]


def pretend(study: Path, out: Path) -> str:
    """Answer the offers that wait; with none, face the current rule. Says which it did."""
    now = Session(study)
    if now.settings.measured != [*FEATURES, "income"]:
        raise InputError("The made-up people report age and savings, and their outcome is income.")
    _claim(out)
    if not now.history.waiting:
        write_csv(_people(f"after {now.wave}", PEOPLE, now.rule()[-1]), out)
        return "people who face the current rule"
    offers = read_table(study / f"{now.history.waiting.files}.csv", text=[now.settings.id])
    answers = _people(f"wave {now.wave}", len(offers), numbers(offers, "offer_savings"))
    answers.insert(0, now.settings.id, offers[now.settings.id].array)
    answering = Random(Keyed(key("example", now.wave), 0, len(offers))).answers.bernoulli(ANSWERING)
    write_csv(answers[answering], out)
    return f"answers to wave {now.wave}"


def _people(occasion: str, count: int, reward: Array | float) -> pd.DataFrame:
    random = Random(Keyed(key("example", occasion), 0, count))
    age, savings = random.age.integers(20, 66), random.savings.gamma(4, 5)
    income = 12 + 0.4 * age + 1.2 * savings + random.luck.normal(0, 6)
    claimed = savings + random.nerve.exponential(8) * reward
    return pd.DataFrame({"age": age, "savings": np.round(claimed, 1), "income": income.round(1)})


def _claim(path: Path) -> None:
    if path.exists():
        raise InputError(f"'{path}' exists already, and was left as it is.")
    path.parent.mkdir(parents=True, exist_ok=True)
