"""Interrupted and failed sweeps go on, and are never mixed with another."""

import io
import json
import sys
from pathlib import Path

import filelock
import pandas as pd
import pytest
from sweeping import TYPES, assert_same, sweep, write_model

import abm
from abm.experiments.runner import Runner
from abm.scenario.file import ScenarioFile


@pytest.fixture(autouse=True)
def model():
    return write_model()


@pytest.fixture
def executed(monkeypatch):
    """The numbers of the runs that this process does."""
    numbers, records = [], Runner.records
    monkeypatch.setattr(
        Runner,
        "records",
        lambda self, jobs, *rest: numbers.extend(jobs) or records(self, jobs, *rest),
    )
    return numbers


def interrupted(after, **more):
    def stop(label, done, total):
        if done == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(progress=stop, **more)


def test_the_same_call_does_only_what_is_missing(executed):
    interrupted(3, out="out", replicates=2)
    so_far = abm.load("out")
    assert list(so_far.runs.run) == [0, 1, 2] and "3 of 8 runs" in repr(so_far)
    part = Path("out/parts/0000001.zip")
    part.write_bytes(part.read_bytes()[:-900] + bytes(900))
    executed.clear()
    resumed = sweep(out="out", replicates=2)
    assert executed == [1, 3, 4, 5, 6, 7]
    executed.clear()
    assert_same(sweep(out="out", replicates=2), resumed)
    assert executed == []
    assert_same(resumed, sweep(replicates=2))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"grid": {"ability": [0.5, 2.5]}}, "grid"),
        ({"settings": {"iterative.step": 0.2}}, "settings"),
        ({"learners": ["naive"]}, "learners"),
        ({"seed": 1}, "seed"),
        ({"agents": 201}, "agents"),
        ({"replicates": 1}, "replicates"),
        ({"trace": 5}, "trace"),
    ],
)
def test_another_sweep_is_never_mixed_in(change, named):
    interrupted(5, out="out", replicates=2, oracle=False)
    with pytest.raises(abm.InputError, match=f"changed: {named}\\."):
        sweep(**{"out": "out", "replicates": 2, "oracle": False} | change)
    assert len(abm.load("out").runs) == 5


def test_a_changed_scenario_is_never_mixed_in(model):
    interrupted(1, out="out")
    model.write_text(model.read_text().replace("+ self.luck", "- self.luck"))
    with pytest.raises(abm.InputError, match="changed: scenario"):
        sweep(out="out")


@pytest.mark.parametrize("how", ["set", "grid", "default", "spelt out"])
def test_a_changed_data_file_is_never_mixed_in(how, model):
    Path("types.csv").write_text(TYPES)
    more = {"set": {"settings": {"types": "types.csv"}}, "grid": {"grid": {"types": ["types.csv"]}}}
    edits = {
        "default": ("types=None", "types='types.csv'"),
        "spelt out": ("Table(Seller, types) if types", "Table(Seller, 'types.csv') if True"),
    }
    model.write_text(model.read_text().replace(*edits.get(how, ("", ""))))
    interrupted(1, out="out", **more.get(how, {}))
    Path("types.csv").write_text(TYPES + "3,1,0\n")
    with pytest.raises(abm.InputError, match=r"changed: data file .*types\.csv"):
        sweep(out="out", **more.get(how, {}))


def test_a_changed_sheet_of_a_workbook_is_never_mixed_in():
    types = pd.read_csv(io.StringIO(TYPES))
    types.to_excel("book.xlsx", sheet_name="people", index=False)
    interrupted(1, out="out", settings={"types": "book.xlsx#people"})
    assert len(abm.trace("out", period=2)) == 100
    (types * 2).to_excel("book.xlsx", sheet_name="people", index=False)
    with pytest.raises(abm.InputError, match=r"changed: data file book\.xlsx"):
        sweep(out="out", settings={"types": "book.xlsx#people"})


@pytest.fixture
def deep(model, monkeypatch):
    """A module that the scenario reaches through another, and that reads a file."""
    Path("helpers/inner").mkdir(parents=True)
    Path("helpers/__init__.py").write_text("from .inner.deep import SHIFT")
    Path("helpers/inner/deep.py").write_text("SHIFT = float(open('shift.csv').read())")
    Path("shift.csv").write_text("0")
    model.write_text("import helpers" + model.read_text().replace("+ self.luck", "+ helpers.SHIFT"))
    monkeypatch.syspath_prepend(Path.cwd())
    yield Path("helpers/inner/deep.py")
    for name in ("helpers", "helpers.inner", "helpers.inner.deep"):
        sys.modules.pop(name, None)


