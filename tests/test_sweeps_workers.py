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
from sweeping import SMALL, TYPES, assert_same, write_model

import abm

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
    monkeypatch.setattr("abm.sweeps.dispatch.ATTEMPTS", 1)
    with pytest.warns(match="worker died"):
        grid = {"trouble": ["none", "dies", "none again"]}
        results = abm.sweep("model.py", grid, "naive", **SMALL, workers=1)
    assert list(results.runs.run) == [0, 2] and list(results.failures.trouble) == ["dies"]


def test_dask_workers_need_none_of_the_users_files(model, tmp_path_factory, monkeypatch):
    distributed = pytest.importorskip("distributed")
    Path("types.csv").write_text(TYPES)
    grid = {"trouble": ["", "dies once"]}
    home, elsewhere = Path.cwd(), tmp_path_factory.mktemp("workers")
    more = {"settings": {"types": "types.csv"}, "replicates": 2}
    Path("died").touch()
    serial = sweep(grid, workers=0, **more)

    submit = abm.sweeps.pools.Cluster.submit

    def without_files(*arguments):
        model.unlink(missing_ok=True)
        Path("types.csv").unlink(missing_ok=True)
        return submit(*arguments)

    monkeypatch.setattr(abm.sweeps.pools.Cluster, "submit", without_files)
    monkeypatch.chdir(elsewhere)
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        monkeypatch.chdir(home)
        on_cluster = sweep(grid, scheduler=cluster.scheduler_address, out="out", **more)
    assert (elsewhere / "died").exists() and not model.exists()
    assert_same(on_cluster, serial)


def test_a_sweep_survives_ctrl_c_and_kills_at_random_moments():
    """ABM_TEST_KILLS=10 makes it longer. The last kill falls while the tables are written."""
    replicates, chance = 12 * (KILLS + 1), random.Random(0)
    command = [sys.executable, "-m", "abm", "sweep", "model.py", "--grid", "ability=0.5,1.5"]
    command += ["-l", "naive", "-l", "iterative", "--agents", "200", "--periods", "6", "--json"]
    command += ["--replicates", str(replicates), "--set", "pause=0.002", "--out", "out"]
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

    more = {"replicates": replicates, "settings": {"pause": 0.002}, "workers": 0}
    grid = {"ability": [0.5, 1.5]}
    assert_same(sweep(grid, out="out", **more), sweep(grid, **more))
    assert list(Path("out").glob(".*.tmp")) == []


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
