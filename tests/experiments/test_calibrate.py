"""Calibration recovers the settings of data that were made without the framework."""

import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calibration_worlds import Seller, contest, contests, sales, sellers
from hypothesis import example, given
from hypothesis import strategies as st
from lending_data import RANGES, TRUTH, records
from lending_scenario import scenario as lending

import abm
from abm.experiments.calibrate.ranges import Ranges

SURVEY = Path(__file__).parents[2] / "docs" / "examples" / "income_survey.py"
EASE = {"ease": (0, 5)}


def assert_recovers(found, **truth):
    """Within twice the 95% interval, which is about four standard errors; and the model fits."""
    for name, value in truth.items():
        estimate, low, high = found.settings.loc[name, ["estimate", "low", "high"]]
        assert 2 * low - estimate <= value <= 2 * high - estimate, found
    assert not found.test["p_value"] < 1e-4, found


def width(found, name):
    return found.settings.high[name] - found.settings.low[name]


def said(found, words):
    return any(words in note for note in found.notes)


def test_three_settings_of_a_threshold_with_bunching_selection_and_blanks():
    found = abm.calibrate(lending, records(20_000, 0), RANGES, outcome="repaid")
    assert_recovers(found, **TRUTH)
    assert all(width(found, name) < 0.25 * value for name, value in TRUTH.items())
    assert set(found.settings.status) == {"estimated"}


def test_a_wrong_model_is_rejected_and_the_gap_is_named():
    data = records(20_000, 1, real=1.0)  # those who bunch really are richer, and repay more often
    found = abm.calibrate(lending, data, RANGES, outcome="repaid", copies=3)
    assert found.test["rejected"] and said(found, "'repaid at the cutoff'")


@pytest.mark.parametrize("copies", [1, 20])
def test_an_interval_is_that_of_the_closed_form_with_the_simulations_noise(copies):
    data = sales(4_000, 2).query("offer_clicks == 1")
    found = abm.calibrate(sellers, data, EASE, moments=["clicks"], copies=copies)
    error = 2 * np.sqrt((1 + 2**2 / 12) / len(data))  # ease is twice the mean report
    assert width(found, "ease") == pytest.approx(3.92 * error * (1 + 1 / copies) ** 0.5, rel=0.1)
    luck = 4 * error / copies**0.5
    assert found.settings.estimate["ease"] == pytest.approx(2 * data.clicks.mean(), abs=luck)
    assert np.isnan(found.test["p_value"]) and said(found, "cannot be tested")
    assert said(found, "same rule")


def test_intervals_widen_when_the_data_vary_more_than_the_model():
    data = sales(4_000, 3, sd=4.0).query("offer_clicks == 1")
    found = abm.calibrate(sellers, data, EASE, moments=["clicks"])
    assert width(found, "ease") == pytest.approx(3.92 * 2 * data.clicks.sem(), rel=0.1)


def test_a_person_who_is_listed_four_times_counts_once():
    once = sales(1_500, 4).assign(id=range(1_500))
    alone = abm.calibrate(sellers, once, EASE)
    repeated = abm.calibrate(sellers, pd.concat([once] * 4), EASE)
    assert_recovers(repeated, ease=2)
    assert width(repeated, "ease") == pytest.approx(width(alone, "ease"), rel=0.2)


def test_settings_on_very_different_scales_in_ranges_that_are_far_too_wide():
    fit = {"mean": (-1e6, 1e6), "sd": (0, 1e5), "ease": (0, 1e6), "noise": (1e-6, 1e3)}
    truth = {"mean": 5e4, "sd": 100, "ease": 300, "noise": 40}
    found = abm.calibrate(sellers, sales(2_000, 5, **truth), fit, copies=4)
    assert_recovers(found, **truth)
    assert width(found, "mean") < 40


