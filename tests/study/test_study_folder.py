"""A study's folder loses nothing: to an undo, a kill, a full disk or a second command."""

import json
import math
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from studying import ROSTER, answers, begin, contents, edit

import abm
from abm import InputError, Study
from abm.study import store
from abm.tables import write_csv


def test_a_users_file_is_never_overwritten():
    Path("mine.csv").write_text("mine")
    study = begin()
    with pytest.raises(InputError, match="left as it is"):
        study.assign(ROSTER, "mine.csv")
    assert Path("mine.csv").read_text() == "mine" and study.history.waiting is None
    with pytest.raises(InputError, match="a study already"):
        begin()


def test_undo_keeps_every_file_and_the_wave_can_be_applied_again():
    study = begin()
    first = study.update(answers(study, 1))
    results = answers(study, 2)
    second, before = study.update(results), contents()
    assert study.undo().wave == 2 and study.rule.tolist() == first.next_rule
    after = contents()
    assert [path.name for path in before if after[path] != before[path]] == ["state.json"]
    assert study.update(results).next_rule == second.next_rule
    study.assign(ROSTER)
    assert [study.undo().wave for _ in range(4)] == [3, 2, 1, 1]
    assert study.rule.tolist() == [0, 1]
    with pytest.raises(InputError, match="nothing to undo"):
        study.undo()


KILLED = """
import os, sys, abm
study, left, rename = abm.Study("s"), int(sys.argv[1]), os.replace
def replace(*paths):
    global left
    left -= 1
    return rename(*paths) if left else os._exit(9)
os.replace = replace
study.update("r.csv")
"""


def test_a_kill_just_before_the_last_write_leaves_the_old_state():
    study, twin = begin(), begin("twin")
    write_csv(answers(study), "r.csv")
    assert subprocess.run([sys.executable, "-c", KILLED, "3"]).returncode == 9
    assert Path("s/wave-1/results.parquet").exists() and study.status().empty
    assert study.update("r.csv").next_rule == twin.update(answers(twin)).next_rule


@pytest.mark.parametrize("writes", range(7))
def test_a_failure_at_any_write_leaves_the_old_state(writes, monkeypatch):
    study, twin = begin(), begin("twin")
    results, left, rename = answers(twin), iter(range(writes)), Path.replace

    def replace(draft, target):
        if next(left, None) is None:
            raise OSError("The disk is full.")
        return rename(draft, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(Path, "replace", replace)
        study.assign(ROSTER)
        study.update(results)
    assert study.status().empty
    study.assign(ROSTER)
    assert study.update(results).next_rule == twin.update(results).next_rule


def test_an_interrupted_init_can_be_repeated_but_a_history_is_never_replaced():
    begin()
    Path("s/study.toml").unlink()
    begin().assign(ROSTER)
    Path("s/study.toml").unlink()
    with pytest.raises(InputError, match="left as it is"):
        begin()


def test_two_updates_at_once_cannot_both_apply(monkeypatch):
    study = begin()
    results, refusals, tell = answers(study), [], abm.Iterative.tell

    def second():
        with pytest.raises(InputError, match="Another command") as refusal:
            Study("s").update(results)
        refusals.append(refusal)

    def meanwhile(*arguments):
        thread = threading.Thread(target=second)
        thread.start()
        thread.join()
        return tell(*arguments)

    monkeypatch.setattr(abm.Iterative, "tell", meanwhile)
    study.update(results)
    assert len(refusals) == len(study.status()) == 1


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("study.toml", "format = 2", "format = 3", "format is 3"),
        ("study.toml", "seed = 0", "sead = 0", "Did you mean 'seed'"),
        ("study.toml", "seed = 0", "seed = ", "study.toml: Invalid value"),
        ("study.toml", "start = [0, 1]", 'start = [0, "a"]', "start must hold numbers"),
        ("state.json", '"format": 2', '"format": 3', "format is 3"),
        ("state.json", '"waves"', '"wives"', "damaged"),
        ("state.json", "}", "", "cannot be read"),
    ],
)
def test_a_spoilt_folder(name, old, new, message):
    begin()
    edit(old, new, f"s/{name}")
    with pytest.raises(InputError, match=message):
        Study("s").assign(ROSTER)


@given(arrays(st.sampled_from(["f8", "f4", "i1", "i8", "?"]), array_shapes(min_dims=0, min_side=0)))
def test_state_survives_as_strict_json(array):
    state = {"a": [array.T, (1, math.inf, None)], "$array": {2: "two"}}
    text = json.dumps(store.encode(state), allow_nan=False)
    back = json.loads(text, object_hook=store.decode)
    np.testing.assert_array_equal(back["a"][0], array.T, strict=True)
    assert (back["a"][1], back["$array"]) == ((1, math.inf, None), {2: "two"})
