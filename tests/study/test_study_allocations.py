"""Studies on a user's own allocation."""

import shutil
from pathlib import Path

import numpy as np
import own_allocations
import pandas as pd
import pytest
from studying import ROSTER, answers, begin, edit

import abm
from abm.scenario.loading import Setup

SOURCE = Path(own_allocations.__file__).read_text()


def define(allocation):
    Path("own.py").write_text(f"{SOURCE}\nmine = {allocation}\nscenario = lambda: school(mine)\n")


@pytest.mark.parametrize(
    ("allocation", "learner"),
    [
        ("Halved()", "auto"),
        ("HalfAward()", "iterative"),
        ("Tiers()", "retrain"),
        ("Tiers()", "auto"),
        ("Awards()", "retrain"),
        ("Pot()", "flaxman"),
        ("Reserve(0.3)", "flaxman"),
        ("Stipend(0.3)", "auto"),
    ],
)
def test_a_study_begun_from_a_scenario_follows_its_simulation(cli, allocation, learner):
    define(allocation)
    options = ["--scenario", "own.py", "-l", learner, "--seed", 3, "--json"]
    options += ["--set", "keep_signs=false"]
    cli("study", "init", "s", *options).json()
    setup = Setup("own.py")
    model = abm.Simulation(setup.scenario, setup.learners[learner], agents=len(ROSTER), seed=3)
    Path("own.py").unlink()  # the study has its own copy
    study = abm.Study("s")
    assert study.settings.allocation == "own_study.py:study_allocation"
    assert (study.settings.capacity, study.settings.threshold) == (None, None)
    for _ in range(3):
        model.run(1)
        batch = model.period.batch
        study.assign(ROSTER)
        results = ROSTER.assign(x_1=batch.reports[0], x_2=batch.reports[1], outcome=batch.outcome)
        if setup.scenario.allocation.competitive:
            results = results.assign(score=batch.score, treatment=batch.treatment)
        wave = study.update(results)
        assert wave.objective == pytest.approx(batch.value.mean())
        assert wave.cutoff == pytest.approx(batch.cutoff)
        assert wave.conflicts == 0
        assert wave.next_rule == pytest.approx(model.planner.state["params"], abs=1e-4)
    assert study.rule.tolist() != setup.scenario.policy.start.tolist()


def test_a_baseline_is_fitted_through_the_allocation():
    define("Halved")
    x = np.linspace(-1, 1, 50)
    baseline = pd.DataFrame({"x": x, "y": 1 + 3 * x})
    study = begin(start=None, baseline=baseline, allocation="own.py:mine")
    shutil.move("own.py", "gone.py")
    assert study.rule.tolist() == pytest.approx([2, 6], abs=1e-4)


def test_people_first_expect_the_baselines_lowest_cutoff():
    define("Awards()")
    baseline = pd.DataFrame({"x": np.arange(100.0), "y": 0.0})
    study = begin(baseline=baseline, allocation="own.py:mine", learner="flaxman")
    assert set(pd.read_csv(study.assign(ROSTER))["expected_cutoff"]) == {70}


def test_a_treatment_must_be_one_of_the_levels_but_may_be_rounded():
    Path("own.py").write_text(
        "import abm\nclass Third(abm.Threshold):\n"
        "    def treat(self, score): return (score >= 0) / 3"
    )
    study = begin(allocation="own.py:Third")
    results, offers = answers(study), pd.read_csv(study.assign(ROSTER))
    passed = offers["offer_intercept"] + offers["offer_x"] * results["x"] >= 0
    with pytest.raises(abm.InputError, match=r"1 is neither 0\.333333 nor 0"):
        study.update(results.assign(treatment=passed * 1.0))
    assert study.update(results.assign(treatment=passed * 0.333)).conflicts == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"allocation": "own.py:school"}, "must be an abm.Allocation"),
        ({"allocation": "own.py:Reserve"}, "not an instance"),
        ({"allocation": "own.py:missing"}, "defines no 'missing'"),
        ({"allocation": abm.Threshold()}, "put it in a file"),
        ({"allocation": "own.py:mine", "threshold": 0}, "Give one of"),
        ({"allocation": "own.py:mine"}, "does not apply here.*use 'flaxman'"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(changes, message):
    define("Awards()")
    with pytest.raises(abm.InputError, match=message):
        begin(**changes)
    assert not Path("s").exists()


def test_an_allocation_cannot_be_added_to_a_study_that_was_stored_without_one():
    study = begin()
    study.update(answers(study))
    edit('  "allocation": "None",\n', "", "s/state.json")
    assert len(study.rule) == 2
    edit("format = 2", 'format = 2\nallocation = "own.py:mine"')
    with pytest.raises(abm.InputError, match="the waves so far had None"):
        study.assign(ROSTER)
