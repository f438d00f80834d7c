"""Results: their summaries, and their folder."""

import errno
import json
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sweeping import SMALL, assert_same, write_model

import abm
from abm.results import metrics, parquet
from abm.results.manifest import COPY, FORMAT


def test_a_comparison_is_a_paired_t_interval():
    rng = np.random.default_rng(0)
    luck = rng.normal(0, 100, (2, 1, 8))
    regret = luck + rng.normal(size=(2, 2, 8))
    index = pd.MultiIndex.from_product(
        [[0.1, 0.2], ["a", "b"], range(8)], names=["cell", "learner", "replicate"]
    )
    runs = pd.DataFrame({"regret": regret.ravel(), "seed": 0}, index).reset_index()
    lost = runs.drop(index=[18]).sample(frac=1, random_state=1)  # a's third run in the second cell
    found = metrics.compare(lost, ["cell"], against="a", level=0.9)
    for cell, pairs in ((0.1, regret[0]), (0.2, np.delete(regret[1], 2, axis=1))):
        expected = stats.ttest_rel(pairs[1], pairs[0]).confidence_interval(0.9)
        row = found.loc[cell, "b"]
        assert (row.low, row.high, row.pairs) == pytest.approx((*expected, pairs.shape[1]))


def test_results_come_back_as_they_were_saved():
    results = abm.run(write_model(), ["naive", "iterative"], **SMALL, replicates=np.int64(2))
    results.save("one")
    abm.load("one").save("two")
    assert_same(abm.load("two"), results)
    assert_same(pickle.loads(pickle.dumps(results)), results)
    assert Path("two/scenario.py").read_text() == Path("model.py").read_text()
    Path("two/manifest.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(abm.InputError, match="upgrade"):
        abm.load("two")


@pytest.mark.parametrize("trouble", [KeyboardInterrupt, abm.RunError])
def test_a_late_failure_keeps_the_finished_runs(trouble):
    class Fails(abm.Learner):
        def tell(self, state, batch):
            raise trouble

    with pytest.raises(trouble) as caught:
        abm.run("classification", {"naive": abm.Naive(), "fails": Fails()}, **SMALL, out="out")
    assert list(abm.load("out").runs.learner) == ["naive"]
    assert "1 run(s) that finished are in out" in caught.value.__notes__[0]


def fill_disk(monkeypatch, name):
    """The file `name` cannot be completed."""
    rename = Path.replace

    def full(draft, path):
        if path.name == name:
            raise OSError(errno.ENOSPC, "in a library's own words")
        return rename(draft, path)

    monkeypatch.setattr(Path, "replace", full)


@pytest.mark.parametrize("name", ["runs.parquet", "manifest.json", COPY])
def test_a_full_disk_loses_no_run(name, monkeypatch):
    with monkeypatch.context() as patch, pytest.warns(match=f"not saved. No space left.*{name}"):
        fill_disk(patch, name)
        results = abm.run(write_model(), "naive", **SMALL, out="out")
    assert results.folder is None and not Path("out").exists()
    results.save("out")
    assert_same(abm.load("out"), abm.run("model.py", "naive", **SMALL))


@pytest.mark.parametrize(
    ("name", "message"),
    [("agents.parquet", "were not saved"), ("convergence.png", "are in out, but without")],
)
def test_a_command_prints_what_it_cannot_save(name, message, cli, monkeypatch):
    fill_disk(monkeypatch, name)
    command = ("run", write_model(), "-l", "naive", "--periods", 3, "--out", "out", "--json")
    printed = cli(*command)
    assert printed.code == 1 and json.loads(printed.out)[0]["regret"] > 0
    assert printed.err.count("Error") == 1 and message in printed.err
    assert printed.err.endswith(f"No space left on device: out/{name}.\n")


def test_a_folder_that_is_taken_meanwhile_is_left_alone():
    def meddle(*_):
        Path("out/manifest.json").write_text("theirs")

    with pytest.warns(match="not saved.*never overwritten"):
        assert len(abm.run(write_model(), "naive", **SMALL, out="out", progress=meddle).runs) == 1
    assert [path.read_text() for path in Path("out").iterdir()] == ["theirs"]


def test_a_failure_on_a_full_disk_shows_its_own_cause_and_the_finished_runs(monkeypatch):
    class Fails(abm.Learner):
        def tell(self, state, batch):
            raise ZeroDivisionError

    fill_disk(monkeypatch, "runs.parquet")
    with pytest.raises(ZeroDivisionError, match=r"(?s)not saved.*1 of 2 runs.*naive"):
        abm.run(write_model(), {"naive": abm.Naive(), "fails": Fails()}, **SMALL, out="out")


def test_names_stay_text_in_a_notebook():
    page = abm.run("classification", {"<b>mine</b>": abm.Naive()}, **SMALL)._repr_html_()
    assert "&lt;b&gt;mine" in page and "<b>mine" not in page


def test_without_the_oracle_learners_are_compared_on_what_happened(cli):
    sizes = "--agents", 300, "--periods", 4, "--replicates", 2
    printed = cli("run", "improvement", *sizes, "--no-oracle")
    best = printed.out.splitlines()[3].split()[0]
    assert f"realised objective, less that of {best}" in printed.out and "who pays" in printed.out
    assert "switched off" in cli("run", "improvement", "-l", "oracle", "--no-oracle").err


def test_a_cutoff_that_never_settles_is_reported(cli):
    command = ("run", "admissions", "-l", "naive", "--agents", 3000, "--periods", 40)
    command += ("--set", "gamers=0.9", "--no-oracle", "--json", "--set")
    calm, wild = cli(*command, "noise=8"), cli(*command, "noise=1")
    assert calm.json()[0]["unsettled"] == "" and "Warning" not in calm.err
    assert "did not settle" in wild.json()[0]["unsettled"] and "did not settle" in wild.err


def test_what_no_column_can_hold_is_stored_as_text():
    scenario = replace(abm.load_scenario("classification"), collectors={"odd": lambda _: int})
    assert set(abm.run(scenario, "naive", **SMALL, out="out").periods.odd) == {"<class 'int'>"}


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from([1, 2.5]), min_size=1)))
def test_pieces_with_any_columns_make_one_file(monkeypatch, rows):
    monkeypatch.setattr(parquet, "GROUP_PIECES", 2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.parquet")
        parquet.write_parquet(path, (pa.Table.from_pylist([row]) for row in rows))
        pd.testing.assert_frame_equal(
            pd.read_parquet(path), pd.DataFrame(rows), check_column_type=False
        )
        assert list(Path(folder).iterdir()) == [path]