def test_a_capacity_in_equilibrium_from_rules_that_are_mixed_in_one_table():
    data = pd.concat(contests(4_000, 6)).sample(frac=1, random_state=0)
    found = abm.calibrate(contest, data, {"cost": (0.1, 10), "signal": (-2, 2)}, copies=4)
    assert_recovers(found, cost=0.8, signal=0.7)
    assert said(found, "each rule in it was a wave") and width(found, "cost") < 0.5


def test_people_who_bunch_at_a_capacitys_cutoff_show_which_one_they_expected():
    def exact(cost=1.0):
        policy = abm.Linear([1.0, 0.0], features=["test", "essay"])
        return replace(contest(cost, 1.0), policy=policy)

    rng, waves = np.random.default_rng(7), []
    for weight, cutoff in ((1.0, 0.8), (0.5, 0.45)):  # both leave more at the cutoff than get in
        test, essay, merit = rng.normal(size=(3, 1_500))
        lacking = cutoff / weight - test
        games = (lacking > 0) & (2.0 * rng.lognormal(0, 0.5, 1_500) * lacking**2 < 1)
        shown = np.where(games, cutoff / weight, test)
        admitted = (shown + 1e-9 * rng.random(1_500)).argsort().argsort() >= 1_050
        seen = {"test": shown, "essay": essay, "outcome": np.where(admitted, test + merit, np.nan)}
        waves.append(pd.DataFrame(seen).assign(offer_test=weight, offer_essay=0.0))
    assert_recovers(abm.calibrate(exact, waves, {"cost": (0.2, 20)}, copies=4), cost=2.0)


@pytest.mark.parametrize("kept", ["the accepted", "known outcomes", "no treatments"])
def test_rows_or_columns_that_a_lender_leaves_out(kept):
    data = records(4_000, 8)
    data = {
        "the accepted": data[data.treatment == 1],
        "known outcomes": data.dropna(subset="repaid").drop(columns="treatment"),
        "no treatments": data.drop(columns="treatment"),
    }[kept]
    fit, fixed = {"gamers": (0, 1)}, {"cost": 4e-9, "prudence": 1.2}
    found = abm.calibrate(lending, data, fit, outcome="repaid", settings=fixed)
    assert_recovers(found, gamers=0.6)
    assert said(found, "who were accepted") == (kept != "no treatments")


def test_blank_cells_that_are_commoner_under_one_rule_bias_nothing():
    data, rng = sales(6_000, 9), np.random.default_rng(0)
    data.loc[(data.offer_clicks == 1) & (rng.random(len(data)) < 0.7), "clicks"] = np.nan
    data.loc[rng.random(len(data)) < 0.3, "outcome"] = np.nan
    data.loc[:4, "offer_clicks"] = np.nan
    for moments in (None, ["clicks > 1", "outcome"]):
        found = abm.calibrate(sellers, data, EASE, moments=moments)
        assert_recovers(found, ease=2)
        assert said(found, "5 row(s) were left out")


def test_people_who_act_on_the_rule_of_the_wave_before():
    rng, slopes, waves = np.random.default_rng(10), [1.0, 0.2, 0.7], []
    for wave, (slope, known) in enumerate(zip(slopes, [1.0, *slopes], strict=False), 9):
        talent = rng.normal(size=1_000)
        cv, outcome = talent + known * rng.uniform(0, 2, 1_000), rng.normal(talent)
        columns = {"wave": wave, "offer_intercept": 0, "offer_cv": slope, "cv": cv}
        waves.append(pd.DataFrame(columns | {"outcome": outcome}))
    data = pd.concat(waves[::-1])
    found = abm.calibrate("old_rule", data, {"max_polish": (0, 9)}, settings={"lag": 1})
    assert_recovers(found, max_polish=2)


def test_people_who_return_at_their_steady_state():
    rng, tables = np.random.default_rng(11), []
    for bonus in (0.1, 0.6):
        skill = rng.normal(size=1_000)
        for _ in range(60):
            carried = 0.5 * (skill + bonus) + rng.normal(0, 0.6, 1_000)
            skill = np.where(rng.random(1_000) < 0.2, rng.normal(size=1_000), carried)
        tables.append(pd.DataFrame({"offer_skill": bonus, "skill": skill + bonus}))
    data = [table.assign(outcome=table.skill) for table in tables]
    assert_recovers(abm.calibrate("training", data, {"decay": (0, 0.9)}, copies=4), decay=0.5)


