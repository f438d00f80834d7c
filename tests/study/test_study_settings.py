"""Beginning a study, and editing its settings."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studying import ROSTER, answers, begin, edit

import abm
from abm import InputError
from abm.tables import read_table


def test_only_some_settings_may_change_between_waves():
    study = begin(learner=abm.Iterative(step=0.25))
    first = study.update(answers(study))
    edit("step = 0.25", "step = 0.01")
    second = study.update(answers(study, 1))
    assert second.rule == first.next_rule
    assert np.subtract(second.next_rule, second.rule) == pytest.approx(
        0.01 * np.array(second.gradient)
    )
    edit('"squared-error"', '"revenue"')
    with pytest.raises(InputError, match="the waves so far had 'squared-error'"):
        study.assign(ROSTER)


def test_a_capacity_may_change_its_share_but_not_go():
    study = begin(capacity=0.3, start=[1], objective="revenue", learner="auto")
    study.assign(ROSTER)
    edit("capacity = 0.3", "capacity = 0.2")
    study.assign(ROSTER)
    edit("capacity = 0.2", "")
    with pytest.raises(InputError, match="capacity = None, but the waves so far had a share"):
        study.assign(ROSTER)


def test_waves_are_not_shown_under_other_settings_but_can_be_undone(cli):
    study = begin()
    study.update(answers(study))
    edit('["x"]', '["x", "w"]')
    edit("[0, 1]", "[0, 1, 1]")
    assert "the waves so far had ['x']" in cli("study", "status", "-s", "s").err
    assert "results of wave 1 were taken back" in cli("study", "undo", "-s", "s").out
    assert "The rule is 0, 1, 1." in cli("study", "undo", "-s", "s").out


def test_a_wave_that_was_undone_can_be_run_again_by_another_learner():
    study = begin()
    first = study.update(answers(study))
    study.update(answers(study, 1))
    study.undo()
    edit('"iterative"', '"naive"')
    with pytest.raises(InputError, match="needs baseline data"):
        study.assign(ROSTER)
    edit('"naive"', '"auto"')
    again = study.update(answers(study, 2))
    assert (again.wave, again.rule, again.learner) == (2, first.next_rule, {"name": "auto"})


def test_a_diverging_step_can_be_corrected_while_the_wave_waits():
    study = begin(learner=abm.Iterative(step=1e12))
    results = answers(study)
    with pytest.raises(abm.RunError, match="Wave 1 was not applied"):
        study.update(results)
    edit("step = 1000000000000.0", "step = 0.1")
    assert study.update(results).wave == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": None}, "starting rule, or baseline"),
        ({"start": [1]}, "each of intercept, x"),
        ({"objective": "profit"}, "Unknown objective"),
        ({"objective": lambda t, y: y}, "put it in a file"),
        ({"learner": "equilibrium"}, "needs a capacity"),
        ({"learner": "naive"}, "needs baseline data"),
        ({"learner": {"name": "iterative", "step": "big"}}, "step must be a number"),
        ({"features": ["x", "Y"]}, "cannot play two parts"),
        ({"capacity": 30, "start": [1]}, "strictly between 0 and 1"),
        ({"low": 2}, "outside the box"),
        ({"learner": abm.Iterative}, "an instance such as"),
        ({"decimal": "comma"}, "decimal must be"),
        ({"features": ["x", "offer_x"], "start": [0, 1, 1]}, "uses the column 'offer_x'"),
        ({"outcome": "Wave"}, "uses the column 'wave'"),
        (
            {"capacity": 0.3, "start": [1], "baseline": pd.DataFrame({"x": [np.nan], "y": 1})},
            "no row with every feature",
        ),
    ],
)
def test_a_bad_setting_makes_no_folder(changes, message):
    with pytest.raises(InputError, match=message):
        begin(**changes)
    assert not Path("s").exists()


OWN = """
import abm
def worth(prediction, y):
    return -abs(y - prediction)
def curve(report, params):
    return params[0] * report[0] ** 2
class Creep(abm.Learner):
    by: float = 1.0
    def tell(self, state, batch):
        return {"params": state["params"] + self.by}
"""


def test_a_users_own_code_travels_with_the_study():
    Path("own.py").write_text(OWN)
    learner = {"name": "own.py:Creep", "by": 2}
    study = begin(objective="own.py:worth", rule="own.py:curve", start=[1], learner=learner)
    Path("own.py").unlink()
    wave = study.update(pd.DataFrame({"x": [1, 2, 3], "y": [0, 0, 1]}))
    assert (wave.objective, wave.next_rule) == (pytest.approx(-13 / 3), [3])
    assert "did not vary" in wave.verdict


def test_starting_rules_from_a_baseline():
    x, w = np.arange(10.0), np.arange(10.0) % 3
    data = pd.DataFrame({"x": x, "w": w, "y": 1 + 3 * x + 4 * w})
    fit = {"start": None, "baseline": data, "features": ["x", "w"]}
    assert begin("a", **fit).rule.tolist() == pytest.approx([1, 3, 4])
    assert begin("b", **fit, capacity=0.3, learner="auto").rule.tolist() == pytest.approx(
        [0.6, 0.8]
    )
    slope, intercept = np.polyfit(x, data["y"] - 2 * w, 1)
    boxed = begin("c", **fit, high=[9, 9, 2])
    assert boxed.rule.tolist() == pytest.approx([intercept, slope, 2])
    naive = begin("d", **fit | {"start": [0, 0, 0]}, learner="naive")
    assert read_table(naive.assign(ROSTER))["offer_w"].iloc[0] == pytest.approx(4, abs=1e-3)
    with pytest.raises(InputError, match="constant, or follows from"):
        begin("e", **fit | {"baseline": data.assign(w=2 * x)})
