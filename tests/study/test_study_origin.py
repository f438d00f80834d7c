"""A study that was begun from a scenario which reads other files."""

import json
import sys
from contextlib import chdir
from pathlib import Path

import joblib
import pytest
from sklearn.linear_model import LogisticRegression

import abm
from abm.experiments.calibrate.reading import study_table

LOANS = abm.example_loans(300)[["income", "savings", "repaid"]].dropna()
SCENARIO = """
from pathlib import Path

import joblib
from margins import LOSS

import abm


class Applicant(abm.Agent):
    record: abm.Vector
    repaid: float

    def truth(self):
        return self.record

    def effort(self):
        return abm.Quadratic(1.0)

    def outcome(self, approved):
        return self.repaid


def scenario():
    return abm.Scenario(
        population=abm.Table(Applicant, "loans.csv", {"record": ["income", "savings"]}),
        policy=abm.Fitted(joblib.load(Path(__file__).with_name("model.joblib"))),
        allocation=abm.Threshold(0.75),
        objective=lambda approved, repaid: approved * (repaid - LOSS * (1 - repaid)),
    )
"""


def fit(rows, path):
    joblib.dump(LogisticRegression().fit(rows[["income", "savings"]], rows["repaid"]), path)


@pytest.fixture(autouse=True)
def project(_in_an_empty_folder, cli, monkeypatch):
    Path("project/code").mkdir(parents=True)
    with monkeypatch.context() as inside:
        inside.chdir("project")
        LOANS.to_csv("loans.csv", index=False)
        fit(LOANS, "code/model.joblib")
        Path("code/lender.py").write_text(SCENARIO)
        Path("code/margins.py").write_text("LOSS = 3")
        printed = cli("study", "init", "s", "--scenario", "code/lender.py", "--outcome", "repaid")
        assert printed.code == 0, printed.err


@pytest.mark.parametrize(
    ("old", "new", "study"),
    [("project", "project", "project/s"), ("project", "moved", "moved/s"), ("project/s", "t", "t")],
)
def test_it_works_from_any_folder_and_after_a_move(old, new, study):
    here = Path.cwd()
    Path(old).rename(new)
    model = joblib.load(next(here.glob("*/code/model.joblib")))
    approved = model.predict_proba(LOANS[["income", "savings"]])[:, 1] >= 0.75
    earned = (approved * (4 * LOANS["repaid"] - 3)).mean()
    assert abm.Study(study).evaluate(LOANS).objective == pytest.approx(earned)
    assert Path.cwd() == here


def test_a_refitted_model_is_refused_until_the_old_one_is_back(cli):
    fit(LOANS[:-5], "project/code/model.joblib")
    printed = cli("study", "assign", "-s", "project/s")
    assert printed.code and "lender.py no longer gives the scores" in printed.err
    assert not Path("project/s/wave-1").exists()
    fit(LOANS, "project/code/model.joblib")
    LOANS[:-5].to_csv("project/loans.csv", index=False)  # which is no part of the rule
    assert cli("study", "assign", "-s", "project/s").code == 0


def test_a_changed_objective_is_refused_unless_the_study_has_its_own(cli, monkeypatch):
    with chdir("project"):
        own = ["--scenario", "code/lender.py", "--objective", "column:outcome"]
        assert cli("study", "init", "own", *own).code == 0
    Path("project/code/margins.py").write_text("LOSS = 2.5")
    for name in [name for name in sys.modules if name.endswith(".margins")]:
        monkeypatch.delitem(sys.modules, name)  # as in the next command's process
    with pytest.raises(abm.InputError, match="no longer gives the objective values"):
        abm.Study("project/s").assign()
    assert abm.Study("project/own").assign().exists()


def test_a_record_that_has_only_scores_is_still_checked():
    path = Path("project/s/lender_study.origin.json")
    record = json.loads(path.read_text())
    kept = ("run_in", "file", "reports", "params", "scores")
    path.write_text(json.dumps({name: record[name] for name in kept}))
    abm.Study("project/s").assign()
    fit(LOANS[:-5], "project/code/model.joblib")
    with pytest.raises(abm.InputError, match="no longer gives the scores"):
        abm.Study("project/s").assign()


PRICES = """
import dataclasses, json, pathlib
import abm

COST, SLOPE, CAP = json.loads(pathlib.Path("numbers.json").read_text())

class Capped(abm.Direct):
    def treat(self, score):
        return score.clip(0, CAP)

def scenario():
    return dataclasses.replace(
        abm.load_scenario("pricing"),
        allocation=Capped(),
        objective=lambda price, demand: (price - COST) * demand,
        outcome_model=lambda price, paid, demand: demand - SLOPE * (price - paid),
    )
"""


def test_each_function_beside_a_linear_rule_is_checked(cli):
    Path("prices.py").write_text(PRICES)
    Path("numbers.json").write_text("[1, 1, 50]")
    printed = cli("study", "init", "t", "--scenario", "prices.py", "-l", "iterative")
    assert printed.code == 0, printed.err
    changes = {"objective": [2, 1, 50], "modelled outcomes": [1, 2, 50], "treatments": [1, 1, 3]}
    for named, numbers in changes.items():
        Path("numbers.json").write_text(str(numbers))
        with pytest.raises(abm.InputError, match=f"no longer gives the {named}"):
            abm.Study("t").assign()


@pytest.mark.parametrize("file", ["loans.csv", "code/model.joblib"])
def test_a_file_that_is_gone_is_named(file):
    Path("project", file).unlink()
    with pytest.raises(abm.InputError, match=f"{Path(file).name}.*Put back"):
        abm.Study("project/s").assign()


def test_a_calibration_gets_the_accepted_whose_outcome_never_came():
    study = abm.Study("project/s")
    people = LOANS.assign(id=range(len(LOANS)))
    study.assign(people[["id"]])
    study.update(people.assign(repaid=people["repaid"].mask(people["id"] < 60)), final=True)
    table, outcome = study_table(study)
    assert len(table) == len(people) and table[outcome].isna().sum() == 60
    assert (table.loc[table[outcome].isna(), "treatment"] == 1).any()
