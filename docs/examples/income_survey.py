"""Respondents to Munro's survey, whose bonus rose with their predicted income (Munro 2022, 5).

The bonus was linear in the answers, so one who misreports claims all there is: the top band of
education, or a car. The share who do so grows in proportion to the answer's weight.

Run: python docs/examples/income_survey.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import abm
import abm.tables

FEATURES = ["age", "education", "car"]
FIRST_RULE = np.array([-31.43, 0.248, 3.694, 17.927])
SECOND_RULE = np.array([-30.96, 0.261, 3.979, 9.002])
"""The intercept and the weights, from the paper's Table 3."""
TOP_BAND = 20


class Respondent(abm.Agent):
    age: float
    education: float
    car: float
    income: float
    scruples: abm.Vector
    """The weights on education and on a car, above which this person misreports each."""

    @classmethod
    def draw(cls, random, misreport, bands, owners):
        age, car = random.age.uniform(20, 55), random.car.bernoulli(owners)
        education = random.education.choice([13, 16, 18, TOP_BAND], bands)
        expected = FIRST_RULE[0] + FIRST_RULE[1:] @ np.array([age, education, car])
        scruples = random.scruples.uniform(0, list(FIRST_RULE[2:] / np.maximum(misreport, 1e-12)))
        return cls(age, education, car, random.income.normal(expected, 28), scruples)

    def truth(self):
        return [self.age, self.education, self.car]

    def report(self, belief):
        lies = belief.weights[1:] > self.scruples
        education, car = np.where(lies[0], TOP_BAND, self.education), np.where(lies[1], 1, self.car)
        return [self.age, education, car]

    def outcome(self, prediction):
        return self.income


def scenario(
    misreport_education: float = 0.05,
    misreport_car: float = 0.05,
    top_band: float = 0.05,
    postgraduate: float = 0.15,
    no_degree: float = 0.2,
    owners: float = 0.9,
) -> abm.Scenario:
    """The first two settings are the shares who misreport under the first rule, of those who could
    gain by it. The rest are the true shares with 20, 18 and under 16 years of education, and with a
    car. Age and income only round the model off, and are not calibrated."""
    bands = [no_degree, 1 - no_degree - postgraduate - top_band, postgraduate, top_band]
    misreport = [misreport_education, misreport_car]
    return abm.Scenario(
        population=abm.Group(Respondent, misreport=misreport, bands=bands, owners=owners),
        policy=abm.Linear(FIRST_RULE[1:], FIRST_RULE[0], features=FEATURES),
        objective=lambda prediction, income: -((income - prediction) ** 2),
    )


FIT = {
    "misreport_education": (0, 1),
    "misreport_car": (0, 1),
    "top_band": (0, 0.2),
    "postgraduate": (0, 0.3),
    "no_degree": (0, 0.5),
    "owners": (0.5, 1),
}
MOMENTS = ["education == 20", "education == 18", "education < 16", "car"]


def answers(folder: Path) -> pd.DataFrame:
    """Everybody's answers with the rule that they faced. No bonus is a rule of zeros. The file
    `wave1_test.csv` is left out, since its people are in `wave1.csv` too."""
    offers = [f"offer_{name}" for name in ("intercept", *FEATURES)]
    rules = {"baseline_fit": 0 * FIRST_RULE, "baseline_test": 0 * FIRST_RULE}
    rules |= {"wave1": FIRST_RULE, "wave2_test": SECOND_RULE}
    parts = []
    for name, rule in rules.items():
        table = abm.tables.read_table(folder / f"{name}.csv")
        table[offers] = rule
        for feature in FEATURES:  # in wave 1, each weight was moved by a third
            table[f"offer_{feature}"] *= 1 + table.get(f"sign_{feature}", 0) / 3
        parts.append(table)
    return pd.concat(parts, ignore_index=True)


def calibrate(folder: Path) -> abm.Calibration:
    return abm.calibrate(__file__, answers(folder), FIT, outcome="income", moments=MOMENTS)


if __name__ == "__main__":
    print(calibrate(Path(sys.argv[1])))
