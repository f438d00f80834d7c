"""A study's offers stay near the published rule, and come from its own seed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studying import ROSTER, begin, edit

import abm
from abm.learning import LEARNERS

COMPETING = ("equilibrium", "model-only")


def people(origin, unit, seed=0):
    """With a feature in any units, and the rule that predicts y from it."""
    plain, luck = np.random.default_rng(seed).normal(size=(2, len(ROSTER)))
    return ROSTER.assign(x=unit * (origin + plain), y=plain + luck), [-origin, 1 / unit]


def farthest(study, table, roster=ROSTER):
    """How far an offer moves anybody's score, in standard deviations of the published scores."""
    offers, rule = pd.read_csv(study.assign(roster)), study.rule
    published = rule.get("intercept", 0) + rule["x"] * table.x
    offered = offers.get("offer_intercept", 0) + offers.offer_x * table.x
    return (offered - offers.get("cutoff_shift", 0) - published).abs().max() / published.std()


@pytest.mark.parametrize("learner", [it for it in LEARNERS if it not in ("ewm", "wager-xu")])
@pytest.mark.parametrize(("origin", "unit"), [(150, 13), (3, 20_000), (-1e5, 1e-3)])
def test_first_offers_with_a_baseline(learner, origin, unit):
    table, _ = people(origin, unit)
    competing = {"capacity": 0.3, "objective": "revenue"} if learner in COMPETING else {}
    study = begin(start=None, baseline=table, learner=learner, **competing)
    assert farthest(study, table) < 1.5


@settings(max_examples=15)
@given(st.floats(-1e4, 1e4), st.integers(-5, 5), st.sampled_from(["auto", "iterative"]))
def test_features_in_the_roster_serve_as_well(tmp_path_factory, origin, power, learner):
    table, start = people(origin, 10.0**power)
    study = begin(tmp_path_factory.mktemp("s"), start=start, learner=learner)
    assert 0 < farthest(study, table, table[["id", "x"]]) < 1.5


@pytest.mark.parametrize("learner", ["auto", "iterative"])
@pytest.mark.parametrize(("origin", "unit"), [(150, 13), (3, 20_000)])
def test_with_no_reports_a_risky_rule_is_first_only_published(learner, origin, unit, cli):
    table, start = people(origin, unit)
    study = begin(start=start, learner=learner)
    assert farthest(study, table) < 1e-9
    ROSTER.to_csv("roster.csv", index=False)
    assert "gets the published rule" in cli("study", "assign", "roster.csv", "-s", "s").out
    study.update(table)
    assert 0.05 < farthest(study, table) < 2


def test_a_perturbation_that_was_asked_for_stands():
    table, start = people(150, 13)
    study = begin(start=start, baseline=table, learner=abm.Iterative(perturbation=0.5))
    assert np.ptp(pd.read_csv(study.assign(ROSTER)).offer_x) == pytest.approx(1)


def test_a_default_step_that_leaps_is_refused_and_the_advised_one_does_not():
    table, start = people(3, 20_000)
    study = begin(start=start, baseline=table)
    study.assign(ROSTER)
    with pytest.raises(abm.RunError, match="Set `step`") as refusal:
        study.update(table)
    advised = str(refusal.value).partition("to about ")[2].partition(",")[0]
    edit('name = "iterative"', f'name = "iterative"\nstep = {advised}')
    move = np.subtract(study.update(table).next_rule, start)
    assert 0 < (move[0] + move[1] * table.x).abs().max() < 1


def test_each_study_draws_its_own_seed_and_records_it(cli):
    for folder in "ab":
        options = "--features x --outcome y --start 1,1 -l iterative"
        cli("study", "init", folder, *options.split())
    for folder in "cd":
        cli("study", "init", folder, "--scenario", "classification")
    assert len({abm.Study(folder).settings.seed for folder in "abcd"}) == 4
    again = begin(start=[1, 1], seed=abm.Study("a").settings.seed)
    first, second = (abm.Study(folder).assign(ROSTER).read_bytes() for folder in "ab")
    assert again.assign(ROSTER).read_bytes() == first != second


def test_a_scenarios_rule_that_cannot_be_fitted_keeps_its_start_beside_a_baseline(cli):
    pd.DataFrame({"skill": np.linspace(-2, 2, 50)}).to_csv("recent.csv", index=False)
    options = "--scenario hard_threshold --baseline recent.csv --json"
    assert cli("study", "init", "s", *options.split()).json()["rule"] == [0.0]


@pytest.mark.parametrize("kind", [pd.Index, np.array, pd.Series, tuple])
def test_features_in_any_sequence(kind):
    assert begin(features=kind(["x", "W"]), start=[0, 1, 1]).settings.features == ["x", "w"]
