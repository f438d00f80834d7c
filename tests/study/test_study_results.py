"""A wave needs outcomes, and what its file says happened counts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studying import ROSTER, answers, applicants, begin, contents, lender, wave_of_loans

from abm import InputError
from abm.study.session import Session


@pytest.mark.parametrize(
    ("early", "message"),
    [
        (lambda t: t.assign(repaid=np.nan), "'repaid' is blank for"),
        (lambda t: t.assign(repaid=np.nan).drop(columns="treatment"), "'repaid' is blank for"),
        (lambda t: t.assign(repaid=np.where(t.treatment, np.nan, 0)), "'repaid' is blank for"),
        (lambda t: t.assign(repaid=t.repaid.where(t.index < 100)), "'repaid' is blank for"),
        (lambda t: t[t.treatment == 0], "has 0 outcomes"),
        (lambda t: t[:20], "has 1. outcomes .* at least 40"),
    ],
)
def test_a_wave_without_its_outcomes_keeps_waiting(early, message):
    study = lender()
    results, before = wave_of_loans(study, applicants(1_000)), contents()
    with pytest.raises(InputError, match=message):
        study.update(early(results))
    assert contents() == before
    assert study.update(results).answered == 1_000


def test_a_rule_is_not_scored_without_outcomes():
    with pytest.raises(InputError, match="blank for 2 of the 2"):
        begin(objective="revenue", threshold=0).evaluate(
            pd.DataFrame({"x": [-1, -2, 1, 2], "y": np.nan})
        )


def test_a_wave_in_which_all_fare_alike_says_so():
    study = begin(objective="revenue", threshold=100)
    assert "objective was the same" in study.update(answers(study).assign(y=np.nan)).verdict


def test_stated_approvals_outrank_rounded_reports(cli):
    study = lender()
    results = wave_of_loans(study, applicants(2_000))
    rounded = results.round({"income": 2})
    offers = pd.read_csv(study.assign(results[["id"]]))
    scores = offers.offer_intercept + sum(
        offers[f"offer_{name}"] * rounded[name] for name in ("income", "history", "own")
    )
    conflicts = ((scores >= 0) != rounded.treatment).sum()
    rounded.to_csv("r.csv", index=False)
    assert f"in {conflicts} of the rows" in cli("study", "update", "r.csv", "-s", "s").out
    (wave,) = study.history.waves
    assert wave.objective == pytest.approx((4 * results.repaid - 3).fillna(0).mean())
    assert wave.conflicts == conflicts > 0
    assert wave.conflict in cli("study", "status", "-s", "s").out
    assert f"in {conflicts} of the rows" in study.report().read_text()
    study.undo()
    assert study.update(results).conflict == ""


def test_a_stated_price_counts_and_a_blank_one_is_worked_out():
    sales = pd.DataFrame({"x": [1, 2, 3.004, 4], "y": [1, 2, 3, 4], "Treatment": [1, 5, 3, None]})
    found = begin(objective="revenue").evaluate(sales)
    assert (found.objective, found.conflicts) == ((1 + 10 + 9 + 16) / 4, 1)


def test_an_admission_out_of_rank_is_reported():
    places = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": 1, "treatment": [1, 0, 0, 0, 1, 1]})
    study = begin(objective="revenue", capacity=0.5, start=[1], learner="auto")
    found = study.evaluate(places.assign(y=places.x))
    assert found.objective == 2 and found.conflicts >= 1
    assert study.evaluate(places.assign(treatment=places.x > 3)).conflicts == 0


def test_a_feature_may_be_named_treatment():
    data = pd.DataFrame({"treatment": [1.0, 2.0], "y": [3, 4]})
    assert begin(features=["treatment"], start=[0, 2]).evaluate(data).objective == -0.5


def test_a_stated_score_counts_only_if_it_is_the_rules():
    study = begin(objective="revenue", threshold=0)
    data = pd.DataFrame({"x": [-2, -0.001, 1, 3], "y": [1, 2, 4, 8]})
    assert study.evaluate(data.assign(score=[-2, 0, 1, 3])).objective == 14 / 4
    assert study.evaluate(data.assign(score=[700, 650, 720, 590])).objective == 12 / 4


def test_a_baselines_treatments_reach_the_learner():
    """In this trial the treatment helps those with a low x, whom the starting rule rejects."""
    random = np.random.default_rng(0)
    x, treated = random.normal(size=400), random.integers(2, size=400)
    trial = pd.DataFrame({"x": x, "treatment": treated, "y": -x * treated + 5 * np.maximum(x, 0)})
    study = begin(objective="column:y", threshold=0, learner="ewm", baseline=trial)
    offers = pd.read_csv(study.assign(ROSTER))
    assert offers.offer_x[0] < 0 and abs(offers.offer_intercept[0] / offers.offer_x[0]) < 0.5


def test_the_cutoff_that_people_were_told_counts():
    settings = {"objective": "revenue", "capacity": 0.5, "start": [1], "learner": "auto"}
    x = np.linspace(-1, 1, 200)
    results, told = ROSTER.assign(x=x, y=x, treatment=x > 0), []
    for folder, cutoff, stated in (
        ("a", 0.6, {}),
        ("b", 0, {"expected_cutoff": 0.6}),
        ("c", 0, {}),
    ):
        study = begin(folder, **settings, cutoff=cutoff)
        study.assign(ROSTER)
        assert study.update(results.assign(**stated)).expected_cutoff == (0.6 * (folder != "c"))
        now = Session(study.folder)
        told.append(now.cohort(1).batch(now.design.problem(200)).expected_cutoff)
    assert told == [0.6, 0.6, 0]


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_long_ids_stay_apart(form):
    ids = 2**53 + 1 + np.arange(200)

    def given(table):
        if form == "frame":
            return table
        getattr(table, f"to_{form}")(f"t.{form}", index=False)
        return f"t.{form}"

    study, twin = begin(), begin("twin")
    offers = study.assign(given(pd.DataFrame({"id": ids})))
    assert pd.read_csv(offers).id.tolist() == ids.tolist()
    results = answers(twin)
    wave = study.update(given(results.assign(id=ids)[::-1]))
    assert wave.next_rule == twin.update(results).next_rule


def test_a_report_holds_no_path_and_no_id():
    Path("private").mkdir()
    Path("private/own.py").write_text(
        "import abm\nclass Mine(abm.Iterative):\n    notes: str = ''\ndef worth(w, y): return w * y"
    )
    here = Path("private").resolve()
    learner = {"name": f"{here}/own.py:Mine", "notes": r"C:\private\notes.txt"}
    study = begin(here / "s", objective=f"{here}/own.py:worth", learner=learner)
    results = answers(study)
    results.to_csv(here / "r.csv", index=False)
    study.update(here / "r.csv")
    results.assign(x=np.arange(200), y=results.x).to_csv(here / "test.csv", index=False)
    study.evaluate(here / "test.csv")
    html = study.report().read_text()
    assert "test.csv" in html and "notes.txt" in html
    assert not [text for text in ("private", str(here.parent), "Zoë", ">p19") if text in html]
