"""Folders that the first release wrote open whole, rebuild their agents and carry on."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released_data import ROUNDING, assert_same
from released_folders import FOLDERS, STUDIES, SWEEP, everybody, unpack

import abm

SIMULATED = ["run", "learner", "replicate", "max_ability", "params", "realised_objective"]


@pytest.mark.parametrize("name", FOLDERS)
def test_it_opens_whole(name):
    then = unpack(name)
    results = abm.load("results")
    for table in ("runs", "periods", "agents"):
        assert_same(getattr(results, table), then[table])
    assert_same(results.summary(), then["summary"])
    assert_same(results.compare(against="naive"), then["comparison"])


@pytest.mark.parametrize("name", FOLDERS)
def test_it_gives_a_report(name):
    then = unpack(name)
    page = html.unescape(abm.report("results").read_text(encoding="utf-8"))
    for words in ("Comparison", "Paths", *then["runs"]["learner"]):
        assert words in page


@pytest.mark.parametrize("name", FOLDERS)
def test_it_rebuilds_agents_that_were_not_stored(name):
    then = unpack(name)
    rebuilt = everybody()
    assert len(rebuilt) == 80
    assert_same(rebuilt, then["everybody"])


def test_a_finished_sweep_is_not_run_again(cli):
    then = unpack("sweep")
    printed = cli(*SWEEP.split())
    assert printed.code == 0, printed.err
    assert_same(abm.load("results").runs, then["runs"])  # with the seconds that each run took


def test_an_interrupted_sweep_resumes(cli):
    whole = unpack("sweep")
    Path("results").rename("finished")
    begun = unpack("interrupted_sweep")["runs"]
    assert len(begun["run"]) < len(whole["runs"]["run"])

    printed = cli(*SWEEP.split())
    assert printed.code == 0, printed.err
    results = abm.load("results")
    assert results.manifest["state"] == "complete"
    assert_same(results.runs[results.runs["run"].isin(begun["run"])], begun)
    assert_same(results.runs, {name: whole["runs"][name] for name in SIMULATED})
    assert_same(results.agents, whole["agents"])
    assert_same(everybody(), whole["everybody"])


@pytest.mark.parametrize("name", sorted(STUDIES.keys() - {"auto"}))
def test_a_study_under_a_capacity_carries_on(name):
    """One wave is applied, and `results.csv` answers the one that waits."""
    then = unpack(f"study_{name}")
    study = abm.Study("study")
    assert dict(study.rule) == pytest.approx(then["rule"], rel=1e-12)
    wave = study.update("results.csv")
    assert dict(study.rule) == pytest.approx(then["next_rule"], rel=ROUNDING)
    assert_same(wave.table(), then["wave"])

    offers, released = pd.read_csv(study.assign("roster.csv")), then["next_offers"]
    if name == "equilibrium":  # whose default perturbation is now narrowed, as the changelog says
        shifts = np.array(released.pop("cutoff_shift"))
        offers["expected_cutoff"] += shifts - offers["cutoff_shift"]
        assert np.array_equal(np.sign(offers["cutoff_shift"]), np.sign(shifts))
    assert_same(offers, released)


def test_a_study_of_the_first_auto_carries_on_with_todays():
    """Its waiting offers stand, and what the wave shows does not depend on the learner."""
    then = unpack("study_auto")
    study, offers = abm.Study("study"), Path("study/wave-2/offers.csv").read_bytes()
    assert dict(study.rule) == pytest.approx(then["rule"], rel=1e-12)
    assert study.assign("roster.csv").read_bytes() == offers
    wave = study.update("results.csv")
    assert_same(wave.table(), {n: then["wave"][n] for n in ("rule", "gradient", "gradient_se")})
    assert np.linalg.norm(study.rule) == pytest.approx(1)
    following = pd.read_csv(study.assign("roster.csv"))
    assert list(following) == [*then["next_offers"], "arm"] and following["arm"].nunique() > 2