def test_a_changed_module_is_never_mixed_in_and_is_imported_afresh(deep):
    interrupted(1, out="out")
    deep.write_text("SHIFT = 100.0")
    with pytest.raises(abm.InputError, match=r"changed: module helpers\.inner\.deep"):
        sweep(out="out")
    with pytest.raises(abm.InputError, match=r"'helpers\.inner\.deep' has changed"):
        abm.trace("out", period=2)
    agents = sweep(learners="naive").agents
    assert list(agents.outcome) == pytest.approx(list(agents.true_clicks + 100))


def test_a_file_that_a_module_reads_counts_too(deep):
    interrupted(1, out="out")
    Path("shift.csv").write_text("100")
    with pytest.raises(abm.InputError, match=r"changed: data file deep\.py: shift\.csv"):
        sweep(out="out")


def test_a_worker_that_starts_after_a_module_has_changed_does_no_run(deep):
    file = ScenarioFile.find("model.py")
    deep.write_text("SHIFT = 100.0")
    with pytest.raises(abm.InputError, match=r"deep\.py has changed"):
        sweep(scenario=file)


def test_a_data_file_that_changes_under_a_sweep_fails_the_later_runs():
    Path("types.csv").write_text(TYPES)

    def meddle(*_):
        Path("types.csv").write_text(TYPES + "3,1,0\n")

    with pytest.warns(match="has changed since"):
        results = sweep(settings={"types": "types.csv"}, progress=meddle)
    assert list(results.runs.ability) == [0.5, 0.5]


def test_a_function_and_a_learner_object_resume_only_as_they_were(executed):
    def scenario(ability=1.0):
        return abm.load_scenario("classification", max_ability=ability)

    def other(ability=1.0):
        return abm.load_scenario("classification", max_ability=2 * ability)

    mine = {"mine": abm.Iterative(step=0.1)}
    interrupted(1, scenario=scenario, learners=mine, out="out")
    with pytest.raises(abm.InputError, match="changed: scenario"):
        sweep(scenario=other, learners=mine, out="out")
    with pytest.raises(abm.InputError, match="changed: learners"):
        sweep(scenario=scenario, learners={"mine": abm.Iterative(step=0.2)}, out="out")
    sweep(scenario=scenario, learners=mine, out="out")
    assert executed == [0, 1]


def test_a_failed_run_is_recorded_and_tried_again(cli, executed):
    command = ("sweep", "model.py", "--grid", "trouble=raises,no", "-l", "naive", "--workers", 0)
    command += ("--agents", 200, "--periods", 4, "--json")
    Path("fail").touch()
    printed = cli(*command)
    failed, fine = json.loads(printed.out)
    assert printed.code == 1 and "1 of 2 runs failed" in printed.err
    assert "ZeroDivisionError" in failed["error"] and "model.py, line" in failed["error"]
    assert (failed["trouble"], failed["regret"]) == ("raises", None) and fine["regret"] > 0
    (folder,) = Path("outputs").iterdir()
    assert list(abm.load(folder).failures.run) == [0] and len(abm.load(folder).runs) == 1
    Path("fail").unlink()
    assert cli(*command).json()[1] == fine and executed == [1, 0]
    assert abm.load(folder).failures.empty


def test_a_sweep_that_finished_nothing_gives_up_its_folder(model):
    working = model.read_text()
    model.write_text(working.replace("time.sleep(pause)", "time.slep(pause)"))
    with pytest.raises(abm.RunError, match=r"Every run failed.*slep"):
        sweep(out="out")
    model.write_text(working)
    assert len(sweep(out="out").runs) == 4


def test_the_default_folder_follows_the_scenario(cli, model):
    command = ("sweep", "model.py", "-l", "naive", "-l", "retrain", "--workers", 0, "--periods", 3)
    command += ("--grid", "agents=100,200", "--replicates", 2)
    first = cli(*command)
    assert "95% interval" in first.out and cli(*command).out == first.out
    model.write_text(model.read_text() + "# edited\n")
    assert cli(*command).code == 0 and len(list(Path("outputs").iterdir())) == 2


def test_a_folder_takes_one_sweep_at_a_time_and_nobody_elses_files():
    Path("out").mkdir()
    with filelock.FileLock("out/.lock"), pytest.raises(abm.InputError, match="Another sweep"):
        sweep(out="out")
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    with pytest.raises(abm.InputError, match="never overwritten"):
        sweep(out="mine")
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]
