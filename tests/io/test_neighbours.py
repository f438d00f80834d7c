"""A scenario file imports the modules beside it, and nothing else is disturbed."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sweeping import local_cluster

import abm

MODEL = """
import abm
{top}

class Person(abm.Agent):
    x: float

    @classmethod
    def draw(cls, random):
        return cls(random.x.normal())

    def report(self, belief):
        return self.x

    def outcome(self, prediction):
        {inside}
        return self.x + {shift}

def scenario():
    return abm.Scenario(abm.Group(Person), abm.Linear([1.0], 0.0), lambda p, y: -((y - p) ** 2))
"""
SMALL = {"agents": 50, "periods": 2, "oracle": False}


def project(name, value, top="", inside="import helper", shift="helper.SHIFT"):
    """A folder whose helper gets its value from a package beside it."""
    folder = Path(name).absolute()
    (folder / "lib").mkdir(parents=True)
    (folder / "lib" / "__init__.py").write_text("from . import deep")
    (folder / "lib" / "deep.py").write_text(f"SHIFT = {value}")
    (folder / "helper.py").write_text("from lib.deep import SHIFT\nclass Fit:\n    shift = SHIFT")
    (folder / "model.py").write_text(MODEL.format(top=top, inside=inside, shift=shift))
    return folder / "model.py"


def shift(agents):
    (found,) = set((agents.outcome - agents.type_x).round(9))
    return found


def simulated(scenario):
    model = abm.Simulation(scenario, abm.Learner(), agents=20)
    model.run(1)
    return shift(model.period.frame())


@pytest.fixture(autouse=True)
def _forgetting_plain_imports():
    yield
    for name in ("helper", "lib", "lib.deep"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("top", "inside", "value"),
    [
        ("import math, helper", "", "helper.SHIFT"),
        ("from helper import *", "", "SHIFT"),
        ("import lib.deep", "", "lib.deep.SHIFT"),
        ("", "import lib.deep as deep", "deep.SHIFT"),
        ("", "from lib import deep", "deep.SHIFT"),
        ("import importlib; it = importlib.import_module('helper')", "", "it.SHIFT"),
        ("import pickle; fit = pickle.loads(b'chelper\\nFit\\n.')", "", "fit.shift"),
    ],
)
def test_two_folders_keep_their_own_modules_and_leave_no_trace(top, inside, value):
    path = list(sys.path)
    first = abm.load_scenario(project("one.1", 1, top, inside, value))
    finders = list(sys.meta_path)
    second = abm.load_scenario(project("two é", 2, top, inside, value))
    assert [simulated(each) for each in (second, first, second)] == [2, 1, 2]
    assert (sys.path, sys.meta_path) == (path, finders)
    with pytest.raises(ModuleNotFoundError):
        import helper  # noqa: F401


def test_the_programs_own_helper_is_shared_with_its_scenario_alone(monkeypatch):
    mine, other = project("mine", 1), project("other", 2)
    monkeypatch.syspath_prepend(mine.parent)
    import helper

    helper.SHIFT = 10
    assert [simulated(abm.load_scenario(each)) for each in (other, mine)] == [2, 10]
    assert sys.modules["helper"] is helper


def test_a_copied_simulation_imports_in_another_process():
    model = abm.Simulation(abm.load_scenario(project("a", 3)), abm.Learner(), agents=20)
    Path("model.pickle").write_bytes(pickle.dumps(copy.deepcopy(model)))
    code = (
        "import pickle; model = pickle.load(open('model.pickle', 'rb')); model.run(1);"
        " people = model.period.frame(); print(round((people.outcome - people.type_x).mean(), 9))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3.0\n"


def test_an_edit_is_noticed_and_a_trace_finds_the_module_later(monkeypatch):
    model, out = project("a", 1), Path("out").absolute()
    abm.run(model, "naive", **SMALL, trace=5, out=out)
    monkeypatch.chdir(project("elsewhere", 7).parent)
    assert shift(abm.trace(out, everyone=True)) == 1
    assert shift(abm.trace(out, everyone=True, scenario=out / "scenario.py")) == 1
    (model.parent / "lib" / "deep.py").write_text("SHIFT = 2")
    with pytest.raises(abm.InputError, match=r"'lib\.deep' has changed"):
        abm.trace(out, everyone=True)
    assert simulated(abm.load_scenario(model)) == 2


def test_a_sweep_resumes_after_a_move_but_not_after_an_edit():
    def sweep(folder):
        return abm.sweep(f"{folder}/model.py", None, "naive", **SMALL, workers=0, out="out")

    project("a", 1)
    sweep("a")
    shutil.move("a", "b")
    assert shift(sweep("b").agents) == 1
    Path("b/lib/deep.py").write_text("SHIFT = 2")
    with pytest.raises(abm.InputError, match=r"changed: module lib\.deep"):
        sweep("b")


def test_files_named_like_libraries_hide_nothing_on_the_command_line_or_its_workers():
    model = project("scenarios", 4, top="import random, pandas; random.seed, pandas.DataFrame")
    for name in ("random", "pandas", "pickle", "pricing"):
        model.with_name(f"{name}.py").write_text("raise SystemExit('hidden')")
    assert simulated(abm.load_scenario("model")) == 4
    options = ["-l", "naive", "--agents", "50", "--periods", "2", "--workers", "1", "--out", "out"]
    environment = os.environ | {"PYTHONPATH": str(Path(abm.__file__).parents[1])}
    command = [sys.executable, "-m", "abm", "sweep", "model.py", *options]
    done = subprocess.run(command, cwd=model.parent, env=environment, capture_output=True)
    assert done.returncode == 0 and b"hidden" not in done.stderr, done.stderr.decode()
    assert shift(abm.load(model.parent / "out").agents) == 4


def test_workers_find_each_sweeps_own_modules(monkeypatch):
    def swept(scenario, **where):
        return shift(abm.sweep(scenario, None, "naive", **SMALL, **where).agents)

    one, two, mine = project("one", 1), project("two", 2), project("mine", 3)
    assert swept(one, workers=1) == 1
    with local_cluster(1) as cluster:
        remote = {"scheduler": cluster.scheduler_address}
        assert [swept(each, **remote) for each in (one, two, abm.load_scenario(one))] == [1, 2, 1]
        monkeypatch.syspath_prepend(mine.parent)  # as in a script; the worker has no such path
        import helper

        helper.SHIFT = 30
        assert [swept(each, **remote) for each in (mine, two)] == [30, 2]
