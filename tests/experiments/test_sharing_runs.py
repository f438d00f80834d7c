"""Small runs are shared among copies of the process, which changes nothing but the time."""

import os
import sys
import time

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
