"""Constraints, signs, and how far offers and steps move scores."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studying import (
    OFFERS,
    ROSTER,
    RULE,
    START,
    applicants,
    arrivals,
    contents,
    edit,
    lender,
    loans,
)

import abm
from abm import InputError
from abm.study.session import Session

RECENT = loans(applicants(500, seed=99), START)


def scores(records, rules):
    return np.atleast_2d(rules) @ np.vstack([np.ones(len(records)), records[RULE[1:]].T])


def test_each_statistic_is_what_its_name_says():
    Path("own.py").write_text("import abm\nhigh = abm.Mean(lambda report: report[1] > 1)")
    constraints = ["approvals >= 60%", "losses<=0.3", "outcome[b] >= 0", "gap(approvals) <= 0.5"]
    constraints += ["approvals[A] - approvals[b] <= 0.5", "own.py:high <= 1", "approvals <= 0.9"]
    study = lender(constraints=constraints, group="area")
    records = arrivals(study, 2_000, 1)
    records["area"] = np.select([records.history > 0.5, records.history < -1], ["a", "B"], "c")
    approved, rates = records[records.treatment == 1], records.groupby("area").treatment.mean()
    early = study.update(records.assign(repaid=approved.repaid.where(approved.repaid == 0)))
    assert "losses" not in early.statistics and "approvals" in early.statistics
    now = Session(study.folder)
    heard = now.cohort(1).batch(now.design.problem(1), outcomes=False)
    assert np.isnan(heard.bounded.means).tolist() == [False, True, True, False, False, False]
    assert np.isnan(heard.outcome).all() and np.isnan(heard.value).all()
    assert heard.problem.constraints["approvals"] == abm.Bound(low=0.6, high=0.9)

    found = study.update(records).statistics
    assert {name: value for name, (value, _) in found.items()} == pytest.approx(
        {
            "approvals": records.treatment.mean(),
            "losses": 1 - approved.repaid.mean(),
            "outcome[b]": approved.repaid[approved.area == "B"].mean(),
            "gap(approvals)": rates.max() - rates.min(),
            "approvals[A] - approvals[b]": rates["a"] - rates["B"],
            "high": (records.history > 1).mean(),
        }
    )
    assert found["losses"][1] == pytest.approx(approved.repaid.sem(), rel=1e-3)


def test_a_bound_holds_the_rule_back_and_can_be_changed():
    rates = {}
    for least in (0.4, 0.75):
        study = lender(str(least), constraints={"approvals": abm.Bound(low=least)}, max_step=0.3)
        for wave in (1, 2, 3, 4):
            study.update(arrivals(study, 4_000, wave), final=True)
        rates[least] = loans(applicants(20_000), study.rule).treatment.mean()
    assert rates[0.4] < 0.72 < rates[0.75]
    edit("approvals >= 0.75", "approvals >= 0.9", "0.75/study.toml")
    assert "wave 4 broke the limit of 0.9 on approvals" in study.verdict().warnings[-1]
    assert study.preview().loc["published", "offer_intercept"] > study.rule["intercept"]


@pytest.mark.parametrize("first_reports", ["baseline", "wave"])
@pytest.mark.parametrize(("intercept", "sign"), [(-0.95, ">="), (-2.6, "<=")])
def test_the_first_arms_keep_a_limit_on_which_the_start_lies(intercept, sign, first_reports):
    """Arms on both sides of a rule pull approvals towards a half."""
    start, crowd = np.array([intercept, *START[1:]]), applicants(20_000, seed=5)

    def approvals(arms):
        rates = [loans(crowd, rule).treatment.mean() for rule in arms[OFFERS].to_numpy()]
        return arms["share"] @ rates

    limit, inwards = loans(crowd, start).treatment.mean(), 1 if sign == ">=" else -1
    recent = loans(applicants(2_000, seed=6), start)[RULE[1:]]
    baseline = recent if first_reports == "baseline" else None
    study = lender(start=start, baseline=baseline, constraints=f"approvals {sign} {limit}")
    if baseline is None:
        study.update(arrivals(study, 2_000, 1).assign(repaid=np.nan))
    arms = study.preview()
    assert 0 < inwards * (approvals(arms) - limit) < 0.06
    assert "moved away from a constraint's limit" in arms.attrs["note"]
    assert study.rule.tolist() == start.tolist()

    edit(f"{limit}", f"{limit - inwards * 0.25}")  # with room to spare, the start is published
    arms = study.preview()
    assert arms.loc["published", OFFERS].tolist() == start.tolist()
    assert inwards * (approvals(arms) - limit) < 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"constraints": "approvals"}, "put it in quotes"),
        ({"constraints": "aprovals >= 0.6"}, "Did you mean 'approvals'"),
        ({"constraints": "approvals >= 60"}, "is a share"),
        ({"constraints": "gap(approvals) <= 10", "group": "area"}, "is a share"),
        ({"constraints": "gap(approvals) <= 0.1"}, "needs `group`"),
        ({"constraints": "approvals >= 0.6", "learner": "iterative"}, "does not keep to"),
        ({"constraints": "income <= 0"}, "outside the box"),
        ({"arms": 1, "control": 0.2}, "a second rule"),
        ({"max_step": 0}, "above zero"),
        ({"threshold": None, "capacity": 0.3, "start": [1, 1, 1], "control": 0.1}, "compete"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        lender(**changes)


def test_a_misspelt_group_is_not_an_empty_one():
    study = lender(constraints="approvals[nort] >= 0.5", group="area")
    with pytest.raises(InputError, match="Did you mean 'north'"):
        study.update(arrivals(study, 300, 1).assign(area="North"), final=True)


def test_a_bound_on_a_weight_is_a_box():
    looser = ["own >= 0", "history >= -1"]
    study = lender(constraints=["own >= 0.45", "Income <= 1.3", *looser], low={"history": 0})
    assert study.settings.low == [-np.inf, -np.inf, 0, 0.45] and not study.settings.constraints
    arms = pd.read_csv(study.assign())
    assert arms.offer_own.min() >= 0.45 and arms.offer_income.max() <= 1.3


@pytest.mark.parametrize("learner", ["auto", abm.Iterative(perturbation=0.3, step=5), "retrain"])
def test_no_offer_or_step_moves_scores_further_than_allowed(learner):
    study, latest, last = lender(learner=learner, max_offer=0.1, max_step=0.05), RECENT, START
    for wave in (1, 2, 3):
        records = arrivals(study, 1_000, wave)
        arms = study.effects().query("arm != 'control'")[OFFERS].to_numpy()
        rule = np.array(study.update(records, final=True).rule)
        for rules, centre, most in ((arms, rule, 0.1), (rule, last, 0.05)):
            unit = max(scores(latest, each).std() for each in (centre, START))
            moves = np.sqrt(np.mean(scores(latest, rules - centre) ** 2, axis=1)) / unit
            assert moves.max() <= most * (1 + 1e-6)
        latest, last = records, rule
    assert last.tolist() != START.tolist()


@pytest.mark.parametrize(("keep", "kept"), [(None, True), (False, False)])
def test_a_clear_weight_keeps_its_sign_though_the_other_is_better(keep, kept):
    study, highest = lender(start=[0, 1.2, -0.6, 0.5], keep_signs=keep), []
    for wave in (1, 2, 3, 4):
        records = arrivals(study, 2_000, wave)
        highest.append(study.offers(records).offer_history.max())
        study.update(records, final=True)
    assert (max(*highest, study.rule["history"]) < 0) == kept


def test_a_preview_changes_nothing_and_shows_the_wave_that_then_goes_out(cli):
    study = lender()
    before, seen = contents(), study.preview()
    assert "Nothing has gone out" in cli("study", "assign", "--dry-run", "-s", "s").out
    assert contents() == before
    offered = scores(RECENT, seen[OFFERS].to_numpy())
    published = scores(RECENT, START)
    assert seen["approved"].tolist() == pytest.approx((offered >= 0).mean(axis=1))
    assert seen["changed"].tolist() == pytest.approx(((offered >= 0) != (published >= 0)).mean(1))
    aimed = np.isclose(published, 0, atol=1e-5)
    assert seen["approved_if_aiming"].tolist() == pytest.approx(
        ((offered >= 0) | aimed).mean(axis=1), abs=0.01
    )
    shifts = np.sqrt(((offered - published) ** 2).mean(axis=1)) / published.std()
    assert seen["score_shift"].tolist() == pytest.approx(shifts)
    made = cli("study", "assign", "-s", "s", "--json").json()
    assert [arm["approved"] for arm in made["arms"]] == seen["approved"].tolist()
    assert len(study.preview(ROSTER)) == len(seen)


def test_a_group_is_one_however_it_is_typed_and_a_gap_needs_groups():
    study = lender(constraints="gap(approvals) <= 0.5", group="area")
    records = arrivals(study, 400, 1)
    with pytest.raises(InputError, match="no group of 30 people"):
        study.update(records.assign(area=None), final=True)
    typed = np.resize(["North", "north.", "\uff4eorth ", "south"], 400)
    groups = study.update(records.assign(area=typed), final=True).groups
    assert {each["group"]: each["people"] for each in groups} == {"north": 300, "south": 100}
