"""Grids, and what a sweep refuses."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sweeping import GRID, SMALL, assert_same, sweep, write_model

import abm
from abm.cli import options
from abm.experiments.runner import COLUMNS
from abm.experiments.sweeps.dispatch import RunQueues
from abm.oracle import oracle


@pytest.fixture(autouse=True)
def model():
    return write_model()


def test_a_cell_is_the_single_run_with_its_settings():
    grid = {"iterative.step": [0.1, 0.3], "ability": [0.5, 1.5], "agents": [150, 300]}
    results = sweep(grid | {"periods": [5]}, agents=None, periods=None, replicates=2, seed=4)
    assert len(results.runs) == 32 and set(results.runs) == COLUMNS | set(grid)
    assert results.manifest["grid"] == grid | {"periods": [5]}
    assert results.summary().index.names == [*grid, "periods", "learner"]
    alone = abm.run(
        "model.py",
        ["naive", "iterative"],
        settings={"iterative.step": 0.3, "ability": 0.5},
        **{"agents": 300, "periods": 5, "replicates": 2, "seed": 4, "trace": 100},
    )
    cell = results.runs.query("`iterative.step` == 0.3 and ability == 0.5 and agents == 300")
    for name in ("params", "regret", "deployed_regret", "settings", "replicate"):
        assert list(cell[name]) == list(alone.runs[name])
    for name in ("periods", "agents"):
        ours = results.read(name, run=cell["run"]).to_pandas().drop(columns="run")
        pd.testing.assert_frame_equal(ours, getattr(alone, name).drop(columns="run"))


def test_learners_face_the_same_people_and_replicates_do_not():
    agents = sweep({}, replicates=2).agents.query("period == 1")
    clicks = {key: list(rows.type_clicks) for key, rows in agents.groupby(["replicate", "learner"])}
    assert clicks[0, "naive"] == clicks[0, "iterative"] != clicks[1, "naive"]


def test_cells_that_differ_only_for_learners_share_an_oracle(monkeypatch):
    solved, solve = [], oracle.best_policy
    monkeypatch.setattr(oracle, "best_policy", lambda *a: solved.append(1) or solve(*a))
    sweep({"iterative.step": [0.1, 0.2, 0.3]} | GRID, replicates=2)
    assert len(solved) == 2


def test_the_tables_open_without_us():
    results = sweep(out="out")
    joined = duckdb.sql(
        "select avg(p.regret) from 'out/runs.parquet' r join 'out/periods.parquet' p using (run)"
        " where ability = 1.5 and r.learner = 'iterative'"
    )
    assert joined.fetchall()[0][0] == pytest.approx(results.summary().regret[1.5, "iterative"])
    assert len(pd.read_parquet("out/agents.parquet")) == 4 * 3 * 100
    assert not Path("out/parts").exists()
    assert_same(abm.load("out"), sweep())


def test_cells_may_differ_in_their_columns():
    for features in (2, 3):
        columns = [f"{name}_{j + 1}" for name in ("skill", "cost") for j in range(features)]
        values = np.random.default_rng(0).uniform(1, 2, (8, 2 * features + 1))
        values[:, -1] = values[:, :features].sum(axis=1)
        pd.DataFrame(values, columns=[*columns, "merit"]).to_csv(f"{features}.csv", index=False)
    results = sweep({"types": ["2.csv", "3.csv"]}, "naive", "admissions", out="out")
    assert list(results.runs.params.map(len)) == [2, 3]
    assert list(results.agents.groupby("run").true_x_3.count()) == [0, 300]


@pytest.mark.parametrize("name", ["iterative", "mine"])
def test_settings_reach_a_learner_that_is_an_object(name):
    swept = sweep({f"{name}.step": [0.05, 0.3]}, {name: abm.Iterative()})
    given = {"settings": {f"{name}.step": 0.3}, **SMALL}
    alone = abm.run("model.py", {name: abm.Iterative()}, **given)
    expected = abm.run("model.py", {name: abm.Iterative(step=0.3)}, **SMALL).runs.params[0]
    assert swept.runs.params[0] != swept.runs.params[1] == alone.runs.params[0] == expected


def test_grid_values_of_any_kind_become_one_column():
    def scenario(objective=None):
        return abm.load_scenario("classification")

    values = [None, [1, 2], "text", object(), object()]
    results = sweep({"objective": values}, "naive", scenario, out="out")
    labels = ["None", "[1, 2]", "text", "<object> 4", "<object> 5"]
    assert list(results.runs.setting_objective) == labels
    assert results.manifest["grid"] == {"setting_objective": labels}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--grid abilty=1,2", "Did you mean 'ability'?"),
        ("--grid ability=1,,2", "KEY=V1,V2"),
        ("--grid ability=1,1.0", "twice"),
        ("--grid ability=1,2 --set ability=3", "both fixed and in the grid"),
        ("--grid agents=100,200 --agents 50", "both fixed and in the grid"),
        ("--grid periods=0,5", "periods must be"),
        ("--grid ability=1,2 -l nave", "Did you mean 'naive'?"),
        ("--grid ability=1,2 --replicates 9000000", "at most 1,000,000 runs"),
        ("--seed 9223372036854775808", "below 2**63"),
        ("--workers -1", "workers must be"),
        ("--workers 2 --scheduler inproc://unused", "not both"),
        ("--trace some", "unless it is 'all'"),
        ("--trace all --agents 1000000 --periods 9000 --replicates 9000", "GB is free"),
    ],
)
def test_a_mistake_is_refused_before_any_work(arguments, message, cli):
    printed = cli("sweep", "model.py", *arguments.split())
    assert (printed.code, printed.out) == (1, "") and message in printed.err
    assert not Path("outputs").exists()


def test_commas_within_a_value_stay_there():
    assert options.grid(["a=[1,2],(3,4),'x,y',none,b.csv"]) == {
        "a": [[1, 2], (3, 4), "x,y", None, "b.csv"]
    }


@given(st.integers(1, 60), st.lists(st.integers(0, 4), min_size=60, max_size=60))
def test_every_run_is_handed_out_once_whichever_lanes_ask(count, slots):
    queues = RunQueues(range(count))
    assert sorted(queues.take(slot) for slot in slots[:count]) == list(range(count))
    assert queues.take(0) is None
