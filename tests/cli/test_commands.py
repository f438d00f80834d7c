"""`abm list`, `new`, `run` and `solve`, as a user meets them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import abm
from abm.scenario.loading import BUNDLED

SMALL = ("--agents", 300, "--periods", 4)


def test_table_2():
    means = abm.run("pricing", ["naive", "retrain", "iterative"], replicates=5).summary()
    assert means.regret["iterative"] == pytest.approx(0.25, abs=0.05)
    assert means.regret["retrain"] == pytest.approx(24.5, abs=0.5)
    assert means.regret["naive"] == pytest.approx(48.4, abs=0.6)
    assert means.deployed_regret["iterative"] == pytest.approx(6.8, abs=0.15)


def test_a_run_prints_json_and_fills_a_new_folder(cli):
    arguments = ("run", "pricing", "--learner", "iterative", *SMALL, "--set", "max_ability=2")
    (first,), (second,) = (cli(*arguments, "--seed", 3, "--json").json() for _ in range(2))
    assert first["params"] == second["params"] and len(first["params"]) == 2
    assert (first["learner"], first["seed"], first["replicate"]) == ("iterative", 3, 0)
    assert first["settings"] == {"max_ability": 2}
    assert first["deployed_regret"] > first["regret"] > 0 < first["seconds"]
    one, _ = sorted(Path("outputs").iterdir())
    manifest = json.loads((one / "manifest.json").read_text())
    assert (manifest["format"], manifest["seed"]) == (2, 3) and "mesa" in manifest["versions"]
    assert pd.read_parquet(one / "periods.parquet").regret.mean() == pytest.approx(first["regret"])
    assert (one / "convergence.png").read_bytes().startswith(b"\x89PNG")


def test_results_are_never_overwritten(cli):
    Path("kept").mkdir()
    Path("kept/notes.txt").write_text("mine")
    assert cli("run", "pricing", *SMALL, "--out", "kept").code == 1
    assert [path.name for path in Path("kept").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("name", sorted(path.stem for path in BUNDLED.glob("*.py")))
def test_every_bundled_scenario_is_short_and_runs(name, cli):
    assert len((BUNDLED / f"{name}.py").read_text().splitlines()) <= 56
    assert name in cli("list").out
    runs = cli("run", name, *SMALL, "--json").json()
    assert len(runs) >= 3 and all(np.isfinite(run["params"]).all() for run in runs)


def test_a_new_scenario_works_and_is_not_overwritten(cli):
    assert cli("new", "hiring").code == 0
    assert "max_cost=2.0" in cli("list").out
    best = cli("solve", "hiring", "--json").json()
    (run,) = cli("run", "scenarios/hiring.py", "--learner", "iterative", "--json").json()
    assert run["objective"] == pytest.approx(best["objective"], abs=0.02)
    assert "exists already" in cli("new", "hiring").err


def test_a_users_own_learner_and_prints_leave_json_clean(cli):
    text = (BUNDLED / "classification.py").read_text()
    learner = """
class Halve(abm.Learner):
    factor: float = 0.5

    def tell(self, state, batch):
        print("told")
        return {"params": state["params"] * self.factor}
"""
    Path("mine.py").write_text(text.replace("learners={", 'learners={"halve": Halve(),') + learner)
    printed = cli("run", "mine.py", "-l", "halve", *SMALL, "--set", "halve.factor=0.1", "--json")
    assert printed.json()[0]["params"] == pytest.approx([0, 1e-4])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run pricng", "Did you mean 'pricing'?"),
        ("run missing.py", "no scenario file"),
        ("run pricing --learner iterativ", "Did you mean 'iterative'?"),
        ("run pricing --learner equilibrium", "needs a capacity"),
        ("run pricing --set max_abilty=2", "Did you mean 'max_ability'?"),
        ("run pricing --set iterative.stp=2", "Did you mean 'step'?"),
        ("run pricing --set iterative.schedule=lg", "Did you mean 'log'?"),
        ("run pricing --set iterative.step=1,2,3", "one for each of"),
        ("run pricing --set max_ability=lots", "must be a number"),
        ("run pricing --set max_ability=none", "must be a number"),
        ("run pricing --set max_ability=1,5", "must be a number"),
        ("run pricing --set max_ability=-1", "low <= high"),
        ("run pricing --set max_ability", "KEY=VALUE"),
        ("run pricing --agents 0", "agents must be"),
        ("run pricing --agents 2", "too few"),
        ("run pricing --agents 1000000000000", "of memory"),
        ("run pricing --periods 0", "periods must be"),
        ("run pricing --replicates 0", "replicates must be"),
        ("run pricing --threads 0", "threads must be"),
        ("run admissions --set seats=1.5", "between 0 and 1"),
        ("run admissions --set gamers=2", "from 0 to 1"),
        ("run admissions --set noise=-1", "noise must be"),
        ("run admissions --set types=absent.csv", "absent.csv"),
        ("solve pricing --at 1", "for each of intercept, searches"),
        ("solve pricing --at one,two", "separated by commas"),
        ("new pricing", "bundled"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(arguments, message, cli):
    printed = cli(*arguments.split())
    assert (printed.code, printed.out) == (1, "")
    assert printed.err.startswith("Error: ") and message in printed.err
    assert list(Path().glob("outputs/*")) == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return self.clicks + self.luk", "no attribute 'luk'"),
        ("return self.clicks if self.luck > 0 else 0", "np.where"),
        ("return self.clicks +", "SyntaxError"),
    ],
)
def test_an_error_in_a_scenario_shows_the_users_line(line, message, cli):
    text = (BUNDLED / "classification.py").read_text()
    Path("broken.py").write_text(text.replace("return self.clicks + self.luck", line))
    printed = cli("run", "broken.py")
    assert printed.code == 1 and "Traceback" not in printed.err
    assert message in printed.err and line in printed.err and "broken.py, line 26" in printed.err


def test_help_imports_nothing_heavy():
    code = "import sys, abm.cli; print({'numpy', 'pandas', 'mesa'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_public_name_loads_in_a_new_process():
    code = "import abm; print(abm.plots.__name__, all(getattr(abm, name) for name in abm.__all__))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["abm.results.plots", "True"]


def test_a_wide_table_keeps_names_whole(capsys):
    from abm.cli.output import print_table

    print_table(["group", *["manipulation"] * 14], [["self_employed", *[0.5] * 14]])
    assert "self_employed" in capsys.readouterr().out


def test_solve_names_each_parameter(cli):
    found = cli("solve", "classification", "--at", "0.25,0.5", "--json").json()
    assert (found["parameters"], found["params"]) == (["intercept", "clicks"], [0.25, 0.5])
    lines = cli("solve", "classification", "--at", "0.25,0.5").out.splitlines()
    assert [line.split() for line in lines[2:4]] == [["intercept", "0.25"], ["clicks", "0.5"]]
