"""Sweeps that the first release stored can be extended."""

import json
from pathlib import Path

import pytest
from released_data import assert_same, columns
from released_folders import RUNS, SIZE, SWEEP, unpack

import abm

LARGER = SWEEP.replace("0.5,1.5", "0.5,1,1.5").replace("--replicates 2", "--replicates 3")


def edit_plan(**entries):
    path = Path("results/manifest.json")
    manifest = json.loads(path.read_text(encoding="utf-8"))
    manifest["plan"] = manifest.get("plan", {}) | entries
    path.write_text(json.dumps(manifest), encoding="utf-8")


@pytest.mark.parametrize("name", ["sweep", "interrupted_sweep"])
def test_it_equals_the_larger_sweep_done_at_once(name, cli):
    then = unpack(name)["runs"]
    edit_plan(**{"version of strategic-abm": "0.0.9"})  # as it is once the version has moved on
    for command in (LARGER, LARGER.replace("--out results", "--out at_once")):
        printed = cli(*command.split())
        assert printed.code == 0, printed.err
    extended, at_once = abm.load("results"), abm.load("at_once")
    assert set(then["seconds"]) < set(extended.runs["seconds"])
    simulated = ["run", "learner", "replicate", "max_ability", "params", "realised_objective"]
    assert_same(extended.runs, columns(at_once.runs[simulated]))
    assert_same(extended.agents, columns(at_once.agents))
    rebuilt = (abm.trace(it, run=1, period=2, everyone=True) for it in (extended, at_once))
    assert_same(next(rebuilt), columns(next(rebuilt)))
    assert name != "sweep" or abm.report("results").is_file()


def test_runs_of_a_learner_that_has_changed_are_set_aside(cli, monkeypatch):
    then = unpack("sweep")["runs"]
    monkeypatch.setattr("abm.experiments.sweeps.upgrade.CHANGED_LEARNERS", (abm.Iterative,))
    printed = cli(*LARGER.split())
    assert printed.code == 0 and "The runs of iterative are done again" in printed.err
    runs = abm.load("results").runs
    assert list(runs["learner"][runs["seconds"].isin(then["seconds"])]) == ["naive"] * 4
    assert_same(abm.load("results/version-0.1").runs, then)


@pytest.mark.parametrize("name", ["admissions", "word_of_mouth"])
def test_regrets_that_have_changed_their_meaning_are_not_mixed_with_todays(name, cli):
    """The release's run is given the plan of a sweep with no grid, whose tables it has."""
    then = unpack(name)["runs"]
    command = ["sweep", *RUNS[name].split(), *SIZE.split(), "--replicates", 3, "--workers", 0]
    assert cli(*command, "--out", "at_once").code == 0
    at_once = abm.load("at_once")
    edit_plan(**at_once.manifest["plan"] | {"replicates": 2})
    printed = cli(*command)
    assert printed.code == 0 and "regrets were worked out again" in printed.err
    runs = abm.load("results").runs
    assert list(runs["seconds"][:4]) == then["seconds"]
    figures = ["regret", "deployed_regret", "deployed_regret_se", "objective", "optimum"]
    assert_same(runs, columns(at_once.runs[figures]), 1e-6)
    assert_same(abm.load("results/version-0.1").runs, then)


def test_another_sweep_is_still_refused(cli):
    unpack("sweep")
    assert "changed: oracle." in cli(*LARGER.split(), "--no-oracle").err
    assert "changed: scenario." in cli(*LARGER.replace("classification", "pricing").split()).err
