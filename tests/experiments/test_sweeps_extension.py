"""A sweep that is extended does no run twice, and equals the larger sweep done at once."""

import itertools
import shutil
from pathlib import Path

import pandas as pd
import pytest
import sweeping
from sweeping import TYPES, assert_same, write_model

import abm
from abm._io import files

RANGES = {"ranges": {"ability": (0.5, 2), "iterative.step": (0.1, 0.2)}, "grid": None}
POINTS = pd.DataFrame({"ability": [1, 2, 2.5], "iterative.step": [0.1, 0.2, 0.1]})


@pytest.fixture(autouse=True)
def model():
    return write_model()


def sweep(**more):
    return sweeping.sweep(**{"oracle": False, "periods": 4, "trace": 5} | more)


def stop_after(runs):
    def stop(label, done, total):
        if done == runs:
            raise KeyboardInterrupt

    return stop


def assert_extends(done, larger, out="out"):
    """`seconds` differs each time that a run is done, so it shows which were kept."""
    counts = []
    extended = sweep(**larger, out=out, progress=lambda label, *count: counts.append(count))
    assert len(counts) == len(extended.runs) - len(done.runs)
    assert set(done.runs.seconds) <= set(extended.runs.seconds)
    shutil.rmtree("at_once", ignore_errors=True)
    assert_same(extended, sweep(**larger, out="at_once"))
    assert not list(Path(out).glob("parts*"))
    return extended


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        ({}, {"replicates": 2}),
        ({"trace": 0}, {"trace": 0, "replicates": 2}),
        ({"trace": "all", "agents": 230}, {"trace": "all", "agents": 230, "replicates": 2}),
        ({"grid": {"ability": [2, 1]}}, {"grid": {"ability": [0.5, 1, 2]}}),
        ({"learners": ["iterative"]}, {"learners": ["naive", "iterative"]}),
        (
            {"grid": None, "points": POINTS[:2].astype({"ability": int})},
            {"grid": None, "points": POINTS[::-1], "replicates": 2},
        ),
        (RANGES | {"samples": 3}, RANGES | {"samples": 5}),
        (RANGES | {"samples": 3, "design": "latin"}, RANGES | {"samples": 6, "design": "latin"}),
    ],
)
def test_a_finished_sweep_is_extended(smaller, larger):
    assert_extends(sweep(**smaller, out="out"), larger)


def test_so_is_one_that_was_interrupted_or_saved_or_extended_before():
    with pytest.raises(KeyboardInterrupt):
        sweep(out="out", progress=stop_after(3))
    abm.load("out").save("copy")
    with pytest.raises(KeyboardInterrupt):
        sweep(out="out", replicates=900, progress=stop_after(1))  # more than was meant
    assert list(abm.load("out").runs.run) == [0, 1, 2, 1800]
    assert_extends(assert_extends(abm.load("out"), {"replicates": 2}), {"replicates": 3})
    assert_extends(abm.load("copy"), {}, "copy")
    sweep().save("saved")
    assert_extends(abm.load("saved"), {"replicates": 2}, "saved")


def test_failed_runs_are_tried_again_and_new_cells_may_name_new_files():
    Path("fail").touch()
    for name in ("a.csv", "b.csv"):
        Path(name).write_text(TYPES)
    grid = {"trouble": ["no", "raises"], "types": ["a.csv"]}
    with pytest.warns(match="2 run"):
        done = sweep(grid=grid, out="out")
    Path("fail").unlink()
    assert_extends(done, {"grid": grid | {"types": ["a.csv", "b.csv"]}})


def test_a_latin_hypercube_keeps_its_points_at_any_size():
    latin = RANGES | {"design": "latin", "learners": "iterative", "out": "out"}
    three, four, seven, again = (sweep(**latin, samples=size).runs for size in (3, 4, 7, 7))
    assert seven[:4].equals(four) and four[:3].equals(three) and again.equals(seven)


class Killed(BaseException):
    pass


def test_a_kill_at_any_write_loses_nothing(monkeypatch):
    small = {"learners": "iterative", "periods": 2}
    first, whole = sweep(**small, out="first"), sweep(**small, replicates=2)
    replace = files._replace
    for survived in itertools.count():
        writes, out = itertools.count(), shutil.copytree("first", f"out{survived}")

        def replace_or_die(draft, path, writes=writes, survived=survived):
            if next(writes) == survived:
                raise Killed
            replace(draft, path)

        with monkeypatch.context() as patch:
            patch.setattr(files, "_replace", replace_or_die)
            try:
                sweep(**small, replicates=2, out=out)
                break
            except Killed:
                left = abm.load(out).runs
        assert set(first.runs.seconds) <= set(left.seconds) and left.run.is_unique
        resumed = sweep(**small, replicates=2, out=out)
        assert set(left.seconds) <= set(resumed.runs.seconds)
        assert_same(resumed, whole)
    assert survived > 10


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"samples": 2}, "points"),
        ({"design": "latin"}, "points"),
        ({"ranges": RANGES["ranges"] | {"ability": (0.5, 3)}}, "points"),
        ({"grid": {"pause": [0.0]}}, "points"),
        ({"samples": 4, "seed": 1}, "seed"),
    ],
)
def test_a_sweep_that_lacks_a_finished_run_is_refused(change, named):
    smaller = RANGES | {"samples": 3, "learners": "iterative", "out": "out"}
    done = sweep(**smaller)
    with pytest.raises(abm.InputError, match=f"changed: {named}\\."):
        sweep(**smaller | change)
    assert_same(abm.load("out"), done)


def test_other_agents_are_noticed_even_if_the_first_cell_is_new(model, monkeypatch):
    model.write_text(model.read_text().replace("+ self.luck", "+ float(os.environ['SHIFT'])"))
    monkeypatch.setenv("SHIFT", "0")
    sweep(grid={"ability": [2]}, out="out")
    monkeypatch.setenv("SHIFT", "1")
    with pytest.raises(abm.InputError, match="changed: the agents"):
        sweep(grid={"ability": [1, 2]}, out="out")
