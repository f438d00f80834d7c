"""A small study, and people who answer it."""

from pathlib import Path

import numpy as np
import pandas as pd

from abm import Study
from abm.tables import read_table

IDS = ["007", "7", "=1+1", "-3", "NA", "Zoë", *(f"p{n}" for n in range(194))]
ROSTER = pd.DataFrame({"id": IDS})


def begin(folder="s", **changes):
    settings = {"features": ["x"], "outcome": "y", "start": [0, 1], "learner": "iterative"}
    return Study.init(folder, **settings | {"seed": 0} | changes)


def answers(study, seed=0):
    offers, random = read_table(study.assign(ROSTER)), np.random.default_rng(seed)
    truth = random.normal(size=len(offers))
    x, y = truth + offers["offer_x"].to_numpy(), truth + random.normal(size=len(offers))
    return pd.DataFrame({"id": IDS, "x": x, "y": y})


def contents(folder="s"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != ".lock"}


def edit(old, new, name="s/study.toml"):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


RULE = ["intercept", "income", "history", "own"]
OFFERS = [f"offer_{name}" for name in RULE]
START = np.array([-0.1, 1.2, 1.0, 0.5])


def lender(folder="s", **changes):
    """A study of loans: one that is repaid earns 1, and one that is not loses 3."""
    Path("loans.py").write_text("def profit(approved, repaid): return approved * (4 * repaid - 3)")
    settings = {"features": RULE[1:], "outcome": "repaid", "objective": "loans.py:profit"}
    settings |= {"start": START, "threshold": 0, "learner": "auto"}
    settings["baseline"] = loans(applicants(500, seed=99), START)[RULE[1:]]
    return begin(folder, **settings | changes)


def applicants(count, seed=0):
    random = np.random.default_rng(seed)
    earned, history = random.normal(size=(2, count))
    own, cost = random.integers(2, size=count), random.lognormal(0, 0.5, count)
    repays = random.logistic(1 + 1.2 * earned + history + own / 2) > 0
    columns = {"earned": earned, "history": history, "own": own, "cost": cost, "repays": repays}
    return pd.DataFrame({"id": [f"a{n}" for n in range(count)]} | columns)


def loans(people, rules):
    """The lender's records under `rules`. Those for whom it pays overstate their income, by just
    enough to be approved."""
    intercept, income, history, own = np.transpose(rules)
    score = intercept + income * people.earned + history * people.history + own * people.own
    needed = (1e-6 - score) / income
    games = (score < 0) & (people.cost * needed**2 < 1)
    approved = (score >= 0) | games
    return people[["id", "history", "own"]].assign(
        income=people.earned + needed.where(games, 0),
        treatment=approved.astype(int),
        repaid=people.repays.astype(float).where(approved),
    )


def wave_of_loans(study, people):
    return loans(people, pd.read_csv(study.assign(people[["id"]]))[OFFERS].to_numpy())


def arrivals(study, count, seed, **options):
    """Send out a wave without a roster, and return the whole records of those who come."""
    study.assign(**options)
    people = applicants(count, seed).assign(id=[f"w{seed}-{n}" for n in range(count)])
    offers = study.offers(people[["id"]])
    return loans(people, offers[OFFERS].to_numpy()).assign(wave=offers["wave"].to_numpy())


def profit(rule, count=40_000):
    """What `rule` earns an applicant, on the same people whatever the rule."""
    people = applicants(count, seed=1_000)
    chance = 1 / (1 + np.exp(-1 - 1.2 * people.earned - people.history - people.own / 2))
    return (loans(people, np.asarray(rule)).treatment * (4 * chance - 3)).mean()
