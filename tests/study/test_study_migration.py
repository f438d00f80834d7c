"""A folder of format 1 opens whole and carries on. It has one wave of the first release's `auto`
applied, and one waiting, which `results.csv` answers."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from studying import contents

import abm

RELEASED = Path(__file__).parent / "released_study"
STORED = json.loads((RELEASED / "state.json").read_text())


@pytest.fixture
def study():
    return abm.Study(shutil.copytree(RELEASED, "s"))


def test_looking_changes_nothing_and_shows_all_that_was_stored(study):
    before, (then,) = contents(), STORED["waves"]
    (wave,) = study.history.waves
    assert {
        name: getattr(wave, name) for name in then if name != "dropout_p"
    }.items() <= then.items()
    assert (study.rule.tolist(), study.history.waiting.wave) == (then["next_rule"], 2)
    data, offers = study.data(), pd.read_csv("s/wave-1/offers.csv")
    assert data.offer_x.tolist() == pytest.approx(offers.offer_x.tolist())
    assert -((data.y - data.treatment) ** 2).mean() == pytest.approx(then["objective"])
    study.verdict(), study.preview(), study.report("page.html")
    assert study.assign("s/results.csv") == Path("s/wave-2/offers.csv") and contents() == before


def test_it_learns_what_todays_learner_would_from_the_same_waves(study):
    before = contents()
    with pytest.raises(abm.InputError, match="wave 1, which is applied already"):
        study.update(pd.read_parquet("s/wave-1/results.parquet")[["id", "x", "y"]][1:])
    study.update("s/results.csv")

    now = abm.study.session.Session(study.folder)
    learner, problem = abm.Auto(), now.design.problem(40)
    state = learner.begin(problem, None)
    for wave in (1, 2):
        state = learner.tell(state, now.cohort(wave).batch(problem))
    assert study.rule.tolist() == pytest.approx(state["params"])
    assert pd.read_csv(study.assign("s/results.csv")).offer_x.nunique() > 1

    after = contents()
    assert [path.name for path in before if after[path] != before[path]] == ["state.json"]
    assert after[Path("s/state-format-1.json")] == before[Path("s/state.json")]
    assert json.loads(after[Path("s/state.json")])["format"] == 2


def test_its_steps_can_be_undone_and_its_waves_corrected(study):
    first = pd.read_parquet("s/wave-1/results.parquet")[["id", "y"]][:1]
    assert study.update(first.assign(y=9.0), wave=1).corrected == 1
    study.undo()
    assert study.rule.tolist() == STORED["waves"][0]["next_rule"]
    assert [type(study.undo()).__name__ for _ in range(3)] == ["Assignment", "Wave", "Assignment"]
    assert study.rule.tolist() == [0.5, 1]