def test_a_market_in_which_people_opt_out():
    rng, tables = np.random.default_rng(12), []
    for pay in (20.0, 35.0):
        outside, lots, working = 15 * rng.lognormal(size=2_000), rng.logistic(size=2_000), 0.5
        for _ in range(50):
            rides = 1 - 1 / sum((0.4 / working) ** power for power in range(8))
            works = pay * rides + lots > outside
            working = (working + works.mean()) / 2
        columns = {"offer_pay": pay, "opted_out": ~works, "outcome": works * rides}
        tables.append(pd.DataFrame(columns))
    assert_recovers(abm.calibrate("marketplace", tables, {"wage": (5, 50)}, copies=4), wage=15)


def test_settings_that_count_only_as_a_product_are_confounded():
    fit = {"ease": (0, 5), "tools": (0.5, 4), "noise": (0.1, 5)}
    found = abm.calibrate(sellers, sales(3_000, 13), fit, copies=4)
    assert found.settings.status.tolist() == ["confounded", "confounded", "estimated"]
    assert said(found, "cannot tell 'ease' and 'tools' apart")
    assert found.settings.loc["tools", ["low", "high"]].tolist() == [0.5, 4]
    products = found.draws.ease * found.draws.tools  # which the data do show, to within 0.05
    assert found.draws.tools.std() > 0.5 and products.between(1.7, 2.3).all()


@pytest.mark.parametrize(
    ("seed", "costs", "prizes"), [(4, (0.01, 100), (0, 10)), (5, (1, 9), (0.01, 100))]
)
def test_intervals_and_draws_follow_a_ridge_that_curves(seed, costs, prizes):
    def ratio(cost=1.0, prize=1.0):
        return abm.load_scenario("hard_threshold", cost=cost / prize)

    rng = np.random.default_rng(seed)
    mark, skill = rng.choice([0.1, 0.6], 3_000), rng.normal(size=3_000)
    shown = np.where((skill < mark) & (2.5 * (mark - skill) < 1), mark, skill)
    data = pd.DataFrame({"offer_mark": mark, "skill": shown, "outcome": skill >= 0})
    found = abm.calibrate(ratio, data, {"cost": costs, "prize": prizes}, copies=4)
    least, most = max(costs[0], 2.5 * prizes[0]), min(costs[1], 2.5 * prizes[1])
    ends = found.settings[["low", "high"]].to_numpy()
    expected = np.array([[least, most], [least / 2.5, most / 2.5]])
    assert ends == pytest.approx(expected, rel=0.1, abs=0.01)  # the ratio's error is 2%
    for table in (found.draws, found.extremes):
        assert (table.cost / table.prize).between(2.1, 2.9).all()


def test_two_noises_that_add_up_are_confounded():
    fit = {"noise": (0, 3), "more_noise": (0, 3)}
    found = abm.calibrate(sellers, sales(3_000, 14), fit, settings={"ease": 2})
    assert set(found.settings.status) == {"confounded"} and (found.settings.low == 0).all()


def test_a_setting_that_does_nothing_and_one_at_its_edge():
    found = abm.calibrate(sellers, sales(3_000, 15), {"ease": (0, 1.7), "unused": (2, 4)})
    assert found.settings.status.tolist() == ["at the edge", "no effect"]
    assert found.settings.estimate.tolist() == [1.7, 3]
    assert found.settings.loc["unused", ["low", "high"]].tolist() == [2, 4]
    assert said(found, "'unused' has no effect") and said(found, "'ease' is at the edge")


