"""A calibration's command, its file and its refusals, and what it gives `solve` and `run`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import calibration_worlds
import numpy as np
import pandas as pd
import pytest
from calibration_worlds import sales, sellers
from scipy.optimize import minimize_scalar

import abm
from abm.scenario.loading import BUNDLED

FIT = {"max_ability": (0.1, 10)}
COMMAND = ("calibrate", "classification", "--copies", 2)


@pytest.fixture(scope="module")
def found():
    return abm.calibrate("classification", sales(1_000, 0), FIT)


def squared_error(slope, ability, intercept=None):
    """In `classification`. By default the intercept is the best one."""
    bias = 0 if intercept is None else intercept + slope**2 * ability / 2
    return 1 + (1 - slope) ** 2 + slope**4 * ability**2 / 12 + bias**2


def best_gain(ability):
    least = minimize_scalar(squared_error, bounds=(0, 1), args=(ability,)).fun
    return squared_error(1, ability, 0) - least


def test_the_command_takes_lists_and_writes_a_file_and_a_plot(cli):
    sales(500, 1).rename(columns={"outcome": "Quality"}).to_csv("a.csv", sep=";", decimal=",")
    sales(500, 2).rename(columns={"outcome": "quality"}).to_parquet("b.parquet")
    shutil.copy(calibration_worlds.__file__, "model.py")
    Path("model.py").write_text(Path("model.py").read_text() + "\nscenario = sellers\n")
    fit = ("--fit", "ease=0:5", "noise=0.1:5", "--outcome", "quality", "--copies", 2)
    printed = cli("calibrate", "model.py", "--data", "a.csv", "b.parquet", *fit, "--json").json()
    assert list(printed["settings"]) == ["ease", "noise"] and printed["sample"]["rows"] == 1_000
    assert all(
        each["low"] < each["estimate"] < each["high"] for each in printed["settings"].values()
    )
    assert Path(printed["plot"]).read_bytes().startswith(b"\x89PNG")
    assert abm.Calibration.load(printed["file"]).summary()["settings"] == printed["settings"]


def test_nothing_is_overwritten_or_left_behind(cli, found):
    sales(200, 1).to_csv("a.csv")
    given = (*COMMAND, "--data", "a.csv", "--fit", "max_ability=0:5")
    for name in ("kept.json", "other.png"):
        Path(name).write_text("mine")
        printed = cli(*given, "--out", Path(name).with_suffix(".json"))
        assert printed.code == 1 and "exists already" in printed.err
        assert Path(name).read_text() == "mine"
    with pytest.raises(abm.InputError, match="never overwritten"):
        found.save("kept.json")
    assert "--fit takes KEY=LOW:HIGH" in cli(*given[:-1], "max_ability=3").err
    assert "no column 'profit'" in cli(*given, "--outcome", "profit").err
    assert list(Path("outputs").iterdir()) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fit": {}}, "from 1 to 20 settings"),
        ({"fit": {"eas": (0, 1)}}, "Did you mean 'ease'"),
        ({"fit": {"ease": (2, 1)}}, "the lower first"),
        ({"fit": {"ease": (0, np.inf)}}, "two finite numbers"),
        ({"settings": {"ease": 1}}, "both set and to be estimated"),
        ({"scenario": "old_rule", "fit": {"lag": (1, 5)}}, "cannot be estimated"),
        ({"scenario": "word_of_mouth", "fit": {"informed": (0, 1)}}, "network"),
        ({"scenario": sellers()}, "pass its function"),
        ({"data": sales(30, 0)}, "at least 50 rows"),
        ({"data": [sales(99, 0)] * 2}, "given twice"),
        ({"data": sales(99, 0).drop(columns="offer_clicks")}, "no column 'offer_clicks'"),
        ({"data": sales(99, 0).drop(columns="outcome")}, "Say with --outcome"),
        ({"data": sales(99, 0).assign(clicks=np.nan)}, "'clicks' has no values"),
        ({"data": sales(99, 0).assign(clicks="many")}, "row 1, column 'clicks'"),
        ({"moments": ["click * 2"]}, "Did you mean 'clicks'"),
        ({"moments": ["clicks *"]}, "is no formula"),
        ({"moments": {"mean": lambda clicks: clicks.mean()}}, "one number for each person"),
        ({"copies": 10**6}, "Use fewer copies"),
    ],
)
def test_a_mistake_is_named(changes, message):
    given = {"scenario": sellers, "data": sales(99, 0), "fit": {"ease": (0, 5)}} | changes
    with pytest.raises(abm.InputError, match=message):
        abm.calibrate(**given)


def test_the_same_data_and_seed_give_the_same_result(found):
    sales(1_000, 0).rename(columns=str.upper).to_csv("data.csv", index=False)
    again = abm.calibrate("classification", "data.csv", FIT)
    pd.testing.assert_frame_equal(again.settings, found.settings)


def test_a_study_is_calibrated_from_its_folder():
    rng = np.random.default_rng(3)
    study = abm.Study.init(
        "s", features=["clicks"], outcome="y", start=[0, 1], learner="iterative", seed=0
    )
    for wave in range(2):
        people = pd.DataFrame({"id": [f"{wave}-{n}" for n in range(600)]})
        slope, truth = pd.read_csv(study.assign(people))["offer_clicks"], rng.normal(size=600)
        clicks = truth + slope * rng.uniform(0, 2, 600)
        study.update(people.assign(clicks=clicks, y=rng.normal(truth)))
    estimate, low, high = abm.calibrate("classification", "s", FIT).settings.iloc[0, :3]
    assert 2 * low - estimate < 2 < 2 * high - estimate and high - low < 0.4


def test_the_best_rules_gain_has_the_interval_of_the_closed_form(found):
    solved, (estimate, low, high) = abm.solve(found), found.settings.iloc[0, :3]
    assert solved.gain == pytest.approx(best_gain(estimate), rel=2e-3)
    slack = 0.05 * (best_gain(high) - best_gain(low))
    assert solved.gain_low == pytest.approx(best_gain(low), abs=slack)
    assert solved.gain_high == pytest.approx(best_gain(high), abs=slack)


def test_a_setting_that_is_set_afterwards_is_certain(cli, found):
    found.save("c.json")
    solved = cli("solve", "c.json", "--set", "max_ability=3", "--at", "0,0.5", "--json").json()
    gain = squared_error(1, 3, 0) - squared_error(0.5, 3, 0)
    assert [solved[name] for name in ("gain_low", "gain", "gain_high")] == pytest.approx(
        [gain] * 3, rel=2e-3
    )


def test_a_run_uses_the_estimates_and_can_be_traced_without_the_file(cli, found):
    found.save("c.json")
    sizes = ("--agents", 300, "--periods", 2, "-l", "naive", "--trace", 0)
    (row,) = cli("run", "c.json", *sizes, "--out", "r", "--json").json()
    ability = found.settings.estimate["max_ability"]
    gain = squared_error(1, ability, 0) - squared_error(row["params"][1], ability, row["params"][0])
    assert row["settings"]["max_ability"] == pytest.approx(ability)
    assert row["gain_low"] < row["gain"] == pytest.approx(gain, abs=5e-3)
    Path("c.json").unlink()
    assert 0.95 * ability < abm.trace("r").type_ability.max() < ability


def test_a_sweep_runs_at_the_draws_and_can_be_extended(cli, found):
    found.save("c.json")
    size = ("-l", "naive", "--agents", 50, "--periods", 1, "--no-oracle", "--workers", 0)
    for samples in (2, 3):
        given = ("--points", "c.json", "--samples", samples, "--out", "s")
        assert cli("sweep", "c.json", *given, *size).code == 0
        assert set(abm.load("s").runs.max_ability) == set(found.draws.max_ability[:samples])
    size = {"learners": "naive", "agents": 50, "periods": 1, "oracle": False, "workers": 0}
    assert len(abm.sweep(found, points=found, samples=2, **size).runs) == 2
    assert (
        abm.sweep(found, ranges={"max_ability": (5, 6)}, samples=2, **size).runs.max_ability.min()
        >= 5
    )
    with pytest.raises(abm.InputError, match="both fixed"):
        abm.sweep(found, points=found, settings={"max_ability": 1}, **size)
    with pytest.raises(abm.InputError, match="has 256 draws"):
        abm.sweep(found, points=found, samples=300, **size)


def test_a_plan_has_the_gains_interval_and_repeats_the_warnings(cli, found):
    replace(found, notes=["The data reject the model."]).save("c.json")
    size = ("-l", "iterative", "--agents", 100, "--waves", 1, "--replicates", 2)
    printed = cli("study", "plan", "c.json", *size, "--json")
    (row,), solved = printed.json(), abm.solve(found)
    ends = [row["possible_gain_low"], row["possible_gain_high"]]
    assert ends == pytest.approx([solved.gain_low, solved.gain_high], rel=1e-3)
    assert "From the calibration: The data reject the model." in printed.err


def test_a_study_begun_from_a_calibration_copies_the_estimates(cli, found):
    found.save("c.json")
    assert cli("study", "init", "s", "--scenario", "c.json").code == 0
    (copy,) = Path("s").glob("*.py")
    assert repr(found.values["max_ability"]) in copy.read_text()


def test_the_file_moves_with_its_project_and_notices_changes():
    Path("old/results").mkdir(parents=True)
    text = (BUNDLED / "classification.py").read_text().replace("= 1.5)", "= 1.5, table=None)")
    Path("old/model.py").write_text(text)
    Path("old/people.csv").write_text("x\n1\n")
    made = abm.calibrate(
        "old/model.py",
        sales(300, 4),
        FIT,
        settings={"table": "old/people.csv"},
        copies=2,
        out="old/results/c.json",
    )
    assert str(Path.cwd()) not in Path("old/results/c.json").read_text()
    Path("old").rename("new")
    loaded = abm.Calibration.load(path := Path("new/results/c.json"))
    assert loaded.values["table"] == str(Path("new/people.csv").resolve())
    for name in ("settings", "moments", "draws", "distributions"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(made, name))

    Path("new/model.py").write_text(text + "# edited\n")
    with pytest.raises(abm.InputError, match="has changed since"):
        abm.load_scenario(path)
    abm.load_scenario(abm.Calibration.load(path, scenario="new/model.py"))
    for stored, message in (
        (json.dumps(json.loads(path.read_text()) | {"format": 2}), "upgrade"),
        (path.read_text()[:500], "damaged"),
        ("[1, 2]", "damaged"),
    ):
        Path("other.json").write_text(stored)
        with pytest.raises(abm.InputError, match=message):
            abm.solve("other.json")
