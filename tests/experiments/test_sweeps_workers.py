"""Sweeps on real processes and a real dask cluster, some of which are killed."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from sweeping import SMALL, TYPES, assert_same, local_cluster, write_model

import abm
from abm.experiments.sweeps.cluster import Cluster
from abm.experiments.sweeps.dispatch import outcomes
from abm.experiments.sweeps.pools import InProcess, Lost

KILLS = int(os.environ.get("ABM_TEST_KILLS", "2"))


@pytest.fixture(autouse=True)
def model():
    return write_model()


def sweep(grid, **more):
    return abm.sweep("model.py", grid, ["naive", "iterative"], **SMALL, **more)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_two_processes_give_the_serial_tables_though_one_dies():
    grid = {"ability": [0.5, 1.5], "trouble": ["", "dies once"]}
    parallel = sweep(grid, replicates=2, workers=2, out="out")
    assert Path("died").exists() and parallel.failures.empty
    assert_same(parallel, sweep(grid, replicates=2, workers=0))


def test_a_run_that_always_kills_its_worker_fails_alone(monkeypatch):
    monkeypatch.setattr("abm.experiments.sweeps.dispatch.ATTEMPTS", 1)
    with pytest.warns(match="worker died"):
        grid = {"trouble": ["none", "dies", "none again"]}
        results = abm.sweep("model.py", grid, "naive", **SMALL, workers=1)
    assert list(results.runs.run) == [0, 2] and list(results.failures.trouble) == ["dies"]


def test_dask_workers_need_none_of_the_users_files(model, tmp_path_factory, monkeypatch):
    Path("types.csv").write_text(TYPES)
    grid = {"trouble": ["", "dies once"]}
    home, elsewhere = Path.cwd(), tmp_path_factory.mktemp("workers")
    more = {"settings": {"types": "types.csv"}, "replicates": 2}
    Path("died").touch()
    serial = sweep(grid, workers=0, **more)

    submit = Cluster.submit

    def without_files(*arguments):
        model.unlink(missing_ok=True)
        Path("types.csv").unlink(missing_ok=True)
        return submit(*arguments)

    monkeypatch.setattr(Cluster, "submit", without_files)
    monkeypatch.chdir(elsewhere)
    with local_cluster(2) as cluster:
        monkeypatch.chdir(home)
        on_cluster = sweep(grid, scheduler=cluster.scheduler_address, out="out", **more)
    assert (elsewhere / "died").exists() and not model.exists()
    assert_same(on_cluster, serial)


def test_a_run_kills_three_dask_workers_and_a_sweep_without_any_ends(monkeypatch, caplog):
    def naive(grid, **more):
        return abm.sweep("model.py", grid, "naive", **SMALL, oracle=False, **more)

    with local_cluster(1) as cluster:
        address = cluster.scheduler_address
        with pytest.warns(match="1 run.* failed.*died 3 times"):
            results = naive({"trouble": ["none", "dies", "none again"]}, scheduler=address)
        assert list(results.runs.run) == [0, 2] and Path("died").read_text() == "+++"

        def remove_workers(label, done, total):
            if done:
                cluster.scale(0)

        monkeypatch.setattr("abm.experiments.sweeps.cluster.WARN_AFTER", 0.1)
        monkeypatch.setattr("abm.experiments.sweeps.cluster.GIVE_UP_AFTER", 2.5)
        grid = {"pause": [0, 600]}
        with pytest.warns(match="1 run.* failed.*no worker left"):
            results = naive(grid, scheduler=address, progress=remove_workers, out="out")
    assert list(abm.load("out").runs.pause) == [0] and list(results.failures.pause) == [600]
    assert f"{address} has no worker" in caplog.text


def test_a_worker_that_is_shut_down_costs_its_run_nothing():
    class Flaky(InProcess):
        losses = iter([Lost.LEFT] * 5 + [Lost.DIED] * 2)

        def __init__(self):
            self._worker = lambda run: "done"

        def result(self, future):
            return next(self.losses, future.result())

    assert list(outcomes(Flaky(), [0])) == [(0, "done")]


def test_a_worker_ends_with_its_parent_though_getppid_never_changes():
    """As on Windows. The parent is killed and not reaped."""
    code = (
        "import os, sys, time; from abm._io.processes import _start\n"
        "parent = int(sys.argv[1]); os.getppid = lambda: parent\n"
        "_start(b'', parent, '.', list(sys.path))\n"
        "print('begun', flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        command = [sys.executable, "-c", code, str(parent.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
            assert worker.stderr.readline() == "begun\n" and worker.poll() is None
            parent.kill()
            assert worker.wait(30) == 1


def test_a_sweep_survives_ctrl_c_and_kills_at_random_moments():
    """ABM_TEST_KILLS=10 makes it longer. The last kill falls while the tables are written."""
    replicates, chance = 12 * (KILLS + 1), random.Random(0)
    command = [sys.executable, "-m", "abm", "sweep", "model.py", "--grid", "ability=0.5,1.5"]
    command += ["-l", "naive", "-l", "iterative", "--agents", "200", "--periods", "6", "--json"]
    command += ["--replicates", str(replicates), "--set", "pause=0.002", "--out", "out"]
    command += ["--no-oracle"]
    command += ["--workers", "2" if KILLS > 2 else "1"]

    def parts():
        return {part.name: part.stat().st_mtime_ns for part in Path("out/parts").glob("*.zip")}

    for attempt in range(KILLS + 1):
        before = parts()
        goal = len(before) + chance.randint(1, 20)
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
            # The child of a background job would ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            wait_until(lambda before=before: len(parts()) > len(before))
            children = psutil.Process(process.pid).children()
            if attempt == KILLS:
                wait_until(Path("out/runs.parquet").exists)
            else:
                wait_until(lambda goal=goal: len(parts()) >= goal)
                time.sleep(chance.uniform(0, 0.05))
            if attempt == 0:
                os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            else:
                process.kill()
            out, err = process.communicate(timeout=60)  # ends once no worker holds the pipes
        assert out == "" and "Traceback" not in err
        assert process.returncode == (-signal.SIGKILL if attempt else 130)
        assert attempt or "the same command does the rest" in err
        wait_until(lambda children=children: not any(map(alive, children)))
        assert attempt == KILLS or before.items() < parts().items()  # none was done again

    more = {"replicates": replicates, "settings": {"pause": 0.002}, "workers": 0, "oracle": False}
    grid = {"ability": [0.5, 1.5]}
    assert_same(sweep(grid, out="out", **more), sweep(grid, **more))
    assert list(Path("out").glob(".*.tmp")) == []


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