def test_two_groups_whose_labels_can_be_swapped_fit_twice():
    rng = np.random.default_rng(16)
    mark, skill = rng.choice([0.0, 0.7], 4_000), rng.normal(size=4_000)
    cost = np.where(rng.random(4_000) < 0.5, 4.0, 0.8)
    shown = np.where((skill < mark) & (cost * (mark - skill) < 1), mark, skill)
    data = pd.DataFrame({"offer_mark": mark, "skill": shown, "outcome": skill >= 0})
    fit = {"cheap": (0.2, 10), "dear": (0.2, 10)}
    found = abm.calibrate("fair_threshold", data, fit, settings={"share": 0.5}, copies=4)
    assert said(found, "fit as well")
    assert (found.settings.low < 1).all() and (found.settings.high > 3).all()


def test_settings_that_the_scenario_refuses_are_ruled_out():
    def picky(ease=1.0):
        if ease > 2.2:
            raise abm.InputError("Too easy.")
        return sellers(ease=ease)

    found = abm.calibrate(picky, sales(2_000, 17), EASE)
    assert_recovers(found, ease=2)
    assert said(found, "Too easy.")
    with pytest.raises(abm.InputError, match="Too easy"):
        abm.calibrate(picky, sales(2_000, 17), {"ease": (3, 4)})


def test_named_outcomes_and_moments_that_are_functions():
    class Reviewed(Seller):
        def outcome(self, prediction):
            return {"quality": self.clicks + self.luck, "reviews": self.clicks}

    def reviewed(noise=2.0):
        people = abm.Group(Reviewed, mean=0, sd=1, ease=2, noises=[noise])
        return replace(sellers(), population=people, objective=lambda w, y: w * y["quality"])

    data = sales(2_000, 18).rename(columns={"outcome": "Star Rating"})
    moments = {"square": lambda Star_Rating: Star_Rating**2}
    found = abm.calibrate(
        reviewed, data, {"noise": (0, 5)}, outcome={"quality": "Star Rating"}, moments=moments
    )
    assert_recovers(found, noise=1)
    assert found.moments.data[0] == pytest.approx((data["Star Rating"] ** 2).mean())


@given(
    st.floats(-1e6, 1e6),
    st.floats(1e-3, 1e9),
    st.lists(st.floats(0, 1), min_size=2, max_size=2).map(sorted),
)
@example(5e-324, 1.0, [0.0, 0.5])
def test_points_keep_their_order_and_stay_in_their_range(low, span, shares):
    ranges = Ranges({"x": (low, low + span)})
    first, least, most, last = ranges.values(np.array([0, *shares, 1])[:, None]).ravel()
    assert (first, last) == (low, low + span)
    assert first <= least <= most <= last + 1e-12 * abs(last)


@pytest.fixture
def survey():
    spec = importlib.util.spec_from_file_location("income_survey", SURVEY)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_the_survey_example_on_answers_made_like_the_surveys(survey, tmp_path):
    rng = np.random.default_rng(19)
    weights = {"baseline_fit": 0, "baseline_test": 0, "wave1": 1, "wave2_test": 3.979 / 3.694}
    for name, weight in weights.items():
        table = pd.DataFrame({"income": 50, "age": 30, "car": rng.random(500) < 0.9})
        if name == "wave1":
            table["sign_education"] = rng.choice([-1, 1], 500)
        lies = rng.random(500) < 0.3 * weight * (1 + table.get("sign_education", 0) / 3)
        table["education"] = np.where(lies, 20, rng.choice([12, 16, 16, 18], 500))
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    assert_recovers(survey.calibrate(tmp_path), misreport_education=0.3, no_degree=0.25)


def test_munros_survey(survey, shared):
    data = survey.answers(folder := shared("income_survey"))
    found = survey.calibrate(folder).settings
    honest, paid = ((each.education == 20).mean() for _, each in data.groupby(data.offer_car > 0))
    education = found.loc["misreport_education"]
    assert 0 < education.low < (paid - honest) / (1 - honest) < education.high < 0.1
    assert found.low["misreport_car"] == 0
