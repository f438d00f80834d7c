"""A sweep simulates the user's code as it stands in this process, on any worker and on resuming."""

import importlib
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sweeping import assert_same, local_cluster

import abm
from abm.experiments.sweeps.fingerprints import dependencies, fingerprint
from abm.experiments.sweeps.snapshots import Snapshot

HELPER = """
import functools, logging, threading, time
from os import environ
import numpy as np
import abm

NUMBER, IMPORTED, COMPUTED = 0.0, 0.0, 0.0
TABLE, ARRAY, SHARED = {"a": 0.0}, np.zeros(2), {}
LABELS = {"one", "two", "three"}
STARTED = time.time()
LOCK, LOG = threading.Lock(), logging.getLogger("helper")

class Tax:
    rate = 0.0

def patched():
    return 0.0

def default(value=0.0):
    return value

@functools.cache
def cached():
    return len(LABELS) - 3

def shift():
    with LOCK:
        LOG.debug("shifting")
        outside = float(environ.get("ABM_TEST_SHIFT", 0)) + SHARED.get("extra", 0) + cached()
        return NUMBER + TABLE["a"] + ARRAY[1] + Tax.rate + patched() + default() + outside

class Person(abm.Agent):
    x: float

    @classmethod
    def draw(cls, random):
        return cls(random.x.normal())

    def report(self, belief):
        return self.x

    def outcome(self, prediction):
        return self.x + shift()
"""
MODEL = """
from pathlib import Path
import abm, helper
from helper import IMPORTED

class Person(helper.Person):
    def outcome(self, prediction, imported=IMPORTED):
        from helper import shift
        return self.x + shift() + imported + self.more

    more = 0.0

def scenario(year=0):
    Person.more = float(Path(f"{year}.txt").read_text()) if year else 0.0
    return abm.Scenario(abm.Group(Person), abm.Linear([1.0], 0.0), lambda p, y: -((y - p) ** 2))
"""
CHANGES = {
    "NUMBER": lambda helper: setattr(helper, "NUMBER", 1.0),
    "TABLE": lambda helper: helper.TABLE.update(a=2.0),
    "ARRAY": lambda helper: helper.ARRAY.fill(4.0),
    "Tax.rate": lambda helper: setattr(helper.Tax, "rate", 8.0),
    "patched": lambda helper: setattr(helper, "patched", lambda: 16.0),
    "IMPORTED": lambda helper: setattr(helper, "IMPORTED", 32.0),
}


@pytest.fixture(autouse=True)
def helper(monkeypatch):
    Path("helper.py").write_text(HELPER)
    Path("model.py").write_text(MODEL)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    monkeypatch.setattr("abm.scenario.file._imported", {})
    importlib.invalidate_caches()
    yield importlib.import_module("helper")
    del sys.modules["helper"]


def sweep(scenario="model.py", grid=None, **more):
    return abm.sweep(
        scenario, grid, "naive", agents=100, periods=2, **{"workers": 0, "oracle": False} | more
    )


def shifts(results):
    """What was added to the outcomes of each run."""
    agents = results.agents
    return list((agents.outcome - agents.type_x).groupby(agents.run).mean().round(9))


def interrupt(label, done, total):
    if done:
        raise KeyboardInterrupt


def test_a_process_gets_the_changes_made_since_import(helper):
    assert shifts(sweep()) == [0]
    for change in CHANGES.values():
        change(helper)
    here, there = sweep(), sweep(workers=1)
    assert shifts(there) == [63]
    assert_same(here, there)


def test_a_dask_worker_gets_each_sweeps_own_state_or_refuses(helper, tmp_path_factory, monkeypatch):
    home, elsewhere = Path.cwd(), tmp_path_factory.mktemp("worker")
    (elsewhere / "helper.py").write_text(HELPER)
    shared, person = helper.SHARED, helper.Person

    def function(extra=0.0):
        shared["extra"] = extra
        return abm.Scenario(abm.Group(person), abm.Linear([1.0], 0.0), lambda p, y: -((y - p) ** 2))

    monkeypatch.chdir(elsewhere)
    with local_cluster(1) as cluster:
        monkeypatch.chdir(home)
        remote = {"scheduler": cluster.scheduler_address, "workers": None}
        cluster.get_client().run(lambda: sys.path.insert(0, str(elsewhere)))
        for change in CHANGES.values():
            change(helper)
        assert shifts(sweep(**remote)) == [63]
        helper.NUMBER = 0.0
        assert shifts(sweep(abm.load_scenario("model.py"), **remote)) == [62]
        assert shifts(sweep(function, {"extra": [100, 200]}, **remote)) == [130, 230]

        Path("1.txt").write_text("1")
        (elsewhere / "1.txt").write_text("2")
        with pytest.raises(abm.RunError, match=r"another '1\.txt'"):
            sweep(grid={"year": [0, 1]}, **remote)

        monkeypatch.setenv("ABM_TEST_SHIFT", "5")
        with pytest.raises(abm.InputError, match="agents differ"):
            sweep(**remote, out="out")
        assert list(Path("out/parts").iterdir()) == []

        helper.default.__defaults__ = (1.0,)
        with pytest.raises(abm.InputError, match=r"another helper\.default "):
            sweep(**remote)


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_since_import_is_never_mixed_in(name, helper):
    with pytest.raises(KeyboardInterrupt):
        sweep(replicates=2, out="out", progress=interrupt)
    CHANGES[name](helper)
    with pytest.raises(abm.InputError, match=rf"changed: helper\.{name}\b"):
        sweep(replicates=2, out="out")


