"""Small runs are shared among copies of the process, which changes nothing but the time."""

import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

import abm
from abm._numerics.forks import prepared_elsewhere, shared_out

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork")

SCENARIO = """
import os, time
from dataclasses import replace
import abm

def scenario():
    parent = os.getpid()

    def process(period):
        if os.getpid() != parent:
            {in_a_copy}
        time.sleep(0.002)
        return os.getpid()

    return replace(abm.load_scenario("classification"), collectors={{"process": process}})
"""


def run(folder, in_a_copy="pass", **options):
    (folder / "shared.py").write_text(SCENARIO.format(in_a_copy=in_a_copy))
    size = {"agents": 100, "periods": 10, "replicates": 12}
    return abm.run(folder / "shared.py", ["iterative", "auto"], **size, **options)


@linux_only
def test_results_are_those_of_one_process(tmp_path):
    alone, shared = (run(tmp_path, threads=threads) for threads in (1, 3))
    assert alone.periods.process.nunique() == 1 < shared.periods.process.nunique()
    for name, differs in (("runs", "seconds"), ("periods", "process"), ("agents", [])):
        ours, theirs = (getattr(each, name).drop(columns=differs) for each in (alone, shared))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


@linux_only
@pytest.mark.parametrize("trouble", ["time.sleep(600)", "os._exit(1)", "raise ValueError"])
def test_a_copy_that_hangs_or_dies_costs_nothing(tmp_path, trouble):
    before = psutil.Process().children()
    results = run(tmp_path, trouble, threads=2, oracle=False)
    assert results.runs.run.tolist() == list(range(24))
    assert set(results.periods.process) == {os.getpid()}
    assert set(psutil.Process().children()) <= set(before)


def test_the_callers_own_objects_see_every_run():
    class Counting(abm.Learner):
        def tell(self, state, batch):
            told.append(batch.period)
            return state

    told = []
    abm.run("pricing", {"mine": Counting()}, agents=50, periods=3, replicates=40, threads=2)
    assert told == [1, 2, 3] * 40


@linux_only
def test_copies_work_from_the_last_job():
    def work(job):
        time.sleep(0.3 if job == 0 else 0)
        return job, os.getpid()

    done = list(shared_out(work, range(5), 2))
    assert sorted(job for job, _ in done) == [0, 1, 2, 3, 4]
    process = dict(done)
    assert process[0] == os.getpid() != process[4] == process[2] != process[3]


@linux_only
@pytest.mark.parametrize(
    ("prepare", "in_a_copy"),
    [(lambda: None, True), (lambda: time.sleep(600), False), (lambda: 1 / 0, False)],
)
def test_prepared_work_is_done_here_unless_the_copy_is_ready(prepare, in_a_copy):
    with prepared_elsewhere(prepare, lambda x: (x + 1, os.getpid())) as work:
        (first, where), second = work(1), work(2)
    assert (first, where != os.getpid(), second) == (2, in_a_copy, (3, os.getpid()))


@linux_only
def test_a_copy_ends_when_the_original_is_killed():
    program = """
import os, time
from abm._numerics.forks import shared_out

def work(job):
    if job == 9999:
        print(os.getpid(), flush=True)
    time.sleep(0.05)

list(shared_out(work, range(10_000), 1))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as original:
        copy = psutil.Process(int(original.stdout.readline()))
        original.kill()
        try:
            original.communicate(timeout=5)  # the output ends when the copy does
        except subprocess.TimeoutExpired:
            copy.kill()
            raise


FRAGILE = """
import time
from dataclasses import replace
import abm

class Fragile(abm.Learner):
    risk: float

    def tell(self, state, batch):
        time.sleep(0.002)
        if batch.problem.seed % 1000 >= 1000 * (1 - self.risk):
            raise abm.RunError("bad luck.")
        return state

def scenario(first=0.0, second=0.0):
    learners = {"first": Fragile(risk=first), "second": Fragile(risk=second)}
    return replace(abm.load_scenario("classification"), learners=learners)
"""


def run_fragile(folder, settings=None, **options):
    (folder / "fragile.py").write_text(FRAGILE)
    size = {"agents": 50, "periods": 3, "replicates": 70, "oracle": False}
    return abm.run(folder / "fragile.py", ["first", "second"], settings=settings, **size, **options)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_first_run_to_fail_is_named_and_all_before_it_are_kept(tmp_path, threads):
    with pytest.raises(abm.RunError, match="'second', replicate 0:"):
        run_fragile(tmp_path, {"first": 0.2, "second": 1.0}, threads=threads, out=tmp_path / "out")
    assert 0 in abm.load(tmp_path / "out").runs.run.tolist()


def test_progress_rises_to_its_total(tmp_path):
    told = []
    run_fragile(tmp_path, threads=2, progress=lambda _, done, total: told.append((done, total)))
    assert told == sorted(set(told))
    assert told[-1] == (420, 420)


def test_an_error_from_progress_stops_the_work(tmp_path):
    errors = [ValueError("enough")]

    def progress(*_):
        if errors:
            raise errors.pop()

    with pytest.raises(ValueError, match="enough"):
        run_fragile(tmp_path, threads=1, progress=progress)


@linux_only
def test_a_copy_does_not_repeat_numpys_global_numbers():
    def work(job):
        time.sleep(0.2 if job == 0 else 0)
        return os.getpid(), np.random.random()  # noqa: NPY002

    processes, numbers = zip(*shared_out(work, range(2), 1), strict=True)
    assert len(set(processes)) == len(set(numbers)) == 2
