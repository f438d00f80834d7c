"""Categories, blanks and groups; rules without features; objectives that read the rule."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studying import ROSTER, begin

import abm
from abm import InputError
from abm.scenario.loading import Setup

HOMES = {"rent": 0, "own": 2, "with parents": -1}


def people(seed=0):
    random = np.random.default_rng(seed)
    home, x = random.choice(list(HOMES), 200, p=[0.5, 0.3, 0.2]), random.normal(size=200)
    x[:30] = np.nan
    return ROSTER.assign(
        home=home, x=x, y=1 + pd.Series(home).map(HOMES) + np.nan_to_num(3 * x, nan=5)
    )


def fitted(**changes):
    return begin(features=["home", "x"], missing="x", start=None, baseline=people(), **changes)


def test_each_value_and_each_blank_gets_a_weight():
    wanted = {"intercept": 1, "home_own": 2, "home_with_parents": -1, "x": 3, "x_missing": 5}
    assert dict(fitted().rule) == pytest.approx(wanted)


def test_results_are_read_as_people_type_them_and_come_back_as_text():
    study, results = fitted(group="home"), people(1)
    offers = pd.read_csv(study.assign(ROSTER))
    typed = results.assign(
        home=" " + results.home.str.upper(), x=results.x.astype(object).fillna("n/a")
    )
    typed.to_csv("r.csv", sep=";", index=False)
    wave = study.update("r.csv")
    predicted = offers.offer_intercept + np.where(
        results.x.isna(), offers.offer_x_missing, offers.offer_x * results.x
    )
    predicted += offers.offer_home_own * (results.home == "own")
    predicted += offers.offer_home_with_parents * (results.home == "with parents")
    errors = (results.y - predicted) ** 2
    assert (wave.answered, wave.objective) == (200, pytest.approx(-errors.mean()))
    by_group = {each["group"]: -each["objective"] for each in wave.groups}
    assert by_group == pytest.approx(dict(errors.groupby(results.home).mean()))
    data = study.data()
    assert data.home.tolist() == results.home.tolist() and data.x.isna().sum() == 30


def test_an_unknown_value_is_refused_unless_there_is_an_other():
    odd = people(1).replace({"home": {"own": "onw"}})
    with pytest.raises(InputError, match="column 'home': Unknown value 'onw'"):
        fitted().evaluate(odd)
    settings = {"features": ["home"], "categories": {"home": ["rent", "other"]}}
    study = begin("o", **settings, start={"intercept": 1, "home=other": 2})
    assert study.evaluate(odd).objective == pytest.approx(
        -((odd.y - 1 - 2 * (odd.home != "rent")) ** 2).mean()
    )


def test_a_mistyped_number_does_not_make_a_category():
    baseline = pd.DataFrame({"x": ["1", "2", "3", "four", "5"], "y": range(5)})
    with pytest.raises(InputError, match="'four' is no number"):
        begin(start=None, baseline=baseline)


def test_an_objective_can_read_the_rule():
    Path("own.py").write_text("def worth(pay, y, rule): return y - pay - rule.weights[0] ** 2")
    study, results = begin(objective="own.py:worth"), people().fillna(0)
    offers = pd.read_csv(study.assign(ROSTER))
    wanted = results.y - offers.offer_intercept - offers.offer_x * results.x - offers.offer_x**2
    assert study.update(results).objective == pytest.approx(wanted.mean())


def test_one_price_needs_no_features():
    study = abm.Study.init("s", outcome="sold", objective="revenue", start=[4], seed=0)
    random = np.random.default_rng(0)
    for _ in range(8):
        price = pd.read_csv(study.assign(ROSTER)).offer_intercept
        study.update(ROSTER.assign(sold=random.normal(10 - price, 0.2)))
    assert study.rule["intercept"] == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize("name", ["marketplace", "training", "fair_threshold"])
def test_a_study_follows_the_simulation_of_a_scenario_with_statistics_or_a_rule(name, cli):
    options = ["--scenario", name, "--seed", 3, "--set", "keep_signs=false", "--json"]
    names = cli("study", "init", "s", *options).json()["names"]
    setup, study = Setup(name), abm.Study("s")
    assert names == list(setup.scenario.policy.names)
    model = abm.Simulation(setup.scenario, setup.learners["auto"], agents=len(ROSTER), seed=3)
    for _ in range(8):  # where effects can last, `auto` keeps the start for six
        model.run(1)
        batch = model.period.batch
        study.assign(ROSTER)
        columns = dict(zip(setup.scenario.policy.features, batch.reports, strict=True))
        results = ROSTER.assign(**columns, outcome=batch.outcome, treatment=batch.treatment)
        if batch.opted_out is not None:
            results["opted_out"] = batch.opted_out
        if study.settings.group:
            results["group"] = model.period.frame()["group"].to_numpy()
        wave = study.update(results, same_answers=True)
        assert wave.objective == pytest.approx(batch.value.mean())
        assert wave.next_rule == pytest.approx(model.planner.state["params"], rel=1e-6)
    assert study.rule.tolist() != setup.scenario.policy.start.tolist()