@pytest.mark.parametrize("replicates", [1, 2], ids=["complete", "interrupted"])
def test_a_change_of_unknown_cause_is_never_mixed_in(replicates, monkeypatch):
    more = {"replicates": replicates, "out": "out"}
    if replicates == 1:
        sweep(**more)
    else:
        with pytest.raises(KeyboardInterrupt):
            sweep(**more, progress=interrupt)
    with monkeypatch.context() as patch, pytest.raises(abm.InputError, match="changed: the agents"):
        patch.setenv("ABM_TEST_SHIFT", "5")
        sweep(**more)
    assert shifts(sweep(**more)) == [0] * replicates


def test_a_file_whose_name_is_computed_is_never_mixed_in_but_a_broken_one_can_be_mended():
    for year, text in {1: "1", 2: "broken", 3: "3"}.items():
        Path(f"{year}.txt").write_text(text)
    more = {"grid": {"year": [1, 2, 3]}, "out": "out"}
    with pytest.warns(match="1 run.* failed"):
        sweep(**more)
    Path("2.txt").write_text("2")
    assert shifts(sweep(**more)) == [1, 2, 3]
    Path("3.txt").write_text("30")
    with pytest.raises(abm.InputError, match=r"changed: data file 3\.txt"):
        sweep(**more)


def test_a_scenario_file_reads_its_data_afresh_for_each_run():
    Path("model.py").write_text(MODEL + "helper.NUMBER = float(Path('number.csv').read_text())")
    for number in (1, 2):
        Path("number.csv").write_text(str(number))
        assert shifts(abm.run("model.py", "naive", agents=100, periods=2)) == [number]


def test_a_script_resumes_in_a_new_process_only_as_it_was():
    script = """
import sys
SHIFT, NAMES = 0.0, {"a", "b", "c"}
class Mine(Person):
    def outcome(self, prediction):
        return self.x + helper.shift() + SHIFT + len(NAMES)
def mine():
    return abm.Scenario(abm.Group(Mine), abm.Linear([1.0], 0.0), lambda p, y: -((y - p) ** 2))
for SHIFT in map(float, sys.argv[1:]):
    print(abm.sweep(mine, None, "naive", agents=100, periods=2, workers=0, out="out").runs.shape[0])
"""
    Path("script.py").write_text(MODEL + script)

    def run(hashes, *values):
        command = [sys.executable, "script.py", *values]
        env = os.environ | {"PYTHONHASHSEED": hashes}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    assert run("1", "0").stdout == "1\n"
    again = run("2", "0", "1")
    assert again.stdout == "1\n" and "changed: scenario" in again.stderr


def test_only_what_the_code_may_read_counts(helper):
    def names(code):
        return {str(variable) for variable in dependencies(compile(code, "", "exec"))}

    assert names("import helper; helper.Tax") == {"helper.Tax", "helper.Tax.rate"}
    assert "helper.COMPUTED" in names("import helper; getattr(helper, name)")
    assert names("import numpy; numpy.pi") == set()


def test_a_change_that_cannot_be_sent_is_refused(helper):
    helper.TABLE.update(a=1.0, lock=threading.Lock())
    snapshot = Snapshot(helper.shift)
    helper.TABLE = {"a": 0.0}
    with pytest.raises(abm.InputError, match=r"another helper\.TABLE "):
        snapshot.restore()


def test_a_path_beside_a_module_stays_the_workers_own(helper):
    helper.TABLE = Path(helper.__file__).with_name("table.csv")
    snapshot = Snapshot(helper.shift)
    helper.__file__ = str(Path("other/helper.py").absolute())
    helper.TABLE = moved = Path(helper.__file__).with_name("table.csv")
    snapshot.restore()
    assert moved == helper.TABLE


def test_a_distribution_counts_by_its_parameters_alone():
    before = fingerprint(stats.norm(0, 1))
    stats.norm.rvs()  # moves the global generator, which another process has seeded otherwise
    assert fingerprint(stats.norm(0, 1)) == before != fingerprint(stats.norm(0, 2))


def test_fingerprints_tell_values_apart_and_survive_copying():
    circle = []
    circle.append(circle)
    values = [0, 0.0, False, "0", b"0", [0], (0,), {0}, {0: 0}, [[0], 0], [[0, 0]], circle]
    values += [np.zeros(2), np.zeros((2, 1)), np.zeros(2, int), np.float64(0), np.float64(1)]
    values += [pd.DataFrame({"a": [1.0], "b": [text]}) for text in "xy"]
    values += [np.random.default_rng(seed) for seed in (0, 1)]
    values += [np.exp, np.log, Path("a"), Path("b"), abm.Iterative(step=0.1), abm.Iterative()]
    marks = list(map(fingerprint, values))
    assert len(set(marks)) == len(values)
    assert marks == [fingerprint(pickle.loads(pickle.dumps(value))) for value in values]
